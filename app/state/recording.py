"""Storing events and ratings, each exactly once."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from app.algorithms.kernel import Ints
from app.errors import ConflictError, InvalidInputError
from app.records import EventBatch, Events
from app.state import rows
from app.state.numbers import number
from app.state.replica import Draft
from app.storage import history
from app.storage.bulk import Columns

_OPTIONAL_COLUMNS = {
    "value": "values",
    "price": "prices",
    "basket_id": "basket_ids",
    "event_id": "event_ids",
    "recommendation_id": "recommendation_ids",
}


class Receipt(NamedTuple):
    accepted: int
    duplicates: int


def record(
    draft: Draft, batches: Sequence[EventBatch], numbers: tuple[Ints, Ints] | None = None
) -> list[Receipt]:
    """Stores batches that are all of events or all of ratings. One bad row fails them all.

    `numbers` are those of the rows' users and items, if the caller has them.
    """
    state, change = draft.state, draft.change
    users, items = numbers or (
        number(_joined(batches, "user_ids"), state.customers, change.new_users),
        number(_joined(batches, "item_ids"), state.catalogue, change.new_items),
    )
    columns: dict[str, Sequence[Any]] = {
        "time": _joined(batches, "times"),
        "user_number": users.tolist(),
        "item_number": items.tolist(),
    }
    for name, part in _OPTIONAL_COLUMNS.items():
        if any(getattr(batch, part) for batch in batches):
            columns[name] = _joined(batches, part)
    if batches[0].holds_ratings:
        _check_scale(draft, columns["value"])
        accepted = store_ratings(draft, columns)
    else:
        columns["kind"] = _kinds(draft, _joined(batches, "types"))
        events = rows.as_events(columns | {"user_number": users.data, "item_number": items.data})
        accepted = _store_new_events(draft, columns, events, batches)
    if accepted is None:
        return [Receipt(len(batch), 0) for batch in batches]
    spans = pairwise(accumulate(map(len, batches), initial=0))
    return [Receipt(count := sum(accepted[start:end]), end - start - count) for start, end in spans]


def store_events(draft: Draft, columns: Columns, events: Events) -> list[bool] | None:
    """Says which rows were new, or None if all were."""
    arrivals = draft.change.arrivals(len(events))
    written = history.insert(draft.connection, history.events, {**columns, "arrival": arrivals})
    draft.change.add_events(events if written is None else events[written])
    return written


def store_ratings(draft: Draft, columns: Columns) -> list[bool] | None:
    """Keeps each pair's latest rating. Says which rows changed something, or None if all did."""
    columns = {**columns, "arrival": draft.change.arrivals(len(columns["time"]))}
    events = rows.as_events(columns)
    written = history.insert(draft.connection, history.ratings, columns)
    if written is None:
        draft.change.add_events(events)
        return None
    pairs = list(zip(columns["user_number"], columns["item_number"], strict=True))
    times, values = columns["time"], columns["value"]
    contenders: dict[tuple[int, int], int] = {}
    for row in [row for row, new in enumerate(written) if not new]:
        if times[row] >= times[contenders.get(pairs[row], row)]:
            contenders[pairs[row]] = row
    keys = {
        name: [columns[name][row] for row in contenders.values()] for name in ("user_number", "item_number")
    }
    winners = {}
    for stored in history.find(draft.connection, history.ratings, keys):
        row = contenders[pair := (stored.user_number, stored.item_number)]
        if times[row] > stored.time or (times[row] == stored.time and values[row] != stored.value):
            winners[pair] = row
    current = [winners[pair] == row if pair in winners else written[row] for row, pair in enumerate(pairs)]
    if winners:
        replacing = {name: [column[row] for row in winners.values()] for name, column in columns.items()}
        history.remove_keys(draft.connection, history.ratings, {name: replacing[name] for name in keys})
        history.insert(draft.connection, history.ratings, replacing)
        draft.change.removed_ratings.extend(winners)
    draft.change.add_events(events[current])
    return [new or stands for new, stands in zip(written, current, strict=True)]


def _store_new_events(
    draft: Draft, columns: dict[str, Sequence[Any]], events: Events, batches: Sequence[EventBatch]
) -> list[bool] | None:
    repeated = any(batch.occurrences for batch in batches)
    occurrences = _joined(batches, "occurrences", 0) if repeated else None
    columns["fingerprint"] = rows.fingerprints(events, columns, occurrences).tolist()
    written = store_events(draft, columns, events)
    if written is not None and "event_id" in columns:
        stamps = list(chain.from_iterable([batch.stamp] * len(batch) for batch in batches))
        _check_retries(draft, columns, stamps, written)
    return written


def _check_retries(draft: Draft, columns: Columns, stamps: list[int | None], written: list[bool]) -> None:
    event_ids = columns["event_id"]
    retried = [row for row, new in enumerate(written) if not new and event_ids[row] is not None]
    found = history.find(draft.connection, history.events, {"event_id": [event_ids[row] for row in retried]})
    stored = {event.event_id: event for event in found}
    for row in retried:
        first, time = stored[event_ids[row]], columns["time"][row]
        same = (first.user_number, first.fingerprint) == (
            columns["user_number"][row],
            columns["fingerprint"][row],
        )
        if not same or time not in (first.time, stamps[row]):
            raise ConflictError(
                f"The event_id {event_ids[row]!r} is already stored with other content. Give each event its own id.",
                row=row,
                field="event_id",
            )


def _kinds(draft: Draft, types: list[str]) -> list[int]:
    config = draft.state.config
    if unknown := set(types).difference(config.event_types):
        row = min(map(types.index, unknown))
        raise InvalidInputError(
            f"There is no event type {types[row]!r}. Use one of {', '.join(config.event_types)}, "
            "or add it with PATCH /v1/config. Ratings go to /v1/ratings.",
            row=row,
            field="type",
        )
    return list(map(config.kinds.__getitem__, types))


def _check_scale(draft: Draft, ratings: Sequence[float]) -> None:
    if scale := draft.state.config.rating_scale:
        for row, rating in enumerate(ratings):
            if not scale[0] <= rating <= scale[1]:
                raise InvalidInputError(
                    f"The rating {rating:g} is outside the scale from {scale[0]:g} to {scale[1]:g}. "
                    "Correct it, or change rating_scale with PATCH /v1/config.",
                    row=row,
                    field="rating",
                )


def _joined(batches: Sequence[EventBatch], part: str, missing: Any = None) -> list[Any]:
    if len(batches) == 1:
        column: list[Any] = getattr(batches[0], part)
        return column
    return list(chain.from_iterable(getattr(batch, part) or [missing] * len(batch) for batch in batches))
