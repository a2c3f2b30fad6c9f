"""Variants, ignored items, and what stats and the config say of them."""

import random

import pytest

from tests.service import running

SIZES = ["shirt-S", "shirt-M", "shirt-L"]


@pytest.fixture
def shop(client):
    shirts = [{"item_id": each, "group_id": "shirt", "attributes": {"size": each[-1]}} for each in SIZES]
    client.write("items", [*shirts, {"item_id": "hat"}])
    for user, item_id in enumerate([*SIZES, "hat", "hat"]):
        client.buy(user, item_id)
    return client


def test_variants_sell_as_one_product_and_are_shown_once(shop):
    assert shop.listed("popular") == ["shirt-S", "hat"]
    shop.write("items", [{"item_id": each, "group_id": None} for each in SIZES])
    first, *others = shop.listed("popular")
    assert (first, set(others)) == ("hat", set(SIZES))


def test_whoever_has_one_size_is_offered_no_other(shop):
    shop.buy("ann", "shirt-M")
    for options in ({"user_id": "ann"}, {"item_id": "shirt-M"}, {"exclude": "shirt-L"}):
        assert shop.listed(**options, pins="shirt-L") == ["hat"]
    assert shop.listed(user_id="ann", repeats=True) == ["shirt-S", "hat"]


def test_variant_shown_is_available_and_is_the_one_that_the_rules_ask_for(shop):
    large = '{"field": "size", "eq": "L"}'
    boost = f'{{"filter": {large}, "factor": 2}}'
    for options in ({"filter": large}, {"pins": "shirt-L"}, {"candidates": "shirt-L"}, {"boosts": boost}):
        assert shop.listed(n=1, **options) == ["shirt-L"]
    for sold_out, expected in zip(SIZES, ["shirt-M", "shirt-L", "hat"], strict=True):
        shop.send_ok("PATCH", f"items/{sold_out}", {"available": False})
        assert shop.listed(n=1) == [expected]


def test_page_two_has_no_other_size_of_page_one(shop):
    cursor = shop.read("recommendations", n=1)["next_cursor"]
    shop.send_ok("PATCH", "items/shirt-S", {"available": False})
    assert shop.listed(cursor=cursor) == ["hat"]


def test_deleted_size_still_counts_for_its_product_also_after_a_restart(shop, settings):
    shop.buy("ann", "shirt-S")
    shop.send_ok("DELETE", "items/shirt-S")
    with running(settings, worker=False) as restarted:
        for client in (shop, restarted):
            assert client.listed(user_id="ann") == ["hat"]
            assert client.listed() == ["shirt-M", "hat"]
    shop.write("items", {"item_id": "shirt-S"})
    assert shop.read("items/shirt-S")["group_id"] is None
    assert set(shop.listed(user_id="ann")) == {"shirt-M", "hat"}


def test_postage_is_named_as_a_suspect_and_once_ignored_goes_with_nothing(client):
    titles = {
        "P": "Dotcom postage",
        "clock": "Carriage clock",
        "other-0": "Rose gift wrap",
        "teapot": "Teapot",
        "cosy": "Tea cosy",
    }
    client.write("items", [{"item_id": item_id, "title": title} for item_id, title in titles.items()])
    chance = random.Random(0)
    for user in range(120):
        basket = ["teapot", "cosy", "P"] if user % 4 == 0 else ["clock", f"other-{chance.randrange(9)}"]
        client.buy(user, *basket, basket_id=user)
    client.train()
    assert [(suspect["item_id"], suspect["events"]) for suspect in client.read("stats")["suspects"]] == [
        ("P", 30)
    ]
    assert set(client.listed("bought-together", item_id="teapot", n=2)) == {"cosy", "P"}

    client.send_ok("PATCH", "items/P", {"ignored": True})
    assert "P" not in client.listed("bought-together", item_id="teapot", n=100, pins="P")
    stats = client.read("stats")
    assert (stats["suspects"], [unused["events"] for unused in stats["unused"]]) == ([], [30])
    client.train()
    best, *others = client.read("bought-together", item_id="teapot", n=100)["items"]
    assert (best["item_id"], best["support"], best["confidence"], best["lift"]) == ("cosy", 0.25, 1, 4)
    assert {item["lift"] for item in others} == {None}


def test_what_nearly_everyone_buys_is_a_suspect_whatever_its_name(client):
    events = [{"user_id": n, "item_id": each, "type": "purchase"} for n in range(60) for each in ("X1", n)]
    client.write("events", events)
    (suspect,) = client.read("stats")["suspects"]
    assert (suspect["item_id"], suspect["reason"]) == ("X1", "100% of all customers have bought it.")


def test_weight_of_a_type_changes_the_next_list_on_every_replica(client, settings):
    client.buy("ann", "bought")
    for user in "abc":
        client.buy(user, "viewed", type="view")
    with running(settings, worker=False) as other:
        assert other.listed("popular") == ["bought", "viewed"]
        client.send_ok("PATCH", "config", {"event_types": {"view": 0.5}})
        assert other.listed("popular") == ["viewed", "bought"]


@pytest.mark.parametrize(
    "changes",
    [
        {"rating_scale": [5, 1]},
        {"rating_scale": [1, 5], "like_threshold": 7},
        {"event_types": {"rating": 1}},
        {"event_types": {"Not a name": 1}},
        {"event_types": {f"type_{n}": 1 for n in range(201)}},
    ],
)
def test_impossible_config_is_refused_and_changes_nothing(client, changes):
    before = client.read("config")
    assert client.patch("/v1/config", json=changes).status_code == 422
    assert client.read("config") == before
