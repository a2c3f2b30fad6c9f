"""A list's items with their titles, and a model's reasons in a shop owner's words."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from app.errors import NotFoundError
from app.serving.options import ListOptions
from app.shop import items, lists
from app.shop.activity import PastEvent
from app.shop.shop import Shop

_DEEDS = {
    "purchase": "bought",
    "rating": "rated",
    "cart": "nearly bought",
    "wishlist": "wished for",
    "download": "downloaded",
    "click": "clicked",
    "view": "viewed",
    "dwell": "looked at",
    "return": "returned",
    "dislike": "disliked",
}
_SIGNALS = {
    "popular": "Sells well",
    "bestselling": "Sells well",
    "trending": "Sells more than usual",
    "rating": "Is rated highly",
    "factors": "Suits their overall taste",
    "item_age": "Time in the catalogue",
    "repurchase_rate": "How often people buy it again",
    "approval": "How people rate it",
    "customers_like_this": "Similar customers like it",
    "cluster_average": "Customers of their group like it",
}


class Told(NamedTuple):
    """`text` is followed by the items, or by the customer."""

    text: str
    things: list[dict[str, Any]]
    user_id: str | None
    share: float
    is_baseline: bool


def described(shop: Shop, item_id: str) -> dict[str, Any]:
    """A deleted item is still in histories and reasons."""
    try:
        return items.get(shop, item_id)
    except NotFoundError:
        return {"item_id": item_id, "title": None, "categories": [], "attributes": {}, "deleted": True}


def explained_list(
    shop: Shop, question: Callable[..., Any], request: ListOptions, history: Iterable[PastEvent] | None = None
) -> dict[str, Any]:
    """With reasons if there is a history to tell them by. Looking at a list does not count as showing it."""
    changes = {"explain": history is not None, "n": min(request.n, shop.settings.max_n)}
    answer = lists.answer(shop, question, request.model_copy(update=changes), counted=False)
    done = {(event.item_id, event.type) for event in history or ()}
    entries = [
        entry
        | {
            "item": described(shop, entry["item_id"]),
            "reasons": [_told(shop, entry["item_id"], part, done) for part in entry.get("explanation", ())],
        }
        for entry in answer["items"]
    ]
    return {"model": answer["model"], "version": answer["version"], "entries": entries}


def _told(shop: Shop, item_id: str, reason: Mapping[str, Any], done: set[tuple[str, str]]) -> Told:
    kind, label, item_ids = reason["kind"], reason.get("label") or "", reason.get("item_ids", [])
    deed = next((deed for name, deed in _DEEDS.items() if all((i, name) in done for i in item_ids)), None)
    if item_ids == [item_id]:
        text, item_ids = f"They {deed or 'chose'} it before", []
    elif item_ids:
        text = f"They {deed}" if deed else "Goes with"
    elif kind == "user":
        text = "Chosen by the similar customer"
    elif kind == "term":
        text = f"Matches “{label}”"
    else:
        text = _SIGNALS.get(label) or label.replace("_", " ").capitalize() or "Baseline"
    things = [described(shop, other) for other in item_ids]
    return Told(text, things, reason.get("user_id"), reason["share"], kind == "baseline")
