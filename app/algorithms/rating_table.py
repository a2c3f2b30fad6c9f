"""Ratings as the predictors learn from them: in standard units, with no empty row or column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from app.algorithms.data import Dataset, Matrix
from app.algorithms.feedback import Actions
from app.algorithms.kernel import Floats, Ints
from app.algorithms.rated import Rated, latest_ratings


@dataclass(frozen=True, eq=False)
class RatedItems:
    """The items that have ratings, and the scale on which those have mean 0 and variance 1.

    Standard units let one set of defaults serve every rating scale. An item's slot is its place in `items`.
    """

    items: Ints
    support: Ints
    item_count: int
    mean: float
    spread: float

    def slots(self, items: Ints) -> Ints:
        """-1 for an item that nobody rated."""
        return self._slots[np.minimum(items, self.item_count)]

    def ratings_in(self, history: Actions) -> Rated:
        """A customer's ratings of these items, by slot and in standard units."""
        items, ratings = latest_ratings(history)
        slots = self.slots(items)
        return Rated(slots[slots >= 0], self.standardized(ratings[slots >= 0]))

    def standardized(self, ratings: Floats) -> Floats:
        return (ratings - np.float32(self.mean)) / np.float32(self.spread)

    @cached_property
    def _slots(self) -> Ints:
        slots = np.full(self.item_count + 1, -1, np.int32)
        slots[self.items] = np.arange(len(self.items))
        return slots


class RatingTable:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        ratings = data.ratings
        support = np.bincount(ratings.indices, minlength=data.item_count).astype(np.int32)
        items = np.flatnonzero(support).astype(np.int32)
        mean = float(ratings.data.mean(dtype=np.float64)) if ratings.nnz else 0.0
        spread = float(ratings.data.std(dtype=np.float64)) if ratings.nnz else 0.0
        self.rated = RatedItems(items, support[items], data.item_count, mean, spread or 1.0)
        self.users = np.flatnonzero(np.diff(ratings.indptr))
        starts = np.append(ratings.indptr[self.users], ratings.nnz).astype(np.int32)
        cells = self.rated.standardized(ratings.data), self.rated.slots(ratings.indices), starts
        self.by_user: Matrix = csr_array(cells, shape=(len(self.users), len(items)))

    @cached_property
    def by_item(self) -> Matrix:
        return self.by_user.T.tocsr()

    @cached_property
    def user_of_cell(self) -> Ints:
        return np.repeat(np.arange(len(self.users), dtype=np.int32), np.diff(self.by_user.indptr))

    def for_data(self, data: Dataset) -> Self:
        """The same kind of table, of other data."""
        return type(self)(data)
