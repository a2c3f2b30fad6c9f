"""Boosts, pins, diversity, fields and the faults of options, on a shop whose plain order is known."""

import pytest

from app.settings import Settings
from tests.service import KEY, running

COUNT = 130


def item(place):
    return {
        "item_id": str(place),
        "title": "Blue mug" if place <= 5 else f"Thing {'abcdefghijklm'[place % 13] * 3}",
        "categories": ["mugs" if place <= 5 else f"aisle {place}"],
        "attributes": {"price": place, "brand": "Acme" if place <= 120 else f"Brand {place}", "url": "own"},
    }


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """An item's id, and its price, is its place among the bestsellers."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("merchandising"), api_key=KEY, auto_train=False)
    with running(settings, worker=False) as client:
        client.write("items", [item(place) for place in range(COUNT, 0, -1)])
        sales = [(user, place) for place in range(1, COUNT + 1) for user in range(COUNT + 1 - place)]
        client.write("events", [{"user_id": u, "item_id": i, "type": "purchase"} for u, i in sales])
        yield client


def places(shop, path="recommendations", /, **request):
    return [int(item["item_id"]) for item in shop.write(path, request)["items"]]


def boost(place, factor):
    return [{"filter": {"field": "price", "eq": place}, "factor": factor}]


def test_boost_divides_an_items_place(shop):
    assert places(shop, n=6, boosts=boost(10, 2.2)) == [1, 2, 3, 4, 10, 5]
    assert places(shop, n=5, boosts=boost(1, 0.3)) == [2, 3, 1, 4, 5]
    assert places(shop, n=3, boosts=boost(10, 2) + boost(10, 3)) == [1, 10, 2]


def test_boost_reaches_past_the_models_best_hundred(shop):
    assert places(shop, n=2, boosts=boost(COUNT, 1000)) == [COUNT, 1]
    buried = [{"filter": {"field": "brand", "eq": "Acme"}, "factor": 1e-6}]
    assert places(shop, n=3, boosts=buried) == [121, 122, 123]


def test_pins_take_their_places_across_pages(shop):
    request = {"n": 3, "pins": [{"item_id": 2, "position": 5}, 50, {"item_id": 60, "position": 1}, "unknown"]}
    first = shop.write("recommendations", request)
    assert [(item["item_id"], item["source"]) for item in first["items"]] == [
        ("60", "pinned"),
        ("50", "pinned"),
        ("1", "popular"),
    ]
    assert places(shop, **request, cursor=first["next_cursor"]) == [3, 2, 4]


def test_pin_that_does_not_qualify_is_not_shown(shop):
    assert places(shop, n=2, pins=[50, 60, 9], exclude=[60], filter={"field": "price", "ne": 50}) == [9, 1]


def test_diversity_moves_lookalikes_down_and_a_cap_reaches_any_depth(shop):
    assert places(shop, n=3, diversity=0) == [1, 2, 3]
    assert places(shop, n=3, diversity=1) == [1, 6, 7]
    assert places(shop, n=4, diversity={"max_per": {"brand": 2}}) == [1, 2, 121, 122]
    assert places(shop, n=3, diversity={"max_per": {"brand": 1}}, pins=[7]) == [7, 121, 122]


def test_filter_can_be_relative_to_the_viewed_item(shop):
    dearer = {"field": "price", "gt": {"viewed": "price"}, "lte": {"viewed": "price", "times": 1.1}}
    assert places(shop, "similar-items", item_id=30, filter=dearer) == [31, 32, 33]
    other_brand = {"field": "brand", "ne": {"viewed": "brand"}}
    assert places(shop, n=2, item_ids=[125, 30], filter=other_brand) == [121, 122]


def test_candidates_are_reranked_and_those_with_no_evidence_keep_their_order(client):
    client.write("items", [{"item_id": name} for name in "abcde"])
    client.buy("ann", "d", "e")
    assert client.listed(candidates=["b", "unknown", "c", "d", "a"]) == ["d", "b", "c", "a"]
    assert client.write("recommendations", {"candidates": []})["items"] == []


def test_fields_come_with_each_item(shop):
    (listed,) = shop.read("popular", n=1, fields=["title,price", "url", "attributes.url", "available"])[
        "items"
    ]
    expected = {"title": "Blue mug", "price": 1, "url": None, "attributes.url": "own", "available": True}
    assert listed["fields"] == expected


def nested(depth):
    return {"not": nested(depth - 1)} if depth > 1 else {"field": "price", "lt": 3}


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"filter": {"field": "prise", "lt": 3}}, "No item has the field 'prise'"),
        ({"filter": {"field": "price", "lt": {"viewed": "prise"}}, "item_ids": [1]}, "'prise'"),
        ({"boosts": [{"filter": {"field": "prise", "lt": 3}, "factor": 2}]}, "'prise'"),
        ({"diversity": {"max_per": {"bland": 1}}}, "'bland'"),
        ({"fields": ["prise"]}, "'prise'"),
        ({"filter": {"field": "category", "eq": "garden"}}, "Did you mean 'categories'?"),
        ({"filter": {"field": "price", "lt": "3"}}, "holds numbers"),
        ({"filter": {"field": "price", "lt": {"viewed": "price"}}}, "Pass it as item_id"),
        ({"filter": {"field": "price"}}, "with an operator"),
        ({"filter": {"field": "price", "eq": None}}, "exists"),
        ({"filter": {"field": "price", "like": 3}}, "like"),
        ({"filter": {"field": "price", "in": 3}}, "Give a list"),
        ({"filter": nested(17)}, "16 deep"),
        ({"filter": {"or": [nested(1)] * 101}}, "100 conditions"),
        ({"cursor": "AAAAAAAAAAAAAAAA"}, "as it came"),
        ({"cursor": "é"}, "as it came"),
        ({"n": 1001}, "at most 1000"),
        ({"popularity": 2}, "popularity"),
    ],
)
def test_faulty_option_is_refused_with_its_cure(shop, options, cure):
    response = shop.post("/v1/recommendations", json=options)
    assert response.status_code == 422
    assert cure in response.json()["detail"]


def test_filter_in_a_url_must_be_json_and_may_be_as_deep_as_the_limit(shop):
    assert "JSON" in shop.get("/v1/popular", params={"filter": "price<3"}).json()["detail"]
    assert places(shop, n=1, filter=nested(16)) == [3]


def test_field_is_known_only_while_some_item_has_it(client):
    def status():
        return client.post("/v1/popular", json={"filter": {"field": "sale", "eq": True}}).status_code

    client.write("items", {"item_id": "mug"})
    assert status() == 422
    client.write("items", {"item_id": "pot", "attributes": {"sale": True}})
    assert client.listed(filter='{"field": "sale", "eq": true}') == ["pot"]
    client.send_ok("DELETE", "items/pot")
    assert status() == 422
