"""A public key is in every visitor's hands."""

import hmac
import json
import time

import pytest

from tests import shops
from tests.service import Client

VISITOR, OTHER_VISITOR = "visitor:6f1c0b9e4d2a47c8", "visitor:0a5e7d31c9b84f62"
LISTS = {
    "recommendations": {},
    "popular": {},
    "similar-items": {"item_id": "garden-0"},
    "bought-together": {"item_id": "garden-0"},
}


class Browser(Client):
    """Sends no header of its own, and its bodies as text, as sendBeacon does."""

    def __init__(self, admin, **options):
        super().__init__(admin.port, None)
        self.created = admin.write("keys", {"role": "public", "rate_limit": 1e5, **options})

    def sign(self, user_id, seconds=3600):
        expires = int(time.time()) + seconds
        digest = hmac.new(self.created["signing_secret"].encode(), f"{expires}.{user_id}".encode(), "sha256")
        return f"{expires}.{digest.hexdigest()}"

    def ask(self, path="recommendations", body=None, /, **params):
        params["key"] = self.created["key"]
        if body is None:
            return self.get(f"/v1/{path}", params=params)
        text = {"Content-Type": "text/plain;charset=UTF-8"}
        return self.post(f"/v1/{path}", params=params, content=json.dumps(body), headers=text)

    def beacon(self, signature="", **event):
        return self.ask("events", {"item_id": "garden-0", "type": "view"} | event, signature=signature)


@pytest.fixture
def browser(client):
    shops.stock(client)
    client.write("items", [{"item_id": "garden-1", "attributes": {"margin": 0.4}}])
    with Browser(client, fields=["title", "price"]) as browser:
        yield browser


def ids(response):
    assert response.is_success, response.text
    return [item["item_id"] for item in response.json()["items"]]


def history(client, user_id):
    return [(event["type"], event["item_id"]) for event in client.read("events", user_id=user_id)["events"]]


def test_visitor_and_signed_customer_post_events_and_get_their_own_lists(either_client):
    client = shops.stock(either_client)
    client.train("als", "implicit_als")
    with Browser(client) as browser:
        assert browser.beacon(user_id=VISITOR, item_id="cycling-3", type="cart").json()["accepted"] == 1
        assert history(client, VISITOR) == [("cart", "cycling-3")]
        assert ids(browser.ask(user_id=VISITOR, model="als")) == client.listed(user_id=VISITOR, model="als")
        signature = browser.sign("c1")
        assert browser.beacon(signature, user_id="c1", type="click").is_success
        assert history(client, "c1")[-1] == ("click", "garden-0")
        own = ids(browser.ask(user_id="c1", signature=signature, model="als"))
        assert own == client.listed(user_id="c1", model="als") != client.listed(model="als")


def test_no_other_customer_can_be_read_changed_or_told_from_an_unknown_one(client, browser):
    before = client.read("stats")
    expires, _, digest = browser.sign("c1").partition(".")
    with Browser(client) as other_key:
        forged = [
            other_key.sign("c1"),
            browser.sign("c2"),
            browser.sign("c1", -1),
            f"{int(expires) + 1}.{digest}",
        ]
    refusals = set()
    for signature in ("", "é", digest, *forged):
        for user_id in ("c1", "nobody", "visitor:1"):
            answers = [
                browser.ask(path, user_id=user_id, signature=signature, **given)
                for path, given in LISTS.items()
            ]
            answers.append(browser.ask("recommendations", {"user_id": user_id}, signature=signature))
            refusals |= {(answer.status_code, answer.text) for answer in answers}
            assert browser.beacon(signature, user_id=user_id).status_code == 403
    assert [status for status, _ in refusals] == [403]
    events = [{"user_id": user_id, "item_id": "garden-0", "type": "view"} for user_id in ("c1", "c2")]
    assert browser.ask("events", events, signature=browser.sign("c1")).json()["row"] == 1
    assert client.read("stats")["events"] == before["events"]


def test_merged_visitor_is_no_way_into_the_customer(client, browser):
    browser.beacon(user_id=VISITOR)
    client.write("user-merges", {"source_id": VISITOR, "target_id": "c1"})
    client.write("user-merges", {"source_id": "c2", "target_id": OTHER_VISITOR})
    for visitor, customer in ((VISITOR, "c1"), (OTHER_VISITOR, "c2")):
        before = history(client, customer)
        assert (
            ids(browser.ask(user_id=visitor, n=36))
            == client.listed(n=36)
            != client.listed(user_id=customer, n=36)
        )
        assert browser.beacon(user_id=visitor, item_id="garden-5").json() == {"accepted": 1, "duplicates": 0}
        assert history(client, customer) == before
    assert "visitor:" not in json.dumps(client.read("events", item_id="garden-5")["events"][-2:])
    assert browser.beacon(browser.sign(VISITOR), user_id=VISITOR, item_id="garden-7").is_success
    assert history(client, "c1")[-1] == ("view", "garden-7")


