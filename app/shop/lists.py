"""Item lists, as the API, the console and the command ask for them."""

import asyncio
import os
from collections.abc import Callable
from typing import TypeVar

from typing_extensions import TypedDict

from app.records import now
from app.serving.effort import TooSlowError
from app.serving.options import ListOptions
from app.serving.pipeline import ListedItem, View
from app.shop.paging import check_length
from app.shop.shop import Shop

Options = TypeVar("Options", bound=ListOptions)
# One of the pipeline's lists, such as `pipeline.recommend`.
Question = Callable[[View, Options], list[ListedItem]]


class ItemList(TypedDict):
    recommendation_id: str
    model: str
    version: int | None
    items: list[ListedItem]
    next_cursor: str | None


def answer(shop: Shop, question: Question[Options], request: Options, *, patient: bool = True) -> ItemList:
    """The caller has refreshed the shop."""
    check_length(shop.settings, request.n, "n")
    served = shop.registry.named(request.model)
    items = question(View(shop.state, served, shop.bestsellers, now(), patient), request)
    return {
        "recommendation_id": os.urandom(12).hex(),
        "model": served.name,
        "version": served.version,
        "items": items,
        "next_cursor": None,
    }


async def answer_soon(shop: Shop, question: Question[Options], request: Options) -> ItemList:
    """On the event loop if that is quick, and otherwise in a thread."""
    try:
        return answer(shop, question, request, patient=False)
    except TooSlowError:
        return await asyncio.to_thread(answer, shop, question, request)
