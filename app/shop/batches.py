"""A request's events or ratings as a batch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from app.errors import InvalidInputError
from app.records import Event, EventBatch, Rating


def of_events(events: Sequence[Event], stamp: int) -> EventBatch:
    given = set().union(*events)

    def column(name: str) -> list[Any] | None:
        return _column(events, name) if name in given else None

    user_ids, basket_ids, event_ids = _column(events, "user_id"), column("basket_id"), column("event_id")
    if None in user_ids:
        for row, event in enumerate(events):
            if event.get("user_id") is None and event.get("basket_id") is None:
                raise InvalidInputError(
                    "An event needs a user_id, or a basket_id for a guest.", row=row, field="user_id"
                )
    types = _column(events, "type")
    if "rating" in types:
        # That type would make the whole batch one of ratings.
        raise InvalidInputError(
            "A rating is not an event. Post it to /v1/ratings.", row=types.index("rating"), field="type"
        )
    required = user_ids, _column(events, "item_id"), types, _times(events, stamp)
    optional = column("value"), column("price"), basket_ids
    may_repeat = len(set(required[-1])) < len(events)
    occurrences = _occurrences([*required, *filter(None, optional)], event_ids) if may_repeat else None
    return EventBatch(*required, *optional, event_ids, column("recommendation_id"), occurrences, stamp)


def of_ratings(ratings: Sequence[Rating], stamp: int) -> EventBatch:
    users, items, values = (_column(ratings, name) for name in ("user_id", "item_id", "rating"))
    return EventBatch(users, items, ["rating"] * len(ratings), _times(ratings, stamp), values)


def _column(rows: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    return [row.get(name) for row in rows]


def _times(rows: Sequence[Mapping[str, Any]], stamp: int) -> list[int]:
    return [stamp if (time := row.get("timestamp")) is None else time for row in rows]


def _occurrences(content: list[list[Any]], event_ids: list[str | None] | None) -> list[int] | None:
    rows = list(zip(*content, strict=True))
    if len(set(rows)) == len(rows):
        return None
    seen: Counter[tuple[Any, ...]] = Counter()
    occurrences = [0] * len(rows)
    for at, row in enumerate(rows):
        if not (event_ids and event_ids[at]):
            occurrences[at] = seen[row]
            seen[row] += 1
    return occurrences
