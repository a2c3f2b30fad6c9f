"""Finding a customer, and their history beside their recommendations."""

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

pages = Pages()

PAGE_LENGTH, SHOWN_EVENTS = 25, 20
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
    shown = history[: 50 * SHOWN_EVENTS if visit.text("history") else SHOWN_EVENTS]
    return visit.page(
        "customer.html",
        customer=customer,
        days=[
            (when, [(event, described(shop, event.item_id)) for event in events])
            for when, events in groupby(shown, lambda event: day(event.timestamp))
        ],
        earlier=customer["events"] + customer["ratings"] - len(shown),
        models=[*shop.registry.serving, BESTSELLERS],
        lists=[{"name": name} | attempt(recommended, name) for name in names],
    )
