"""Customers: looking them up, merging a visitor into one, and erasing one."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from app.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError
from app.records import UNKNOWN_TIME, Kind, format_time
from app.shop import paging
from app.shop.shop import Shop
from app.state import editing
from app.state.live import LiveState
from app.state.recording import Receipt, number

MOST_MERGES = 1000


class Customer(TypedDict):
    user_id: str
    events: int
    ratings: int
    first_seen: str | None
    last_seen: str | None


def get(shop: Shop, user_id: str) -> Customer:
    state = shop.state
    return _described(state, existing(state, user_id))


def listing(shop: Shop, page: paging.Page) -> tuple[list[Customer], str | None]:
    state = shop.state
    (last,) = page.numbers(1) or (-1,)
    current = filter(state.customers.is_current, range(max(last + 1, 0), len(state.customers.ids)))
    users, cursor = paging.take(shop.settings, page, lambda _limit: current, paging.cursor_at)
    return [_described(state, user) for user in users], cursor


def erase(shop: Shop, user_id: str) -> None:
    with shop.replica.write() as draft:
        editing.erase(draft, existing(draft.state, user_id))


def merge(shop: Shop, pairs: Sequence[tuple[str, str]]) -> Receipt:
    """Takes (source, target) ids. A merge that was done before is a duplicate."""
    if len(pairs) > MOST_MERGES:
        raise TooLargeError(f"A request may have {MOST_MERGES:,} merges. Split it.")
    with shop.replica.write() as draft:
        customers = draft.state.customers
        sources: dict[int, int] = {}
        for row, (source_id, target_id) in enumerate(pairs):
            source, target = number([source_id, target_id], customers, draft.change.new_users)
            if target in (source, sources.get(source)):
                continue
            # Following an alias would join two customers who merely shared a browser.
            if source in sources or (source < len(customers.ids) and customers.ids[source] != source_id):
                raise ConflictError(
                    "This visitor was already merged into another customer. Give a visitor a new id at sign-out.",
                    row=row,
                    field="source_id",
                )
            if target in sources or source in sources.values():
                raise InvalidInputError("Send merges that build on each other in separate requests.", row=row)
            sources[source] = target
        editing.merge(draft, sources)
    return Receipt(len(sources), len(pairs) - len(sources))


def existing(state: LiveState, user_id: str) -> int:
    user = state.customers.numbers.get(user_id)
    if user is None:
        raise NotFoundError(
            "There is no such customer. A first event or rating creates one.", field="user_id"
        )
    return user


def _described(state: LiveState, user: int) -> Customer:
    events = state.index.of_user(user)
    ratings = int(np.count_nonzero(events["kind"] == Kind.RATING))
    times = events["time"][events["time"] != UNKNOWN_TIME].tolist() or [UNKNOWN_TIME]
    return {
        "user_id": state.customers.ids[user],
        "events": len(events) - ratings,
        "ratings": ratings,
        "first_seen": format_time(times[0]),
        "last_seen": format_time(times[-1]),
    }
