"""What events mean. Training and serving both read history through `interpret`, so they cannot disagree."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.algorithms.kernel import Floats, Ints, kernel
from app.records import FIRST_CUSTOM_KIND, GUEST, UNKNOWN_TIME, Events, Kind

# One event as algorithms see it. `item` is the product (variants share one), `basket` counts up within a
# customer, `weight` is positive for interest, negative for rejection and 0 for a middling rating, and
# `rating` is NaN unless the kind is RATING.
ACTION = np.dtype(
    [
        ("time", "i8"),
        ("user", "i4"),
        ("item", "i4"),
        ("basket", "i4"),
        ("weight", "f4"),
        ("rating", "f4"),
        ("kind", "i4"),
    ],
    align=True,
)
Actions = NDArray[np.void]

DEFAULT_WEIGHTS = {
    Kind.VIEW: 0.15,
    Kind.CLICK: 0.2,
    Kind.DWELL: 0.2,
    Kind.DOWNLOAD: 0.6,
    Kind.WISHLIST: 0.5,
    Kind.CART: 0.6,
    Kind.PURCHASE: 1.0,
    Kind.DISLIKE: -1.0,
    Kind.RETURN: -1.0,
}
# A dwell of this many seconds has its type's weight; a long one has up to twice as much.
TYPICAL_DWELL = 30.0
RATING, DWELL, PURCHASE, RETURN = int(Kind.RATING), int(Kind.DWELL), int(Kind.PURCHASE), int(Kind.RETURN)


@dataclass(frozen=True)
class Feedback:
    """A shop's weight for each kind of event, and its rating scale."""

    weights: dict[int, float] = field(default_factory=lambda: {int(k): w for k, w in DEFAULT_WEIGHTS.items()})
    lowest_rating: float = 1.0
    highest_rating: float = 5.0
    like_threshold: float = 3.8

    @cached_property
    def table(self) -> Floats:
        """The weights by kind, followed by the ratings from which one likes and under which one dislikes."""
        table = np.zeros(max([FIRST_CUSTOM_KIND, *self.weights]) + 3, np.float32)
        table[list(self.weights)] = list(self.weights.values())
        middle = (self.lowest_rating + self.highest_rating) / 2
        table[-2:] = self.like_threshold, min(middle, self.like_threshold)
        return table

    def interpret(self, events: Events, products: Ints, first_guest: int = 0) -> Actions:
        """Events, grouped by customer and oldest first within each, as actions in the same order.

        `products` maps each item to the product that it counts as, or to -1 if it is ignored. Each guest
        basket becomes a customer of its own, numbered from `first_guest`.
        """
        return interpret(events, products, self.table, first_guest)


@kernel
def _weight(kind: int, value: float, table: Floats) -> float:
    if kind == RATING:
        return 1.0 if value >= table[-2] else -1.0 if value < table[-1] else 0.0
    if kind < 0 or kind >= len(table) - 2:
        return 0.0
    if kind == DWELL and not math.isnan(value):
        return float(table[kind] * 2 * value / (value + TYPICAL_DWELL))
    return float(table[kind])


@kernel
def _apply_rejections(actions: Actions, count: int) -> int:
    """Nets one customer's returns against purchases, and lets a rejection cancel the interest before it.

    `rating` holds each event's value here. Returns how many actions remain, moved to the front.
    """
    slots = 4
    while slots < 2 * count:
        slots *= 2
    products = np.full(slots, -1, np.int32)
    kept_units = np.zeros(slots, np.float64)
    rejected = np.zeros(slots, np.bool_)
    slot_of = np.empty(count, np.int64)
    for row in range(count):
        action = actions[row]
        slot = (action["item"] * 2654435761 >> 7) & (slots - 1)
        while products[slot] != -1 and products[slot] != action["item"]:
            slot = (slot + 1) & (slots - 1)
        products[slot], slot_of[row] = action["item"], slot
        units = 1.0 if math.isnan(action["rating"]) else action["rating"]
        if action["kind"] == PURCHASE:
            kept_units[slot] += units
        elif action["kind"] == RETURN:
            kept_units[slot] -= units
    for row in range(count - 1, -1, -1):
        action, slot = actions[row], slot_of[row]
        partial_return = action["kind"] == RETURN and kept_units[slot] > 1e-6
        if partial_return or (rejected[slot] and action["weight"] > 0):
            action["weight"] = 0
        elif action["weight"] < 0:
            rejected[slot] = True
    kept = 0
    for row in range(count):
        if actions[row]["weight"] != 0 or actions[row]["kind"] == RATING:
            actions[kept] = actions[row]
            kept += 1
    return kept


@kernel
def interpret(events: Events, products: Ints, table: Floats, first_guest: int) -> Actions:
    actions = np.empty(len(events), ACTION)
    count = row = guests = 0
    while row < len(events):
        first, start = events[row], count
        basket, basket_key, basket_time, has_rejection = -1, 0, UNKNOWN_TIME, False
        while row < len(events):
            event = events[row]
            if event["user"] != first["user"] or (
                event["user"] == GUEST and event["basket"] != first["basket"]
            ):
                break
            row += 1
            weight = _weight(event["kind"], event["value"], table)
            if event["item"] >= len(products) or products[event["item"]] < 0:
                continue
            # A guest's return cannot be matched with its purchase, so it may well be partial.
            if (weight == 0 and event["kind"] != RATING) or (event["user"] == GUEST and weight < 0):
                continue
            same_moment = event["time"] == basket_time and basket_time != UNKNOWN_TIME
            if event["basket"] != basket_key or (basket_key == 0 and not same_moment):
                basket += 1
            basket_key, basket_time = event["basket"], event["time"]
            action = actions[count]
            action["time"], action["user"], action["kind"] = event["time"], event["user"], event["kind"]
            action["item"], action["basket"] = products[event["item"]], basket
            action["weight"], action["rating"] = weight, event["value"]
            if event["user"] == GUEST:
                guests += count == start
                action["user"] = first_guest + guests - 1
            has_rejection |= weight < 0
            count += 1
        if has_rejection:
            count = start + _apply_rejections(actions[start:], count - start)
        for kept in range(start, count):
            if actions[kept]["kind"] != RATING:
                actions[kept]["rating"] = np.nan
    return actions[:count]
