"""The rating to expect before any neighbour is heard: the item's level plus the customer's offset."""

from typing import NamedTuple, Self

import numpy as np

from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints
from app.algorithms.rated import Rated
from app.algorithms.similarity import Rows, row_sums, rows_of

# A bias is a mean with this many zeros added.
BIAS_SHRINKAGE = 10


class Baseline(NamedTuple):
    """offset = Σ (rating − level) / (count + shrinkage), over the customer's ratings."""

    # One for each item. The last also stands for all newer items.
    levels: Floats
    shrinkage: float

    @classmethod
    def fit(cls, ratings: Matrix) -> Self:
        """Levels are the overall mean plus each item's bias, found by a few alternating passes."""
        rows, lengths = rows_of(ratings), np.diff(ratings.indptr)
        counts = np.bincount(ratings.indices, minlength=ratings.shape[1] + 1)
        mean = ratings.data.sum(dtype=np.float64) / max(ratings.nnz, 1)
        offsets = np.zeros(len(lengths), np.float32)
        for _ in range(3):
            sums = np.bincount(ratings.indices, ratings.data - offsets.repeat(lengths), len(counts))
            levels = (sums + BIAS_SHRINKAGE * mean) / (counts + BIAS_SHRINKAGE)
            baseline = cls(levels.astype(np.float32), BIAS_SHRINKAGE)
            offsets = baseline.offsets(rows)
        return baseline

    def of_items(self, items: Ints) -> Floats:
        return self.levels.take(items, mode="clip")

    def offset(self, own: Rated) -> float:
        excess = float((own.ratings - self.of_items(own.items)).sum())
        return excess / max(len(own.items) + self.shrinkage, 1)

    def offsets(self, customers: Rows) -> Floats:
        starts, items, ratings = customers
        excess = row_sums(starts, ratings - self.of_items(items) if self.levels.any() else ratings)
        return np.divide(excess, np.maximum(np.diff(starts) + self.shrinkage, 1), dtype=np.float32)


# With every level at 0 and no shrinkage, an offset is the customer's mean.
OWN_MEAN = Baseline(np.zeros(1, np.float32), 0)
