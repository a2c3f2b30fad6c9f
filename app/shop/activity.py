"""What happened when, for people who look around the shop. Nothing here scans all events."""

from datetime import date, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.records import EPOCH, format_time
from app.shop import customers
from app.shop.customers import Customer
from app.shop.shop import Shop

MOST_PERIODS = 130
PERIOD_DAYS = (1, 7, 30, 91, 365, 3650)
# A customer with this many events shows well what a model does.
TELLING_EVENTS = 12


class Timeline(NamedTuple):
    period_days: int
    # The first day of each period, and its events and ratings.
    periods: list[tuple[date, int]]


class PastEvent(NamedTuple):
    item_id: str
    type: str
    value: float | None
    timestamp: str | None


def timeline(shop: Shop, days: int | None = None) -> Timeline:
    """The last `days` up to the latest event, which may lie years back, or all of them."""
    by_day = shop.state.tally.by_day
    active = np.flatnonzero(by_day)
    if not len(active):
        return Timeline(1, [])
    end = int(active[-1]) + 1
    span = min(end - int(active[0]), days or end)
    length = next(length for length in PERIOD_DAYS if span <= MOST_PERIODS * length)
    starts = range(end - length * -(-span // length), end, length)
    return Timeline(
        length,
        [(EPOCH.date() + timedelta(day), int(by_day[max(day, 0) : day + length].sum())) for day in starts],
    )


def latest_events(shop: Shop, user_id: str) -> list[PastEvent]:
    """A customer's events and ratings, newest first; of a crawler's, only the last 10,000."""
    state = shop.state
    events = state.index.of_user(customers.existing(state, user_id))[::-1][:10_000]
    types = shop.state.config.type_names
    return [
        PastEvent(
            state.catalogue.ids[item],
            types[kind],
            None if np.isnan(value) else value,
            format_time(time),
        )
        for item, kind, value, time in events[["item", "kind", "value", "time"]].tolist()
    ]


def item_events(shop: Shop, item_id: str) -> dict[str, int]:
    """How many events of each type an item has."""
    state, types = shop.state, shop.state.config.type_names
    events = state.index.of_items(np.array(state.catalogue.known([item_id]), np.int32))
    return {types[kind]: count for kind, count in enumerate(np.bincount(events["kind"]).tolist()) if count}


def find_customers(shop: Shop, text: str, limit: int) -> list[Customer]:
    """Those whose id has the text in it, an exact match first."""
    known = shop.state.customers
    exact = [text] if text in known.numbers else []
    wanted = text.lower()
    others = (user_id for user_id in known.ids if wanted in user_id.lower() and user_id not in ("", text))
    current = (user_id for user_id in others if known.is_current(known.numbers[user_id]))
    return [customers.get(shop, user_id) for user_id in [*exact, *islice(current, limit - len(exact))]]


def example_customer(shop: Shop) -> str | None:
    found = find_customers(shop, "", 50)
    telling = max(found, key=lambda one: min(one["events"] + one["ratings"], TELLING_EVENTS), default=None)
    return telling["user_id"] if telling else None
