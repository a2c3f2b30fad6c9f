"""Questions with known answers, cut from the shop's own data."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from app.algorithms.auto.history import VISIT_GAP
from app.algorithms.contract import Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import PURCHASE, RATING, Actions
from app.algorithms.kernel import Longs, Mask
from app.algorithms.splits import leave_last_out, places, time_split
from app.records import DAY, UNKNOWN_TIME

Question = Literal["new", "repeats", "cart"]

# The share of the data in one window, as a rule and at most.
WINDOW, LARGEST_WINDOW = 0.1, 0.2
# A time split needs this many customers with a basket in its window and another before that one.
FEWEST_RETURNING = 30
# Besides a customer's first basket in a window, about this many later ones start a case.
LATER_CASES = 3
# A cart case shows up to this many items; where baskets hold one item, it asks for this many next ones.
CART_ITEMS, NEXT_ITEMS = 5, 2


class Window(NamedTuple):
    """The actions of `data` that are `held` are to be predicted from the others."""

    data: Dataset
    held: Mask
    by_time: bool


class Case(NamedTuple):
    query: Query
    answers: Actions
    # False for a customer who has acted since the window began, and so is ahead of the model. Carts are all True.
    opening: bool


def question_of(query: Query) -> Question:
    return "cart" if query.focus else "repeats" if query.repeats else "new"


def excluded(query: Query) -> Longs:
    """What a list leaves out: the request's own items, the rejected and, but for repeats, the bought."""
    history = query.history
    out = history["weight"] < 0
    if not query.repeats:
        out |= (history["kind"] == PURCHASE) | (history["kind"] == RATING)
    out[len(history) - query.focus :] = True
    items: Longs = history["item"][out]
    return items


def windows(data: Dataset) -> Iterator[tuple[Window, Dataset]]:
    """Each window with the data before it, the latest first.

    Times that tell little (none, or those of one upload) give way to each customer's own order.
    """
    dated = int(np.count_nonzero(data.actions["time"] != UNKNOWN_TIME))
    by_time = data.clock.span >= DAY and 2 * dated > len(data.actions)
    if by_time:
        starts = _basket_starts(data.actions) & time_split(data.actions, WINDOW)
        by_time = len(np.unique(data.actions["user"][starts])) >= FEWEST_RETURNING
    size = WINDOW * dated
    while len(data.actions):
        held = time_split(data.actions, min(size / max(dated, 1), 1)) if by_time else _last_of_some(data)
        if not held.any():
            return
        before = data.subset(~held)
        yield Window(data, held, by_time), before
        data, dated = before, dated - int(held.sum())


def _last_of_some(data: Dataset) -> Mask:
    """Where histories are short, only some give up their last actions.

    Otherwise an item that tends to come last is hidden from the sources, and the ranker learns to distrust them.
    """
    held = leave_last_out(data.actions, share=WINDOW)
    draws = np.random.default_rng(len(held)).random(data.user_count)
    held &= draws[data.actions["user"]] * held.mean() < LARGEST_WINDOW
    return held


def cases(window: Window, question: Question, most: int, seed: int = 0) -> list[Case]:
    """At most `most` cases."""
    data, held, by_time = window
    actions, random = data.actions, np.random.default_rng(seed)
    new_basket, (before, after) = _basket_starts(actions), places(actions)
    if question == "cart":
        basket = np.cumsum(new_basket | (before == 0))
        depth = np.arange(len(actions)) - np.searchsorted(basket, basket)
        in_baskets = 10 * np.count_nonzero(held & (depth > 0)) > np.count_nonzero(held)
        possible = held & ((depth > 0) & (depth <= CART_ITEMS) if in_baskets else before > 0)
        first = np.zeros_like(held)
    else:
        first = held & ~np.roll(held, 1) & (before > 0)
        possible = held & new_basket & ~first & by_time
        # Most baskets of a busy visit would tell the same story.
        resumed = np.diff(actions["time"], prepend=0) < VISIT_GAP
        possible &= ~resumed | (random.random(len(actions)) * (before + after + 1) < 1)
    rivals = np.bincount(actions["user"][possible], minlength=data.user_count)[actions["user"][possible]]
    opening = first | (question == "cart")
    first[np.flatnonzero(possible)[random.random(len(rivals)) * rivals < LATER_CASES]] = True
    made = []
    for row in random.permutation(np.flatnonzero(first))[:most].tolist():
        start, end, focus = row - before[row], row + after[row] + 1, 0
        if question == "cart":
            focus = int(depth[row] if in_baskets else min(before[row], random.integers(1, CART_ITEMS)))
            end = np.searchsorted(basket, basket[row], "right") if in_baskets else min(end, row + NEXT_ITEMS)
            # Half of the carts are a stranger's.
            start = start if random.random() < 0.5 else row - focus
        history, user = actions[start:row], int(actions["user"][row])
        repeats = question == "repeats" or (question == "cart" and random.random() < 0.5)
        query = Query(history, int(actions["time"][row]), repeats, focus, user)
        made.append(Case(query, actions[row:end], bool(opening[row])))
    return made


def _basket_starts(actions: Actions) -> Mask:
    """The actions that begin a customer's second or later basket."""
    starts: Mask = (np.diff(actions["user"], prepend=-1) == 0) & (np.diff(actions["basket"], prepend=0) != 0)
    return starts
