"""Every list, under any options and after any edits, against a plain reading of the rules."""

import json
import operator
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from app.settings import Settings
from tests.service import KEY, running

# More than the rules' pool, and enough for a rare value to be indexed as a list and a common one as a mask.
IDS = [f"i{n}" for n in range(150)]
USERS = [f"u{n}" for n in range(30)]
VALUES = {
    "price": [0, 1, 2.5, 3, -4, 20],
    "brand": ["a", "a", "a", "b", "b", "c", "A", ""],
    "released": [f"2026-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 9)],
    "tags": [["x"], ["x", "y"], ["y", "z", "z"], []],
    "mixed": [1, True, False, "1", 0, 2**60, 2**60 + 1],
}
ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
ROUTES = ["recommendations", "similar-items", "bought-together", "popular"]


def random_item(item_id, chance):
    return {
        "item_id": item_id,
        "title": " ".join(chance.sample(["red", "blue", "mug", "pot", "large"], 2)),
        "categories": chance.sample(["home", "garden", "toys"], chance.randrange(3)),
        "attributes": {name: chance.choice([*values, None]) for name, values in VALUES.items()},
        "group_id": f"g{chance.randrange(15)}" if chance.random() < 0.3 else None,
        "available": chance.random() < 0.85,
        "ignored": chance.random() < 0.04,
    }


def members(value):
    return [] if value is None else value if isinstance(value, list) else [value]


def kind(value):
    return float if type(value) is int else type(value)


class PlainShop:
    """Keeps its own copy of what it posts."""

    def __init__(self, client):
        chance = random.Random(0)
        self.client, self.items = client, {}
        self.post([random_item(item_id, chance) for item_id in IDS])
        # These never change, so that every field keeps a value of every kind.
        self.post(
            random_item(f"fixed{n}", chance)
            | {"attributes": {name: v[n % len(v)] for name, v in VALUES.items()}}
            for n in range(8)
        )
        self.events = [
            {"user_id": user, "item_id": item_id, "type": chance.choice(["purchase"] * 3 + ["view"])}
            for user in USERS
            for item_id in chance.sample(IDS[:100], 8)
        ]
        self.events += [{"user_id": user, "item_id": chance.choice(IDS), "type": "dislike"} for user in USERS]
        client.write("events", [e | {"timestamp": 1.7e9 + n // 4 * 9000} for n, e in enumerate(self.events)])
        client.train()

    def post(self, items):
        items = {item["item_id"]: item for item in items}
        self.items |= items
        if items:
            self.client.write("items", list(items.values()))

    def product(self, item_id):
        item = self.items.get(item_id)
        return None if not item or item["ignored"] else item["group_id"] or item_id

    def values(self, item_id, field):
        item = self.items.get(item_id, {"attributes": {}})
        return members(item.get(field, item["attributes"].get(field)))

    def holds(self, condition, item_id, viewed):
        if "not" in condition:
            return not self.holds(condition["not"], item_id, viewed)
        for name, join in (("and", all), ("or", any)):
            if name in condition:
                return join(self.holds(part, item_id, viewed) for part in condition[name])
        own = self.values(item_id, condition["field"])
        tests = [(name, operand) for name, operand in condition.items() if name != "field"]
        return all(self.passes(own, name, operand, viewed) for name, operand in tests)

    def passes(self, own, name, operand, viewed):
        if name == "exists":
            return bool(own) == operand
        wanted = self.values(viewed, operand["viewed"]) if isinstance(operand, dict) else members(operand)
        if isinstance(operand, dict) and "times" in operand:
            wanted = [value * operand["times"] for value in wanted]
        pairs = [(a, b) for a in own for b in wanted if kind(a) is kind(b)]
        if name in ORDERINGS:
            return len(wanted) == 1 and any(ORDERINGS[name](a, b) for a, b in pairs)
        return any(a == b for a, b in pairs) != (name == "ne")

    def qualifying(self, request, own_items):
        barring = {"dislike"} if request.get("repeats") else {"dislike", "purchase"}
        mine = [
            e["item_id"]
            for e in self.events
            if e["user_id"] == request.get("user_id") and e["type"] in barring
        ]
        barred = {None, *map(self.product, [*mine, *own_items, *request.get("exclude", ())])}
        return {
            item_id
            for item_id, item in self.items.items()
            if item["available"]
            and self.product(item_id) not in barred
            and item_id in request.get("candidates", self.items)
            and ("category" not in request or set(request["category"]) & set(item["categories"]))
            and self.holds(request.get("filter", {"and": []}), item_id, own_items[-1] if own_items else None)
        }

    def ask(self, route, request, own_items, *, by_post):
        # A URL cannot hold an empty list.
        by_post |= request.get("candidates") == []
        if route == "similar-items":
            request = request | {"item_id": own_items[0]}
        elif own_items:
            request = request | {"item_ids" if by_post else "item_id": own_items}
        if by_post:
            return self.client.write(route, request)
        structured = request.keys() & {"filter", "boosts", "pins", "diversity"}
        return self.client.read(route, **request | {name: json.dumps(request[name]) for name in structured})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("properties"), api_key=KEY, auto_train=False)
    with running(settings) as client:
        yield PlainShop(client)


def conditions(*, relative):
    def on(field, values, *, ordered=True):
        value = st.sampled_from(values)
        viewed = [{"viewed": field}] + [{"viewed": field, "times": 1.5}] * (field == "price")
        operand = value | st.sampled_from(viewed) if relative else value
        tests = [
            st.tuples(st.sampled_from(["eq", "ne", *(ORDERINGS if ordered else ())]), operand),
            st.tuples(st.just("in"), st.lists(value, max_size=4)),
            st.tuples(st.just("exists"), st.booleans()),
        ]
        return st.lists(st.one_of(tests), min_size=1, max_size=2).map(lambda t: {"field": field, **dict(t)})

    leaves = st.one_of(
        on("price", [*VALUES["price"], 3.0, 2]),
        on("brand", [*VALUES["brand"], "none"]),
        on("released", [*VALUES["released"][::7], "2026-06", "1999"]),
        on("tags", ["x", "y", "z"]),
        on("mixed", [*VALUES["mixed"], 1.0], ordered=False),
        on("categories", ["home", "toys"]),
        on("group_id", ["g1", "g2"], ordered=False),
        on("item_id", IDS[:5], ordered=False),
    )
    return st.recursive(
        leaves,
        lambda part: st.one_of(
            st.fixed_dictionaries({"not": part}),
            *(st.fixed_dictionaries({join: st.lists(part, max_size=3)}) for join in ("and", "or")),
        ),
        max_leaves=4,
    )


any_id = st.sampled_from([*IDS, "unknown"])
edits = st.lists(st.builds(random_item, st.sampled_from(IDS), st.integers().map(random.Random)), max_size=3)
boosts = st.fixed_dictionaries(
    {"filter": conditions(relative=False), "factor": st.sampled_from([1e-6, 0.5, 1, 3, 1e6])}
)
pins = any_id | st.fixed_dictionaries({"item_id": any_id, "position": st.integers(1, 40)})
requests = st.fixed_dictionaries(
    {"n": st.sampled_from([7, 20, 60, 200])},
    optional={
        "user_id": st.sampled_from([*USERS, "stranger"]),
        "repeats": st.booleans(),
        "filter": conditions(relative=False),
        "category": st.lists(st.sampled_from(["home", "garden", "none"]), min_size=1, max_size=2),
        "exclude": st.lists(any_id, max_size=5),
        "candidates": st.integers(0, 140).map(
            lambda size: random.Random(size).sample([*IDS, "unknown"], size)
        ),
        "boosts": st.lists(boosts, max_size=2),
        "pins": st.lists(pins, max_size=4),
        "diversity": st.sampled_from([0, 0.5, 1]),
        "popularity": st.sampled_from([-1, 0.3]),
    },
)


@hypothesis_settings(max_examples=200)
@given(edits, conditions(relative=True), any_id)
def test_filter_keeps_exactly_what_a_plain_reading_keeps(shop, edited, condition, viewed):
    shop.post(edited)
    request = {"filter": condition, "n": 1000}
    listed = [
        item["item_id"] for item in shop.ask("recommendations", request, [viewed], by_post=True)["items"]
    ]
    qualifying = shop.qualifying(request, [viewed])
    assert set(listed) <= qualifying
    assert sorted(map(shop.product, listed)) == sorted(set(map(shop.product, qualifying)))


@hypothesis_settings(max_examples=120)
@given(edits, st.sampled_from(ROUTES), requests, st.lists(any_id, min_size=1, max_size=3), st.booleans())
def test_pages_are_full_and_hold_each_qualifying_product_once(shop, edited, route, request_, cart, by_post):
    shop.post(edited)
    own_items = {"popular": [], "similar-items": cart[:1], "recommendations": cart[1:]}.get(route, cart)
    qualifying = shop.qualifying(request_, own_items)
    left, cursor = set(map(shop.product, qualifying)), {}
    for _ in range(4):
        page = shop.ask(route, request_ | cursor, own_items, by_post=by_post)
        listed, scores = ([item[key] for item in page["items"]] for key in ("item_id", "score"))
        products = set(map(shop.product, listed))
        assert len(listed) == len(products) == min(request_["n"], len(left))
        assert set(listed) <= qualifying
        assert products <= left
        assert scores == sorted(scores, reverse=True)
        left -= products
        assert (page["next_cursor"] is not None) == bool(left)
        if not left:
            break
        cursor = {"cursor": page["next_cursor"]}


@hypothesis_settings(max_examples=60)
@given(
    requests, st.dictionaries(st.sampled_from(["brand", "tags", "categories"]), st.integers(1, 4), min_size=1)
)
def test_caps_hold_and_shorten_a_page_only_when_nothing_else_fits(shop, request_, caps):
    request_ = request_ | {"diversity": {"max_per": caps}, "pins": []}
    listed = [item["item_id"] for item in shop.ask("recommendations", request_, [], by_post=True)["items"]]

    def keys(item_id):
        return {(field, value) for field in caps for value in shop.values(item_id, field)}

    counts, shown = (
        Counter(key for item_id in listed for key in keys(item_id)),
        set(map(shop.product, listed)),
    )
    assert all(count <= caps[field] for (field, _), count in counts.items())
    fitting = [
        item_id
        for item_id in shop.qualifying(request_, [])
        if shop.product(item_id) not in shown and all(counts[key] < caps[key[0]] for key in keys(item_id))
    ]
    assert len(listed) == request_["n"] or not fitting
