"""Between the tables' rows, live events, and batches under the shop's own ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from app.algorithms.kernel import Longs, atomic_kernel
from app.records import EVENT, GUEST, EventBatch, Events, Kind
from app.state.live import LiveState
from app.storage.bulk import Columns

Words = NDArray[np.uint64]


def as_events(columns: Columns) -> Events:
    events = np.zeros(len(columns["time"]), EVENT)
    events["time"], events["user"] = columns["time"], columns["user_number"]
    events["item"], events["kind"] = columns["item_number"], columns.get("kind", Kind.RATING)
    events["value"] = np.array(columns["value"], np.float64) if "value" in columns else np.nan
    if "basket_id" in columns:
        events["basket"] = _digests(columns["basket_id"]).view(np.int64)
    return events


def fingerprints(events: Events, columns: Columns, occurrences: Sequence[int] | None) -> Longs:
    """64 bits of what, besides its time and user, tells an event from others. They are stored: never alter this."""
    words = np.zeros((4, len(events)), np.uint64)
    for place, name in enumerate(("value", "price")):
        if name in columns:
            # Adding 0 makes one zero of -0.0 and 0.0, and adding 1 to the bits tells that from no number.
            numbers = np.array(columns[name], np.float64) + 0.0
            words[place] = np.where(np.isnan(numbers), 0, numbers.view(np.uint64) + 1)
    if "event_id" in columns:
        words[2] = _digests(columns["event_id"])
    if occurrences is not None:
        words[3] = occurrences
    return _fingerprints(events, words).view(np.int64)


def as_batch(state: LiveState, columns: Columns) -> EventBatch:
    users, items, types = state.customers.ids, state.catalogue.ids, state.config.type_names

    def optional(name: str) -> list[Any] | None:
        return list(columns[name]) if name in columns else None

    return EventBatch(
        user_ids=[None if user == GUEST else users[user] for user in columns["user_number"]],
        item_ids=[items[item] for item in columns["item_number"]],
        types=[types[kind] for kind in columns.get("kind", [Kind.RATING] * len(columns["time"]))],
        times=list(columns["time"]),
        values=optional("value"),
        prices=optional("price"),
        basket_ids=optional("basket_id"),
        event_ids=optional("event_id"),
        recommendation_ids=optional("recommendation_id"),
    )


def _digests(texts: Sequence[str | None]) -> Words:
    digests = {text: xxh3_64_intdigest(text.encode()) if text else 0 for text in set(texts)}
    return np.fromiter(map(digests.__getitem__, texts), np.uint64, len(texts))


@atomic_kernel
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    state = (state ^ word) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@atomic_kernel
def _fingerprints(events: Events, words: Words) -> Words:
    result = np.empty(len(events), np.uint64)
    for row in range(len(events)):
        event = events[row]
        state = _mix(np.uint64(event["item"]) << np.uint64(32), np.uint64(event["kind"]))
        state = _mix(state, np.uint64(event["basket"]))
        for place in range(len(words)):
            state = _mix(state, words[place, row])
        result[row] = state
    return result
