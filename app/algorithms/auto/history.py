"""A history as the few numbers that the signals need: some for each of its items, some for the customer."""

import numpy as np
from numpy.typing import NDArray

from app.algorithms.auto.calendar import ERAS, Calendar, age_of, era_of
from app.algorithms.feedback import Actions
from app.algorithms.kernel import Floats, Ints, fast_kernel
from app.records import SECOND, UNKNOWN_TIME

# An item's place among those that a request touches, counted from 1, or 0. The history's items come first.
Slots = NDArray[np.uint16]

MOST_ACTIONS, MOST_ITEMS = 2000, 600
# Four ways to weigh a history's items: all alike, fading by basket, fading by item, and the last alone.
WEIGHINGS = ("", "_recent", "_latest", "_last")
WHOLE, RECENT, LATEST, LAST = range(4)
# Then what the customer did with each.
OWN_SIGNALS = (
    *("baskets", "recent_baskets", "fresh_baskets", "share"),
    *("freshness", "interest", "recency", "loyalty"),
)
BASKETS, RECENT_BASKETS, FRESH_BASKETS, SHARE, FRESHNESS, INTEREST, RECENCY, LOYALTY, ERA = range(4, 13)
CUSTOMER_SIGNALS = (
    *("items", "visits", "repeating", "tenure", "last_basket", "pace", "in_visit"),
    *("absence", "news"),
)

# A longer pause ends a visit.
VISIT_GAP = 3600 * SECOND
BASKET_DECAY, STEP_DECAY = 0.85, 0.7
# How much a rejected item counts against its neighbours.
REJECTION = 0.3


@fast_kernel
def read_history(
    history: Actions, focus: int, now: int, calendar: Calendar, item_count: int
) -> tuple[Slots, Ints, Floats, Floats]:
    """The slots, the distinct known items (latest first), a row for each, and a row for the customer.

    That has the CUSTOMER_SIGNALS, and then how many lines fell in each era.
    """
    room = min(len(history), MOST_ITEMS)
    slots, items = np.zeros(item_count, np.uint16), np.empty(room, np.int32)
    own, counted_in = np.zeros((room, ERA + 1), np.float32), np.zeros(room, np.int32)
    customer = np.zeros(len(CUSTOMER_SIGNALS) + ERAS, np.float32)
    count = visits = lines = last_basket = news = era = 0
    basket, age, recent, fresh, step, pace = -1, 0.0, 1 / BASKET_DECAY, 1.0, 1.0, 0.0
    is_news = False
    for back in range(min(len(history), MOST_ACTIONS)):
        action = history[len(history) - 1 - back]
        # The request's own items are one basket.
        if back == 0 or back == focus or (back > focus and action["basket"] != basket):
            visits += 1
            if action["time"] != UNKNOWN_TIME:
                age = age_of(action["time"], calendar)
                is_news, age = age < 0, max(age, 0)
                era = era_of(age, calendar)
            recent, fresh = max(recent * BASKET_DECAY, 1e-6), 1 / (1 + age * age)
        basket, item, weight = action["basket"], np.uint32(action["item"]), action["weight"]
        if item >= item_count or (slots[item] == 0 and count == room):
            continue
        if slots[item] == 0:
            items[count] = item
            count += 1
            slots[item] = count
        at = np.uint32(slots[item] - 1)
        if weight < 0 and own[at, INTEREST] == 0:
            own[at, WHOLE], own[at, INTEREST] = -REJECTION, -1
        if weight <= 0 or own[at, INTEREST] < 0:
            continue
        weight = min(weight, np.float32(1))
        if counted_in[at] == 0:
            own[at, LATEST], own[at, FRESHNESS], own[at, RECENCY] = weight * step, age, visits
            own[at, ERA] = era
            if lines == 0:
                customer[7] = 16 * age
            own[at, LAST] = weight * (step == 1 or back < focus)
            step = max(step * STEP_DECAY, 1e-6)
            last_basket += visits == 1
        if counted_in[at] != visits or weight > own[at, INTEREST]:
            counted_in[at] = visits
            lines += 1
            pace += fresh
            news += is_news
            customer[len(CUSTOMER_SIGNALS) + era] += 1
            own[at, BASKETS] += weight
            own[at, RECENT_BASKETS] += 4 * weight * recent
            own[at, FRESH_BASKETS] += 4 * weight * fresh
            own[at, INTEREST] = max(own[at, INTEREST], weight)
    for row in range(count):
        at = np.uint32(row)
        if own[at, INTEREST] > 0:
            baskets = own[at, BASKETS]
            own[at, WHOLE], own[at, RECENT] = min(baskets, np.sqrt(baskets)), own[at, RECENT_BASKETS] / 4
            own[at, FRESHNESS] = np.float32(2) / (own[at, FRESHNESS] + np.float32(0.05))
            own[at, RECENCY] = np.float32(16) / own[at, RECENCY]
            # Of all the baskets, and of those since the first with this item.
            own[at, SHARE] = baskets * np.float32(10 / visits)
            own[at, LOYALTY] = np.float32(10) * baskets / np.float32(counted_in[at] + 1)
    customer[0], customer[1], customer[2] = count, visits, 10 * max(lines - count, 0) / (lines + 1)
    customer[3], customer[4], customer[5], customer[8] = 4 * age, last_basket, pace, news
    latest = history[len(history) - 1]["time"] if len(history) else UNKNOWN_TIME
    customer[6] = latest != UNKNOWN_TIME and now < latest + VISIT_GAP
    return slots, items[:count], own[:count], customer
