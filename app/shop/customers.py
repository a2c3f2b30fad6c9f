"""Customers: looking them up, merging a visitor into one, and exporting or erasing one."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, TypedDict

import numpy as np

from app.errors import ConflictError, InvalidInputError, NotFoundError
from app.records import UNKNOWN_TIME, Kind, format_time
from app.shop import feedback, paging
from app.shop.shop import Shop
from app.state import editing, erasures
from app.state.live import LiveState
from app.state.numbers import number
from app.state.recording import Receipt
from app.storage import impressions


class Customer(TypedDict):
    user_id: str
    events: int
    ratings: int
    first_seen: str | None
    last_seen: str | None


class Seen(TypedDict):
    """The lists of one scenario on one day. Its names are null once it is deleted."""

    scenario: str | None
    variant: str | None
    first_seen: str | None
    lists: int


class CustomerData(TypedDict):
    user_id: str
    merged_ids: list[str]
    events: list[dict[str, Any]]
    ratings: list[dict[str, Any]]
    impressions: list[Seen]


def get(shop: Shop, user_id: str) -> Customer:
    state = shop.state
    return _described(state, existing(state, user_id))


def listing(shop: Shop, page: paging.Page) -> tuple[list[Customer], str | None]:
    state = shop.state
    (last,) = page.numbers(1) or (-1,)
    current = filter(state.customers.is_current, range(max(last + 1, 0), len(state.customers.ids)))
    users, cursor = paging.take(shop.settings, page, lambda _limit: current, paging.cursor_at)
    return [_described(state, user) for user in users], cursor


def export(shop: Shop, user_id: str) -> CustomerData:
    """Everything that is stored about a customer, or about a visitor who has only been shown lists."""
    state = shop.state
    user, ids = state.customers.numbers.get(user_id), [user_id]
    if user is not None:
        ids = [state.customers.ids[each] for each in (user, *state.customers.aliases(user))]
    if not (seen := _seen(shop, ids)):
        existing(state, user_id)
    return {
        "user_id": ids[0],
        "merged_ids": ids[1:],
        "events": feedback.of_customer(shop, user_id, ratings=False),
        "ratings": feedback.of_customer(shop, user_id, ratings=True),
        "impressions": seen,
    }


def erase(shop: Shop, user_id: str) -> None:
    shop.storefront.flush()
    with shop.replica.write() as draft:
        # A visitor who has only been shown lists has impressions and no number.
        if user_id in draft.state.customers.numbers or not impressions.forget(draft.connection, [user_id]):
            editing.erase(draft, existing(draft.state, user_id))
        else:
            erasures.note(draft, [user_id])


def merge(shop: Shop, pairs: Sequence[tuple[str, str]]) -> Receipt:
    """Takes (source, target) ids. A merge that was done before is a duplicate."""
    # Numbering an unknown id makes a customer of it, which a merge into itself must not.
    rows = {row: pair for row, pair in enumerate(pairs) if pair[0] != pair[1]}
    with shop.replica.write() as draft:
        customers = draft.state.customers
        sources: dict[int, int] = {}
        targets: set[int] = set()
        numbers = number(list(chain.from_iterable(rows.values())), customers, draft.change.new_users).tolist()
        for (row, (source_id, _)), source, target in zip(
            rows.items(), numbers[::2], numbers[1::2], strict=True
        ):
            if target in (source, sources.get(source)):
                continue
            # Following an alias would join two customers who merely shared a browser.
            if source in sources or (source < len(customers.ids) and customers.ids[source] != source_id):
                raise ConflictError(
                    "This visitor was already merged into another customer. Give a visitor a new id at sign-out.",
                    row=row,
                    field="source_id",
                )
            if target in sources or source in targets:
                raise InvalidInputError("Send merges that build on each other in separate requests.", row=row)
            sources[source] = target
            targets.add(target)
        editing.merge(draft, sources)
    return Receipt(len(sources), len(pairs) - len(sources))


def existing(state: LiveState, user_id: str) -> int:
    user = state.customers.numbers.get(user_id)
    if user is None:
        raise NotFoundError(
            "There is no such customer. A first event or rating creates one.", field="user_id"
        )
    return user


def _seen(shop: Shop, user_ids: list[str]) -> list[Seen]:
    shop.storefront.flush()
    with shop.database.read() as connection:
        rows = impressions.of_customers(connection, user_ids)
    names = {
        (run.key, variant): (placement.name, name)
        for placement in shop.storefront.placements().values()
        for run in placement.stored.runs
        for variant, (name, _) in enumerate(run.weights)
    }
    return [
        {
            "scenario": scenario,
            "variant": variant,
            "first_seen": format_time(row.first_time),
            "lists": row.lists,
        }
        for row in rows
        for scenario, variant in [names.get((row.run_key, row.variant), (None, None))]
    ]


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
