"""The sets of items that association rules are learned from.

A set's members are tokens: an item's number if it was liked, and `item_count` more if it was disliked.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from app.algorithms.data import Dataset, Matrix
from app.algorithms.feedback import PURCHASE, RATING, Actions, Feedback
from app.algorithms.kernel import Doubles, Floats, Ints, Mask, kernel

Source = Literal["baskets", "histories", "ratings"]

# Purchases stand for all events once they are this share of them; events stand for ratings likewise.
ENOUGH_PURCHASES, ENOUGH_EVENTS = 0.01, 0.1
# With fewer baskets of several items than this, the data does not record baskets.
ENOUGH_SHARED_BASKETS = 0.02


class Baskets(NamedTuple):
    # baskets × tokens
    lines: Matrix
    # A number for each basket's customer. One customer's baskets follow each other.
    owners: Ints


def baskets_of(
    data: Dataset, source: Source | None, *, dislikes: bool, use_scale: bool
) -> tuple[Baskets, Source]:
    """From the given source or else from the one that suits the data."""
    kinds, weights = data.actions["kind"], data.actions["weight"]
    events = (kinds != RATING) & (weights > 0)
    if source is None and events.sum() < ENOUGH_EVENTS * np.count_nonzero(kinds == RATING):
        source = "ratings"
    width = data.item_count * (2 if dislikes else 1)
    if source == "ratings":
        lines = _rating_sets(data, width, use_scale)
        return Baskets(lines, np.arange(lines.shape[0], dtype=np.int32)), source
    if not events.any():
        events = weights > 0
    purchases = events & (kinds == PURCHASE)
    wanted = purchases if purchases.sum() >= ENOUGH_PURCHASES * events.sum() else events
    if dislikes:
        wanted = wanted | (weights < 0)

    def sets(by_basket: bool) -> Baskets:
        tokens, offsets, owners = _sets(data.actions, wanted, by_basket, data.item_count)
        return Baskets(
            csr_array((np.ones(len(tokens), np.float32), tokens, offsets), (len(owners), width)), owners
        )

    # A return or a dislike comes later than the basket that it is about.
    if source == "baskets" or (source is None and not dislikes):
        baskets = sets(by_basket=True)
        shared = np.count_nonzero(np.diff(baskets.lines.indptr) > 1)
        if source or shared >= ENOUGH_SHARED_BASKETS * len(baskets.owners):
            return baskets, "baskets"
    return sets(by_basket=False), "histories"


def verdicts(ratings: Floats, means: Doubles, feedback: Feedback, use_scale: bool) -> Doubles:
    """1 above the rater's mean and −1 below it. On the scale, a high rating is a like and a low one never."""
    signs: Doubles = np.sign(np.round(ratings - means, 5))
    if use_scale:
        liked_from, disliked_under = feedback.table[-2:]
        signs[ratings >= liked_from], signs[ratings < disliked_under] = 1, -1
    return signs


def _rating_sets(data: Dataset, width: int, use_scale: bool) -> Matrix:
    ratings = data.ratings
    sizes = np.diff(ratings.indptr)
    raters = np.arange(np.count_nonzero(sizes), dtype=np.int32).repeat(sizes[sizes > 0])
    means = np.bincount(raters, ratings.data) / sizes[sizes > 0]
    signs = verdicts(ratings.data, means[raters], data.feedback, use_scale)
    tokens = np.where(signs < 0, ratings.indices + data.item_count, ratings.indices)
    kept = (signs != 0) & (tokens < width)
    return csr_array(
        (np.ones(kept.sum(), np.float32), (raters[kept], tokens[kept])), shape=(len(means), width)
    )


@kernel
def _sets(actions: Actions, wanted: Mask, by_basket: bool, item_count: int) -> tuple[Ints, Ints, Ints]:
    tokens, offsets = np.empty(len(actions), np.int32), np.zeros(len(actions) + 1, np.int32)
    owners, last_set = np.empty(len(actions), np.int32), np.zeros(2 * item_count, np.int32)
    count, sets, user, basket = 0, 0, -1, -1
    for row in range(len(actions)):
        action = actions[row]
        if not wanted[row]:
            continue
        if action["user"] != user or (by_basket and action["basket"] != basket):
            owners[sets] = action["user"]
            sets, user, basket = sets + 1, action["user"], action["basket"]
        token = action["item"] + (item_count if action["weight"] < 0 else 0)
        if last_set[token] != sets:
            last_set[token], tokens[count] = sets, token
            count += 1
        offsets[sets] = count
    return tokens[:count], offsets[: sets + 1], owners[:sets]
