"""Work that could hold up the event loop asks for a thread, and ordinary work does not."""

import pytest

from app.serving import pipeline
from app.serving.effort import TooSlowError
from app.serving.options import RecommendationRequest
from app.shop import items, lists
from app.shop.shop import Shop
from tests import shops

CHEAP = {"field": "price", "lt": 5}


@pytest.fixture
def shop(client, settings):
    shops.stock(client)
    with Shop(settings) as shop:
        yield shop


def ask(shop, *, patient=False, **options):
    return lists.answer(shop, pipeline.recommend, RecommendationRequest(**options), patient=patient)["items"]


def test_only_the_first_filter_on_a_field_leaves_the_loop_even_as_stock_changes(shop):
    assert len(ask(shop, user_id="c0")) == 10
    with pytest.raises(TooSlowError):
        ask(shop, filter=CHEAP)
    assert ask(shop, filter=CHEAP, patient=True) == ask(shop, filter=CHEAP)
    items.upsert(shop, [{"item_id": "garden-0", "attributes": {"price": 9}}])
    assert len(ask(shop, filter=CHEAP, n=20)) == 11


@pytest.mark.parametrize(
    "options",
    [
        {"explain": True},
        {"n": 1000},
        {"candidates": [str(n) for n in range(10_000)]},
        {"exclude": [str(n) for n in range(10_000)]},
        {"item_ids": [str(n) for n in range(10_000)]},
        {"filter": {"field": "item_id", "in": list(range(1000))}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_large_request_leaves_the_loop(shop, options):
    with pytest.raises(TooSlowError):
        ask(shop, **options)


def test_bots_history_leaves_the_loop_and_other_customers_stay_on_it(client, shop):
    for _ in range(3):
        client.buy("bot", *["garden-0"] * 10_000, type="view")
    shop.refresh()
    ask(shop, patient=True)
    with pytest.raises(TooSlowError):
        ask(shop, user_id="bot")
    assert len(ask(shop, user_id="c0")) == 10


def test_search_finds_words_of_ids_and_titles_as_they_are_now(shop):
    def found(text):
        return [item["item_id"] for item in items.search(shop, text)]

    assert found("NO1 whisk") == ["kitchen-1", "kitchen-10", "kitchen-11"]
    items.upsert(shop, [{"item_id": "kitchen-1", "title": "Ladle"}, {"item_id": "ladle"}])
    items.delete(shop, "kitchen-10")
    assert (found("NO1 whisk"), found("ladle")) == (["kitchen-11"], ["ladle", "kitchen-1"])
