"""A list's items with their titles, and a model's reasons in a shop owner's words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from app.errors import NotFoundError
from app.serving.options import ListOptions
from app.shop import items, lists
from app.shop.activity import PastEvent
from app.shop.shop import Shop

# One part of a score, as the API explains it.
Part = Mapping[str, Any]

SHOWN_REASONS, ITEM_FAVOUR = 7, 4
# These shift every item's score much alike, so they do not tell why this one was chosen.
_OFFSETS = ("item_age", "repurchase_rate", "audience_activity", "audience_progress", "saturation", "exposure")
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
    "text": "Is described like what they chose",
    "audience_activity": "How much its buyers shop",
    "audience_progress": "How soon customers come to it",
    "saturation": "How many regulars already have it",
    "exposure": "How it sold while they were shopping",
    "item_age": "Time in the catalogue",
    "repurchase_rate": "How often people buy it again",
    "approval": "How people rate it",
    "customers_like_this": "Similar customers like it",
    "cluster_average": "Customers of their group like it",
    "global_mean": "The shop's average rating",
    "item_bias": "How people rate it",
    "user_mean": "Their average rating",
    "user_bias": "How generously they rate",
}


class Told(NamedTuple):
    """`text` is followed by the items, or by the customer."""

    text: str
    things: list[dict[str, Any]]
    user_id: str | None
    share: float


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
            "headline": _told(shop, entry["item_id"], headline(parts), done) if parts else None,
            "reasons": [_told(shop, entry["item_id"], part, done) for part in shortened(parts)],
        }
        for entry in answer["items"]
        for parts in [entry.get("explanation", [])]
    ]
    return {"model": answer["model"], "version": answer["version"], "entries": entries}


def headline(parts: Sequence[Part]) -> Part:
    """The strongest reason in favour. An item of theirs says more, so it wins unless it counts for little."""
    favour = [
        part
        for part in parts
        if part["share"] > 0 and part["kind"] != "baseline" and part.get("label") not in _OFFSETS
    ]
    return max(favour or parts, key=lambda part: part["share"] * (ITEM_FAVOUR if "item_ids" in part else 1))


def shortened(parts: Sequence[Part]) -> Sequence[Part]:
    """The shares still add up to the score."""
    if len(parts) <= SHOWN_REASONS:
        return parts
    rest = parts[SHOWN_REASONS - 1 :]
    summed = {"kind": "baseline", "share": sum(part["share"] for part in rest), "label": "everything else"}
    return [*parts[: SHOWN_REASONS - 1], summed]


def _told(shop: Shop, item_id: str, reason: Part, done: set[tuple[str, str]]) -> Told:
    kind, label, item_ids = reason["kind"], reason.get("label") or "", reason.get("item_ids", [])
    deed = next((deed for name, deed in _DEEDS.items() if all((i, name) in done for i in item_ids)), None)
    if item_ids == [item_id]:
        text, item_ids = f"They {deed or 'chose'} it before", []
    elif item_ids:
        text = f"They {deed}" if deed else "Goes with"
    elif kind == "user":
        text = "Chosen by the similar customer"
    elif kind == "level":
        text = f"They may rate it {label}"
    elif kind == "term":
        text = f"Matches “{label}”"
    else:
        text = _SIGNALS.get(label) or label.replace("_", " ").capitalize() or "Baseline"
    things = [described(shop, other) for other in item_ids]
    return Told(text, things, reason.get("user_id"), reason["share"])
