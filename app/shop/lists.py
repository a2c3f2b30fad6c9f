"""Item lists, as the API, the console and the command ask for them."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from app.errors import InvalidInputError
from app.records import now
from app.serving import pipeline
from app.serving.cursors import cursor_after
from app.serving.effort import TooSlowError
from app.serving.matching import check_fields
from app.serving.options import ListOptions, RecommendationRequest, Shaping
from app.serving.pipeline import ListedItem, Listing
from app.serving.registry import AUTO
from app.serving.scenarios import Arm, FullRequest
from app.serving.view import View
from app.shop.paging import check_length
from app.shop.shop import Shop

# One of the pipeline's lists, such as `pipeline.recommend`.
type Question[Options] = Callable[[View, Options], Listing]


class ItemList(TypedDict):
    recommendation_id: str
    model: str
    version: int | None
    items: list[ListedItem]
    next_cursor: str | None
    scenario: NotRequired[str]
    variant: NotRequired[str]


def view_of(shop: Shop, model: str, *, patient: bool = True) -> View:
    return View(shop.state, shop.registry.named(model), shop.bestsellers, now(), patient)


def check(shop: Shop, view: View, options: Shaping) -> None:
    """A scenario is checked when it is stored and not again, so it outlives the last item with some field."""
    check_length(shop.settings, options.n, "n")
    if options.filter or options.boosts or options.diversity or options.fields:
        deepest = shop.settings.max_filter_depth
        if any(condition.depth > deepest for condition in options.filters()):
            raise InvalidInputError(f"A filter may nest {deepest} deep. Flatten it.", field="filter")
        check_fields(view, options)


def answer[Options: ListOptions](
    shop: Shop, question: Question[Options], request: Options, *, patient: bool = True, counted: bool = True
) -> ItemList:
    """The caller has refreshed the shop. A list that is not `counted` leaves no impression and no metric."""
    view = view_of(shop, request.model, patient=patient)
    check(shop, view, request)
    if request.scenario is None:
        return _answered(shop, view, question(view, request), counted)
    placement = shop.storefront.placement(request.scenario, patient=patient)
    user_id = _first_id(view, request.user_id)
    variant = placement.variant_for(user_id)
    arm = placement.arms[variant]
    answered = _by_arm(shop, view, arm, question, request, counted)
    answered["scenario"], answered["variant"] = placement.name, arm.name
    if counted:
        answered["recommendation_id"] = shop.storefront.count(placement.run.key, variant, user_id, view.now)
    return answered


async def answer_soon[Options: ListOptions](
    shop: Shop, question: Question[Options], request: Options
) -> ItemList:
    """On the event loop if that is quick, and otherwise in a thread."""
    try:
        return answer(shop, question, request, patient=False)
    except TooSlowError:
        return await asyncio.to_thread(answer, shop, question, request)


def for_everyone(shop: Shop, options: RecommendationRequest) -> RecommendationRequest:
    """The options for `batch.rows_for`, with their scenario's. Any fault in them is raised here."""
    check(shop, view_of(shop, options.model), options)
    if options.scenario is not None:
        arm, *others = shop.storefront.placement(options.scenario).arms
        if others or arm.question not in {None, pipeline.recommend}:
            raise InvalidInputError(
                "A file takes a scenario of recommendations without variants. "
                "For a test, ask for each customer's list, which gives its recommendation_id.",
                field="scenario",
            )
        options = _refined(shop, arm, options)
    pipeline.recommend(view_of(shop, options.model), options)
    return options


def _refined(shop: Shop, arm: Arm, request: ListOptions) -> FullRequest:
    """Deleting a model must not empty the widgets whose scenarios name it. Stats warn of those."""
    options = arm.refined(request)
    return options if options.model in shop.registry.serving else options.model_copy(update={"model": AUTO})


def _by_arm(
    shop: Shop, view: View, arm: Arm, question: Question[Any], request: ListOptions, counted: bool
) -> ItemList:
    options = _refined(shop, arm, request)
    if options.model != view.served.name:
        view = view._replace(served=shop.registry.named(options.model))
    return _answered(shop, view, (arm.question or question)(view, options), counted)


def _answered(shop: Shop, view: View, listing: Listing, counted: bool) -> ItemList:
    served = view.served
    if counted:
        shop.metrics.count_list(served.name, len(listing), listing.fallbacks)
    return {
        "recommendation_id": os.urandom(12).hex(),
        "model": served.name,
        "version": served.version,
        "items": listing,
        "next_cursor": cursor_after(listing.shown) if listing.has_more else None,
    }


def _first_id(view: View, user_id: str | None) -> str | None:
    """Of a customer and the visitors who became them, the id seen first: signing up keeps a variant."""
    customers = view.state.customers
    user = customers.numbers.get(user_id or "")
    return user_id if user is None else customers.ids[min([user, *customers.aliases(user)])]
