from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.service import Client, running

LINE = {"user_id": "ann", "item_id": "mug", "type": "purchase", "timestamp": "2026-03-04T09:30:00Z"}


def receipt(accepted, duplicates):
    return {"accepted": accepted, "duplicates": duplicates}


def test_event_comes_back_with_every_field(either_client):
    event = LINE | {"value": 2.1, "price": 4.1, "basket_id": "b", "event_id": "e", "recommendation_id": "r"}
    assert either_client.write("events", event) == receipt(1, 0)
    assert either_client.read("events", user_id="ann") == {"events": [event], "next_cursor": None}


def test_identical_lines_both_count_and_a_retry_adds_nothing(either_client):
    assert either_client.write("events", [LINE, LINE]) == receipt(2, 0)
    assert either_client.write("events", [LINE, LINE]) == receipt(0, 2)
    assert either_client.write("events", [LINE | {"item_id": "pot"}, LINE, LINE, LINE]) == receipt(2, 2)
    assert either_client.read("stats")["events"] == 4


@pytest.mark.parametrize(
    "other", [{"value": 0}, {"price": 0}, {"basket_id": "b"}, {"type": "view"}, {"event_id": "e"}]
)
def test_events_that_differ_in_one_field_both_count(client, other):
    client.write("events", LINE)
    assert client.write("events", LINE | other) == receipt(1, 0)
    assert client.write("events", [LINE | other, LINE]) == receipt(0, 2)


def test_events_without_time_or_id_are_never_taken_for_retries(client):
    for _ in range(5):
        client.buy("ann", "mug")
    assert client.read("stats")["events"] == 5


def test_known_event_id_is_a_duplicate_or_a_conflict(either_client):
    event = {"user_id": "ann", "item_id": "mug", "type": "view", "event_id": "1"}
    assert either_client.write("events", [event, event]) == receipt(1, 1)
    assert either_client.write("events", event) == receipt(0, 1)
    for change in ({"item_id": "pot"}, {"user_id": "bob"}, {"timestamp": 1_700_000_000}):
        response = either_client.post("/v1/events", json=[LINE, event | change])
        assert (response.status_code, response.json()["row"], response.json()["field"]) == (
            409,
            1,
            "event_id",
        )
    stats = either_client.read("stats")
    assert (stats["events"], stats["users"], stats["items"]) == (1, 1, 1)


