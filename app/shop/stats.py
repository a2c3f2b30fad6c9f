"""What the shop holds, what of it goes unused, and what looks wrong."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from app.records import Kind
from app.shop.shop import Shop
from app.shop.suspects import Suspect, suspects
from app.state.catalogue import IGNORED, Catalogue
from app.state.live import LiveState

# A gap in the data is worth a word from this share up.
NOTABLE_SHARE = 0.2


class Unused(TypedDict):
    events: int
    reason: str


class Stats(TypedDict):
    users: int
    items: int
    events: int
    ratings: int
    events_by_type: dict[str, int]
    guest_events: int
    undated_events: int
    unavailable_items: int
    unused: list[Unused]
    # Items that are probably not products.
    suspects: list[Suspect]
    warnings: list[str]


def stats(shop: Shop) -> Stats:
    state = shop.state
    catalogue, counts = state.catalogue, state.tally.by_kind.tolist()
    by_type = {
        name: counts[kind]
        for name, kind in state.config.kinds.items()
        if counts[kind] and kind != Kind.RATING
    }
    guests, undated = state.tally.unnamed.tolist()
    items = int(np.count_nonzero(catalogue.exists))
    warnings = [*shop.registry.faults.values(), *_missing_models(shop), *_warnings(state, by_type, items)]
    if likely := suspects(state):
        names = ", ".join(suspect["item_id"] for suspect in likely[:5]) + (" and more" if likely[5:] else "")
        warnings.append(
            f'Some items may not be products: {names}. Set "ignored": true on those that are not.'
        )
    return {
        "users": len(state.customers),
        "items": items,
        "events": sum(by_type.values()),
        "ratings": counts[Kind.RATING],
        "events_by_type": by_type,
        "guest_events": guests,
        "undated_events": undated,
        "unavailable_items": _unavailable(state.catalogue),
        "unused": list(_unused(state, by_type)),
        "suspects": likely,
        "warnings": warnings,
    }


def _unavailable(catalogue: Catalogue) -> int:
    """Ignored items are in no list either, but they are not out of stock."""
    unlisted = np.flatnonzero(~catalogue.listable)
    return int(np.count_nonzero(catalogue.exists[unlisted] & (catalogue.products[unlisted] != IGNORED)))


def _unused(state: LiveState, by_type: dict[str, int]) -> Iterator[Unused]:
    for name, count in by_type.items():
        if state.config.event_types[name] == 0:
            yield {
                "events": count,
                "reason": f"The type {name} has weight 0. Change it with PATCH /v1/config.",
            }
    ignored = np.flatnonzero(state.catalogue.products == IGNORED).astype(np.int32)
    if count := len(state.index.of_items(ignored)):
        yield {"events": count, "reason": "They concern items that are marked as ignored."}


def _missing_models(shop: Shop) -> Iterator[str]:
    for name, placement in shop.storefront.placements().items():
        for model in sorted({arm.options.model for arm in placement.arms} - shop.registry.serving.keys()):
            yield (
                f"The scenario {name} names the model {model}, which is gone, so auto ranks in its place. "
                "Train that model, or edit the scenario."
            )


def _warnings(state: LiveState, by_type: dict[str, int], items: int) -> Iterator[str]:
    catalogue, total, feedback = state.catalogue, state.tally.total, state.feedback
    highest_rating = state.tally.rating_range[1] if state.tally.by_kind[Kind.RATING] else -np.inf
    if total and not (
        highest_rating >= feedback.like_threshold or any(state.config.event_types[n] > 0 for n in by_type)
    ):
        yield (
            "Nothing shows interest in an item: no event has a positive weight, and no rating reaches "
            f"the like threshold of {feedback.like_threshold:g}. Check GET /v1/config."
        )
    if items and not catalogue.listable.any():
        yield "Every item is unavailable or ignored, so every list is empty."
    bare = items - np.count_nonzero(
        catalogue.text_revisions[catalogue.exists[: len(catalogue.text_revisions)]]
    )
    guests, undated = state.tally.unnamed.tolist()
    for part, whole, advice in (
        (
            bare,
            items,
            "of items have no text. With titles and categories, new items are recommended at once.",
        ),
        (
            undated,
            total,
            "of events have no time. With times, lists follow trends and the order of purchases.",
        ),
        (
            guests,
            total,
            "of events are by guests. They teach what goes together, but personalise nobody's list.",
        ),
    ):
        if whole and part / whole >= NOTABLE_SHARE:
            yield f"{part / whole:.0%} {advice}"
