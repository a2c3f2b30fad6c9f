def test_upsert_keeps_fields_left_out_and_null_clears(either_client):
    either_client.write(
        "items", {"item_id": "mug", "title": "Mug\0", "attributes": {"price": 4, "tags": ["a"]}}
    )
    either_client.write(
        "items", {"item_id": "mug", "available": False, "attributes": {"tags": None, "new": True}}
    )
    item = either_client.read("items/mug")
    assert (item["title"], item["available"], item["attributes"]) == (
        "Mug\0",
        False,
        {"price": 4, "new": True},
    )
    assert either_client.send_ok("PATCH", "items", {"title": None}, item_id="mug")["title"] is None
    assert either_client.write("items", {"item_id": "mug", "available": False}) == {
        "accepted": 0,
        "duplicates": 1,
    }
    assert either_client.patch("/v1/items/pot", json={"title": "Pot"}).status_code == 404
    assert either_client.patch("/v1/items/mug", json={"titel": "Mug"}).json()["field"] == "titel"


def test_deleted_item_stays_deleted_until_it_is_posted_again(either_client):
    either_client.write("items", [{"item_id": "mug", "title": "Mug"}, {"item_id": "pot"}])
    either_client.send_ok("DELETE", "items/mug")
    either_client.buy("ann", "mug")
    assert either_client.get("/v1/items/mug").status_code == 404
    assert either_client.listed("items") == either_client.listed() == ["pot"]
    either_client.write("items", {"item_id": "mug"})
    assert either_client.read("items/mug")["title"] is None
    assert either_client.listed() == ["mug", "pot"]


def test_path_with_a_line_break_does_not_stand_for_another_id(client):
    client.write("items", {"item_id": "mug"})
    assert client.delete("/v1/items/mug%0A").status_code == 422
    assert client.listed("items") == ["mug"]


def test_items_and_users_come_in_pages(client):
    for n in range(5):
        client.buy(f"u{n}", f"i{n}")
    client.send_ok("DELETE", "users/u1")
    client.send_ok("DELETE", "items/i1")
    for path, key in (("users", "user_id"), ("items", "item_id")):
        first = client.read(path, limit=2)
        second = client.read(path, limit=2, cursor=first["next_cursor"])
        assert [entry[key][1] for entry in first[path] + second[path]] == ["0", "2", "3", "4"]
        assert second["next_cursor"] is None
        assert client.get(f"/v1/{path}?cursor=1_2").status_code == 422


def test_erased_customer_is_gone_and_may_start_again(either_client):
    either_client.buy("ann", "mug")
    either_client.buy("visitor", "pot")
    either_client.write("ratings", {"user_id": "ann", "item_id": "pan", "rating": 5})
    either_client.write("user-merges", {"source_id": "visitor", "target_id": "ann"})
    either_client.send_ok("DELETE", "users/ann")
    stats = either_client.read("stats")
    assert (stats["users"], stats["events"], stats["ratings"]) == (0, 0, 0)
    assert either_client.read("events")["events"] == either_client.read("ratings")["ratings"] == []
    assert {either_client.get(f"/v1/users/{name}").status_code for name in ("ann", "visitor")} == {404}
    either_client.buy("ann", "pot")
    assert set(either_client.listed(user_id="ann")) == {"mug", "pan"}


def test_merged_visitor_brings_history_and_later_events_follow(either_client):
    seen = {"user_id": "visitor", "item_id": "mug", "type": "purchase", "timestamp": 1e9, "event_id": "1"}
    either_client.write("events", seen)
    either_client.write(
        "ratings",
        [
            {"user_id": user, "item_id": "pan", "rating": n, "timestamp": n * 1e8}
            for user, n in (("ann", 2), ("visitor", 5))
        ],
    )
    merge = {"source_id": "visitor", "target_id": "ann"}
    assert either_client.write("user-merges", merge) == {"accepted": 1, "duplicates": 0}
    assert either_client.write("user-merges", merge) == {"accepted": 0, "duplicates": 1}
    assert either_client.write("events", seen) == {"accepted": 0, "duplicates": 1}
    either_client.buy("visitor", "pot")
    assert [event["item_id"] for event in either_client.read("events", user_id="ann")["events"]] == [
        "mug",
        "pot",
    ]
    assert [rating["rating"] for rating in either_client.read("ratings")["ratings"]] == [5]
    assert (either_client.read("stats")["users"], either_client.read("stats")["ratings"]) == (1, 1)
    assert either_client.post("/v1/user-merges", json=merge | {"target_id": "bob"}).status_code == 409


def test_faulty_merge_names_its_row_and_field_and_merges_nothing(client):
    sound = {"source_id": "visitor", "target_id": "ann"}
    problem = client.post("/v1/user-merges", json=[sound, {"source_id": "other"}]).json()
    assert (problem["status"], problem["row"], problem["field"]) == (422, 1, "target_id")
    assert client.read("users")["users"] == []


def test_merging_an_id_into_itself_makes_no_customer(client):
    merge = {"source_id": "ann", "target_id": "ann"}
    assert client.write("user-merges", merge) == {"accepted": 0, "duplicates": 1}
    assert client.read("users")["users"] == []


def test_only_what_is_out_of_stock_counts_as_unavailable(client):
    sold_out = [{"item_id": item_id, "available": False} for item_id in ("mug", "pan")]
    client.write("items", [*sold_out, {"item_id": "postage", "ignored": True}, {"item_id": "pot"}])
    client.send_ok("DELETE", "items/pan")
    assert client.read("stats")["unavailable_items"] == 1


def test_request_takes_as_many_merges_as_rows(either_client):
    merges = [{"source_id": f"visitor-{n}", "target_id": f"customer-{n % 7}"} for n in range(10_000)]
    either_client.buy("visitor-9999", "mug")
    assert either_client.post("/v1/user-merges", json=[*merges, merges[0]]).status_code == 413
    assert either_client.write("user-merges", merges) == {"accepted": 10_000, "duplicates": 0}
    assert (either_client.read("stats")["users"], either_client.read("users/customer-3")["events"]) == (7, 1)


def test_merges_that_build_on_each_other_need_separate_requests(client):
    client.buy("phone", "mug")
    chain = [{"source_id": "phone", "target_id": "ann"}, {"source_id": "ann", "target_id": "anne"}]
    for merges in (chain, chain[::-1]):
        assert client.post("/v1/user-merges", json=merges).json()["row"] == 1
    for merge in chain:
        client.write("user-merges", merge)
    assert [(user["user_id"], user["events"]) for user in client.read("users")["users"]] == [("anne", 1)]


def test_nested_attribute_is_refused_with_what_an_attribute_may_be(client):
    problem = client.post("/v1/items", json={"item_id": "mug", "attributes": {"size": {"cm": 9}}}).json()
    assert (problem["field"], len(problem["errors"])) == ("attributes.size", 1)
    assert "a number" in problem["detail"]