@pytest.mark.parametrize(
    "given",
    [
        "2026-03-04T09:30:00Z",
        "2026-03-04 10:30+01:00",
        "2026-03-04T09:30",
        1772616600,
        1772616600000,
        "1772616600",
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(client, given):
    client.write("events", LINE | {"timestamp": given})
    assert client.read("events")["events"][0]["timestamp"] == "2026-03-04T09:30:00Z"


def test_bad_row_is_named_and_nothing_is_stored(client):
    tomorrow_night = (datetime.now(UTC) + timedelta(hours=25)).isoformat()
    faults = [
        ("timestamp", tomorrow_night), ("timestamp", "yesterday"), ("timestamp", True), ("timestamp", 1e300),
        ("type", "purchased"), ("type", "rating"), ("user_id", None), ("user_id", ""), ("user_id", "a\nb"),
        ("item_id", "x" * 257), ("item_id", 1.5), ("item_id", True), ("value", -1), ("value", "2"), ("colour", "red"),
    ]  # fmt: skip
    for field, value in faults:
        response = client.post("/v1/events", json=[LINE, LINE | {field: value}])
        problem = response.json()
        assert response.headers["content-type"] == "application/problem+json"
        assert (response.status_code, problem["status"], problem["row"], problem["field"]) == (
            422,
            422,
            1,
            field,
        )
    assert client.read("stats")["events"] == 0


def test_awkward_ids_are_ordinary_and_an_integer_is_its_text(either_client):
    ids = ["gid://shopify/Product/1", "A&B 10%", "007", "a+b c", "..", "Größe 😀", "'; DROP TABLE events; --"]
    for name in ids:
        either_client.buy(name, name)
    either_client.buy(7, 7)
    either_client.buy("7", "7")
    for name in ids:
        assert [event["item_id"] for event in either_client.read("events", user_id=name)["events"]] == [name]
        assert either_client.read("items", item_id=name)["item_id"] == name
        assert name not in either_client.listed(user_id=name)
    assert either_client.read("users/7")["events"] == 2
    assert either_client.read("items/gid%3A%2F%2Fshopify%2FProduct%2F1")["item_id"] == ids[0]


def test_pages_cover_each_event_once_in_order_of_time(either_client):
    events = [
        LINE | {"item_id": f"i{n}", "user_id": f"u{n % 2}", "timestamp": 1e9 - n // 4} for n in range(22)
    ]
    either_client.write("events", events)
    for wanted in ({}, {"user_id": "u0"}):
        seen, cursor = [], {}
        while cursor is not None:
            page = either_client.read("events", limit=3, **wanted, **cursor)
            seen += [event["item_id"] for event in page["events"]]
            cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
        matching = [event for event in events if wanted.items() <= event.items()]
        assert seen == [event["item_id"] for event in sorted(matching, key=lambda event: event["timestamp"])]


def test_delete_takes_only_what_it_names(either_client):
    either_client.write(
        "events", [LINE | {"user_id": user, "item_id": item} for user in "ab" for item in "xyz"]
    )
    either_client.write("events", {"basket_id": "guest", "item_id": "y", "type": "view"})
    either_client.write("ratings", {"user_id": "a", "item_id": "x", "rating": 5})
    assert either_client.delete("/v1/events").status_code == 422
    assert either_client.send_ok("DELETE", "events", user_id="nobody", item_id="x") == {"deleted": 0}
    assert either_client.send_ok("DELETE", "events", user_id="a", item_id="x") == {"deleted": 1}
    assert either_client.send_ok("DELETE", "events", item_id="y") == {"deleted": 3}
    assert either_client.send_ok("DELETE", "events", user_id="b") == {"deleted": 2}
    assert [(e["user_id"], e["item_id"]) for e in either_client.read("events")["events"]] == [("a", "z")]
    assert (either_client.read("stats")["events"], either_client.read("stats")["ratings"]) == (1, 1)


def test_latest_rating_counts_in_whatever_order_it_arrives(either_client):
    def rating(item, value, second):
        return {"user_id": "ann", "item_id": item, "rating": value, "timestamp": 1e9 + second}

    batch = [rating("x", 2, 1), rating("x", 5, 3), rating("x", 1, 2), rating("y", 4, 1)]
    either_client.write("ratings", batch)
    assert either_client.write("ratings", batch) == receipt(0, 4)
    assert either_client.write("ratings", rating("y", 3.3, 9)) == receipt(1, 0)
    stored = either_client.read("ratings", user_id="ann")["ratings"]
    assert [(row["item_id"], row["rating"]) for row in stored] == [("x", 5), ("y", 3.3)]
    assert either_client.read("stats")["ratings"] == 2
    assert either_client.send_ok("DELETE", "ratings", item_id="x") == {"deleted": 1}
    assert either_client.read("users/ann")["ratings"] == 1


def test_one_bad_request_does_not_fail_those_that_share_its_commit(either_client):
    def post(n):
        with Client(either_client.port) as own:
            kind = "nonsense" if n % 5 == 0 else "purchase"
            rows = [LINE | {"item_id": f"shared{m}"} for m in range(20)] + [
                LINE | {"user_id": f"u{n}", "type": kind}
            ]
            return own.post("/v1/events", json=rows[:: 1 if n % 2 else -1])

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(post, range(60)))
    assert [response.status_code for response in responses] == [422 if n % 5 == 0 else 200 for n in range(60)]
    assert sum(response.json().get("accepted", 0) for response in responses) == 20 + 48
    assert either_client.read("stats")["users"] == 1 + 48


def test_input_past_a_limit_is_refused(settings):
    limits = {"max_rows": 3, "max_body_bytes": 2000, "max_upload_bytes": 100}
    with running(settings.model_copy(update=limits), worker=False) as client:
        assert client.post("/v1/events", json=[LINE] * 3).status_code == 200
        assert client.post("/v1/events", json=[LINE] * 4).status_code == 413
        for path in ("/v1/events", "/v1/models/auto/train", "/v1/imports?kind=events"):
            assert client.post(path, content=b" " * 2001).status_code == 413
            assert client.post(path, content=iter([b" " * 1500] * 2)).status_code == 413
        assert client.get("/v1/recommendations?n=1001").status_code == 422


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[" * 100_000, b'{"params": {"a": NaN}}', b'"\\ud800"', b"\xff", b"3"]
)
def test_body_that_is_no_json_object_is_a_clear_error(client, body):
    assert client.post("/v1/events", content=body).status_code == 422
    assert client.post("/v1/models/auto/activate", content=body).status_code == 422


def test_shop_adds_its_own_event_type_and_sets_its_scale(client):
    client.write("ratings", {"user_id": "ann", "item_id": "mug", "rating": 9})
    assert client.read("config")["rating_scale"] == [1, 10]
    config = client.send_ok(
        "PATCH", "config", {"event_types": {"share": 0.4, "view": 0}, "rating_scale": [0, 20]}
    )
    assert (config["event_types"]["share"], config["inferred"]) == (0.4, ["like_threshold"])
    client.write("events", [LINE | {"type": "share"}, LINE | {"type": "view"}])
    stats = client.read("stats")
    assert stats["events_by_type"] == {"share": 1, "view": 1}
    assert [(unused["events"], "view" in unused["reason"]) for unused in stats["unused"]] == [(1, True)]
    assert client.post("/v1/ratings", json={"user_id": "a", "item_id": "b", "rating": 21}).status_code == 422


@pytest.mark.parametrize("fields", [{}, {"value": 4}, {"value": 4, "event_id": "e"}])
def test_rating_sent_as_an_event_is_refused_and_turns_no_purchase_into_a_rating(client, fields):
    rating = {"user_id": "ann", "item_id": "mug", "type": "rating"} | fields
    purchase = {"user_id": "ann", "item_id": "pot", "type": "purchase", "value": 2}
    problem = client.post("/v1/events", json=[rating, purchase]).json()
    assert (problem["status"], problem["row"], "/v1/ratings" in problem["detail"]) == (422, 0, True)
    assert (client.read("ratings")["ratings"], client.read("events")["events"]) == ([], [])
