"""The ratings in a customer's history."""

from typing import NamedTuple

import numpy as np

from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Floats, Ints, Longs, kernel


class Rated(NamedTuple):
    """Distinct items in ascending order, each with its rating."""

    items: Ints
    ratings: Floats


def latest_ratings(history: Actions, item_count: int = 2**31 - 1) -> Rated:
    """The latest rating of each item below `item_count`."""
    keys = _rating_keys(history, item_count)
    keys.sort()
    return Rated(*_last_of_each(history, keys))


def shortened(history: Actions, most: int) -> Actions:
    """The history, or only its last `most` ratings if it is longer than that."""
    if len(history) <= most:
        return history
    return np.take(history, np.flatnonzero(history["kind"] == RATING)[-most:])


@kernel
def _rating_keys(history: Actions, item_count: int) -> Longs:
    """The item and the row of each rating, as one number."""
    keys, count = np.empty(len(history), np.int64), 0
    for row in range(len(history)):
        keys[count] = np.int64(history[row]["item"]) << 32 | row
        count += history[row]["kind"] == RATING and history[row]["item"] < item_count
    return keys[:count]


@kernel
def _last_of_each(history: Actions, keys: Longs) -> tuple[Ints, Floats]:
    items, ratings, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32), 0
    for key in keys:
        count += count == 0 or items[count - 1] != key >> 32
        items[count - 1], ratings[count - 1] = key >> 32, history[np.uint32(key)]["rating"]
    return items[:count], ratings[:count]