def test_customers_cursor_shows_nothing_of_them_to_anyone_else(client, browser):
    cursor = browser.ask(user_id="c1", signature=browser.sign("c1"), n=1).json()["next_cursor"]
    bought = {item_id for _, item_id in history(client, "c1")}
    for user in ({}, {"user_id": VISITOR}):
        answer = browser.ask(cursor=cursor, n=36, **user)
        assert answer.status_code == 422 or bought <= set(ids(answer))


def test_event_and_basket_ids_neither_reveal_nor_block_anyone_elses(client, browser):
    client.buy("c1", "garden-0", event_id="order-1")
    for event_id in ("order-1", "order-2"):
        for user_id in (VISITOR, OTHER_VISITOR):
            assert browser.beacon(user_id=user_id, event_id=event_id).json() == {
                "accepted": 1,
                "duplicates": 0,
            }
    assert browser.beacon(user_id=VISITOR, event_id="order-1").json() == {"accepted": 0, "duplicates": 1}
    assert client.buy("c1", "garden-1", event_id="order-2") == {"accepted": 1, "duplicates": 0}
    client.write("events", {"basket_id": "guest-order", "item_id": "garden-0", "type": "purchase"})
    assert browser.beacon(basket_id="guest-order").is_success
    guests = [event for event in client.read("events", item_id="garden-0")["events"] if not event["user_id"]]
    assert len({event["basket_id"] for event in guests}) == 2


def test_browser_cannot_buy_backdate_price_or_create_items(client, browser):
    client.send_ok("DELETE", "items/garden-9")
    before = client.read("stats")
    for kind in ("purchase", "return", "dislike", "wishlist", "dwell", "download", "rating", "unheard-of"):
        assert browser.beacon(user_id=VISITOR, type=kind).status_code == 403
    for given in ({"timestamp": 1_700_000_000}, {"timestamp": time.time() + 3600}, {"price": 1e9}):
        assert browser.beacon(user_id=VISITOR, **given).status_code == 403
    for item_id in ("buy-my-pills", "garden-9"):
        assert browser.beacon(user_id=VISITOR, item_id=item_id).status_code == 422
    view = {"user_id": VISITOR, "item_id": "garden-0", "type": "view"}
    assert browser.ask("events", [view] * 51).status_code == 413
    assert browser.ask("recommendations", {"exclude": ["x" * 200] * 400}).status_code == 413
    assert browser.ask(n=101).status_code == 422
    after = client.read("stats")
    assert [after[name] for name in ("users", "items", "events")] == [
        before[name] for name in ("users", "items", "events")
    ]


def test_each_event_and_the_size_of_a_request_count_against_the_limit(client, browser):
    for path, body in (
        ("events", [{"user_id": VISITOR, "item_id": "garden-0", "type": "view"}] * 18),
        ("recommendations", {"exclude": ["x" * 200] * 200}),
    ):
        with Browser(client, rate_limit=0.1) as slow:
            assert slow.ask(path, body).is_success
            refusal = slow.ask()
        assert (refusal.status_code, int(refusal.headers["retry-after"]) > 100) == (429, True)


def probes(name):
    condition = {"field": name, "gt": 0.3}
    return [
        {"fields": [name]},
        {"filter": condition},
        {"filter": {"or": [{"field": "price", "lt": 3}, {"not": {"and": [condition]}}]}},
        {"filter": {"field": "price", "gt": {"viewed": name}}},
        {"boosts": [{"filter": condition, "factor": 9}]},
        {"diversity": {"max_per": {name: 1}}},
    ]


def test_only_listed_fields_can_be_seen_or_probed(browser):
    def ask(options):
        return browser.ask("recommendations", {"item_ids": ["garden-1"], **options})

    assert [ask(options).status_code for options in probes("price")] == [200] * 6
    for hidden, absent in zip(probes("margin"), probes("nigram"), strict=True):
        assert ask(hidden).status_code == 403
        assert ask(hidden).text == ask(absent).text.replace("nigram", "margin")
    for options in ({"fields": ["attributes"]}, {"category": ["garden"]}, {"explain": True}):
        assert ask(options).status_code == 403
    for path, given in LISTS.items():
        assert browser.ask(path, fields="margin", **given).status_code == 403
        assert browser.ask(path, explain=True, **given).status_code == 403


def test_scenario_may_rank_by_a_hidden_field_but_does_not_show_it(client, browser):
    options = {"filter": {"field": "margin", "gt": 0.3}, "fields": ["price", "margin"]}
    client.send_ok("PUT", "scenarios/home", {"options": options})
    assert client.read("recommendations", scenario="home")["items"][0]["fields"] == {
        "price": 2,
        "margin": 0.4,
    }
    (item,) = browser.ask(scenario="home").json()["items"]
    assert (item["item_id"], item["fields"]) == ("garden-1", {"price": 2})


def test_id_and_availability_need_no_listing_since_every_list_shows_them(browser):
    condition = {"and": [{"field": "item_id", "in": ["garden-2"]}, {"field": "available", "eq": True}]}
    answer = browser.ask("recommendations", {"filter": condition, "fields": ["item_id"]})
    assert [item["fields"] for item in answer.json()["items"]] == [{"item_id": "garden-2"}]
