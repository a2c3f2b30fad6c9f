"""The ratings in a customer's history."""

from typing import NamedTuple

import numpy as np

from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Floats, Ints


class Rated(NamedTuple):
    """Distinct items in ascending order, each with its rating."""

    items: Ints
    ratings: Floats


def latest_ratings(history: Actions, item_count: int = 2**31 - 1) -> Rated:
    """The latest rating of each item below `item_count`."""
    rows = np.flatnonzero((history["kind"] == RATING) & (history["item"] < item_count))[::-1]
    items, newest = np.unique(history["item"][rows], return_index=True)
    return Rated(items, history["rating"][rows[newest]])
