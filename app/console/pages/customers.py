"""Finding a customer, and their history beside their recommendations."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from starlette.responses import Response

from app.console.reasons import described, explained_list
from app.console.rendering import day
from app.console.visit import Pages, Visit, attempt
from app.serving import pipeline
from app.serving.options import PopularRequest, RecommendationRequest
from app.serving.registry import AUTO
from app.shop import activity, customers, paging
from app.shop.activity import PastEvent
from app.shop.shop import Shop

pages = Pages()

PAGE_LENGTH, SHOWN_EVENTS, MOST_EVENTS = 25, 30, 1000
# No model can have this name.
BESTSELLERS = "the bestsellers"


@pages.get("/customers")
def list_customers(visit: Visit) -> Response:
    if text := visit.text("q").strip():
        found, cursor = activity.find_customers(visit.shop, text, PAGE_LENGTH), None
    else:
        found, cursor = customers.listing(visit.shop, paging.Page(**visit.paging(PAGE_LENGTH)))
    return visit.page("customers.html", customers=found, cursor=cursor)


@pages.get("/customer")
def show_customer(visit: Visit) -> Response:
    shop = visit.shop
    customer = customers.get(shop, visit.text("id"))
    history = activity.latest_events(shop, customer["user_id"])
    asked: dict[str, Any] = {"user_id": customer["user_id"], "repeats": bool(visit.text("repeats"))}

    def recommended(name: str) -> dict[str, Any]:
        if name == BESTSELLERS:
            return explained_list(shop, pipeline.popular, PopularRequest(**asked))
        return explained_list(shop, pipeline.recommend, RecommendationRequest(model=name, **asked), history)

    names = filter(None, [visit.text("model", AUTO), visit.text("versus")])
    shown = history[: MOST_EVENTS if visit.text("history") else SHOWN_EVENTS]
    return visit.page(
        "customer.html",
        customer=customer,
        days=[
            (when, _by_item(shop, events))
            for when, events in groupby(shown, lambda event: day(event.timestamp))
        ],
        earlier=customer["events"] + customer["ratings"] - len(shown),
        models=[*shop.registry.serving, BESTSELLERS],
        lists=[{"name": name} | attempt(recommended, name) for name in names],
    )


def _by_item(shop: Shop, events: Iterable[PastEvent]) -> list[tuple[dict[str, Any], list[PastEvent]]]:
    """A view, a cart and a purchase of one item make one line, which reads in the order they happened."""
    grouped: dict[str, list[PastEvent]] = {}
    for event in events:
        grouped.setdefault(event.item_id, []).insert(0, event)
    return [(described(shop, item_id), its) for item_id, its in grouped.items()]
