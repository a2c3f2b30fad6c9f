"""Factorization of the known ratings by stochastic gradient descent."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.factor_training import (
    Decomposition,
    FactorParams,
    Trainer,
    factors_field,
    iterations_field,
    train,
)
from app.algorithms.fold_in import FoldedFactorization
from app.algorithms.kernel import Floats, Ints, Longs, fast_kernel, kernel
from app.algorithms.least_squares import PINNED
from app.algorithms.rating_table import RatingTable
from app.algorithms.vectors import (
    LANES,
    Vectors,
    aligned_rows,
    as_vectors,
    dot,
    lines_in,
    load,
    padded_width,
    prefetch,
    store,
)

CELL = np.dtype([("user", "u4"), ("item", "u4"), ("value", "f4")])
Cells = NDArray[np.void]

# The length of a vector's random start.
START_LENGTH = 0.3
# From these counts of ratings on, users and items are cut into twice as many groups. The count of cores
# plays no part, so a seed gives the same model on any of them.
MORE_GROUPS_FROM = (200_000, 1_500_000, 5_000_000, 30_000_000)
# Ratings are shuffled among this many users of a group at a time, whose factors then stay in the first cache.
USERS_AT_A_TIME = 32
# How many ratings early an item's factors are fetched.
AHEAD = 4
# The variance of a rating around the model, as fold-in assumes it, in standard units.
FOLD_IN_NOISE = 0.45
# Keeps the prior of fold-in proper when there are fewer users than factors.
LEAST_VARIANCE = 1e-4


class MfSgdParams(FactorParams):
    factors: int = factors_field(100)
    iterations: int = iterations_field(20)
    learning_rate: float = Field(0.015, gt=0, le=1000, description="The size of a step along the gradient.")
    regularization: float = Field(
        0.055, ge=0, le=1000, description="The penalty with each rating, for ratings scaled to variance 1."
    )
    biases: bool = Field(True, description="Whether users and items have a bias of their own.")


class Group(NamedTuple):
    """Every n-th user or item, with factors padded to whole cache lines."""

    factors: Floats
    biases: Floats

    def copied(self) -> Group:
        factors = aligned_rows(*self.factors.shape)
        factors[:] = self.factors
        return Group(factors, self.biases.copy())


class DescentTrainer(Trainer):
    """Blocks of ratings that share no user and no item run side by side, without races (Gemulla's DSGD)."""

    params: MfSgdParams
    # In standard units, always guessing the mean has a loss of 1.
    diverged_loss = 4.0
    cure_for_divergence = "Lower learning_rate, or regularization if that is large"

    @staticmethod
    def work(ratings: int, rows: int, width: int) -> float:
        return 8.0 * (ratings + rows) * (width + 30)

    def start(self) -> None:
        ratings = self.table.by_user
        count = 1 << int(np.searchsorted(MORE_GROUPS_FROM, ratings.nnz))
        self.user_groups, self.item_groups = (self._random_groups(rows, count) for rows in ratings.shape)
        draws = self.random.random(ratings.nnz)
        cells, starts = _shuffled_blocks(ratings.indptr, ratings.indices, ratings.data, count, draws)
        self.blocks = np.split(cells, starts[1:-1])

    def step(self) -> float:
        """The loss is the squared error met during the pass."""
        users, items, count = self.user_groups, self.item_groups, len(self.user_groups)
        squares = 0.0
        for shift in self.random.permutation(count):
            pairs = [(row, (row + shift) % count) for row in range(count)]
            parts = [(self.blocks[row * count + column], users[row], items[column]) for row, column in pairs]
            for (row, column), result in zip(
                pairs, self.context.map(_descended, parts, self.params), strict=True
            ):
                users[row], items[column], block_squares = result
                squares += block_squares
        return squares / self.table.by_user.nnz

    def vectors(self) -> tuple[Floats, Floats]:
        return self._joined(self.user_groups), self._joined(self.item_groups)

    def decompositions(self) -> list[Decomposition]:
        """Stopping early restrains descent more than its penalty does, so that would overfit a fold-in.

        The prior is instead the distribution of the trained users.
        """
        users, items = self.vectors()
        covariance = np.cov(users, rowvar=False, bias=True) + LEAST_VARIANCE * np.eye(users.shape[1])
        precision = np.linalg.inv(covariance) * FOLD_IN_NOISE
        pulls = users.mean(axis=0, keepdims=True) @ precision
        if not self.params.biases:
            precision[-1, -1] = PINNED
        return [Decomposition(items, precision.astype(np.float32), pulls.astype(np.float32))]

    def _random_groups(self, rows: int, count: int) -> list[Group]:
        size = self.params.factors
        factors = np.zeros((rows, padded_width(size)), np.float32)
        factors[:, :size] = self.random_vectors(rows, START_LENGTH / size**0.5)[:, :size]
        biases = np.zeros(rows, np.float32)
        return [Group(factors[first::count], biases[first::count]) for first in range(count)]

    def _joined(self, groups: list[Group]) -> Floats:
        size = self.params.factors
        vectors = np.empty((sum(len(group.biases) for group in groups), size + 1), np.float32)
        for first, (factors, biases) in enumerate(groups):
            vectors[first :: len(groups), :size], vectors[first :: len(groups), size] = (
                factors[:, :size],
                biases,
            )
        return vectors


@dataclass(eq=False, kw_only=True)
class MfSgd(FoldedFactorization):
    """Factorization of ratings by small steps, one rating at a time: the quickest to train.

    With e = rating − mean − biases − p · q, a step is p += learning_rate · (e · q − regularization · p),
    and the like for q and the biases.
    """

    name = "mf_sgd"
    params_type = MfSgdParams

    @classmethod
    def fit(cls, data: Dataset, params: MfSgdParams, context: Context) -> Self:
        return cls(
            params=params, **cls.fields_from(train(DescentTrainer, RatingTable(data), params, context))
        )


def _descended(part: tuple[Cells, Group, Group], params: MfSgdParams) -> tuple[Group, Group, float]:
    cells, users, items = part[0], part[1].copied(), part[2].copied()
    rate = np.float32(params.learning_rate * (1 - params.damping))
    steps = rate, rate * params.biases, np.float32(params.regularization)
    sides = as_vectors(users.factors), users.biases, as_vectors(items.factors), items.biases
    return users, items, _descend(cells, *sides, *steps)


@fast_kernel
def _descend(
    cells: Cells,
    users: Vectors,
    user_biases: Floats,
    items: Vectors,
    item_biases: Floats,
    rate: np.float32,
    bias_rate: np.float32,
    penalty: np.float32,
) -> float:
    decay, squares = np.float32(1) - rate * penalty, 0.0
    user_lines, item_lines, lines = users.view(LANES), items.view(LANES), lines_in(users)
    for at, cell in enumerate(cells):
        prefetch(items, cells[min(at + AHEAD, len(cells) - 1)]["item"])
        user, item = cell["user"], cell["item"]
        error = (
            cell["value"] - user_biases[user] - item_biases[item] - dot(load(users, user), load(items, item))
        )
        user_biases[user] += bias_rate * (error - penalty * user_biases[user])
        item_biases[item] += bias_rate * (error - penalty * item_biases[item])
        # A line at a time, since both rows at once would not fit in AVX2's registers.
        for line in range(lines):
            p, q = load(user_lines, user * lines + line), load(item_lines, item * lines + line)
            store(user_lines, user * lines + line, decay * p + rate * error * q)
            store(item_lines, item * lines + line, decay * q + rate * error * p)
        squares += error * error
    return squares


@kernel
def _shuffled_blocks(
    starts: Ints, columns: Ints, values: Floats, groups: int, draws: NDArray[np.float64]
) -> tuple[Cells, Longs]:
    """The ratings by block, numbered within their groups, shuffled as each block fills (Fisher–Yates)."""
    count = np.uint32(groups)
    bounds = np.zeros(groups * groups + 1, np.int64)
    for user in range(len(starts) - 1):
        for cell in range(starts[user], starts[user + 1]):
            bounds[user % groups * groups + np.uint32(columns[cell]) % count + 1] += 1
    for block in range(groups * groups):
        bounds[block + 1] += bounds[block]
    cells, filled = np.empty(len(values), CELL), np.zeros(groups * groups, np.int64)
    settled = filled.copy()
    for user in range(len(starts) - 1):
        if user % (groups * USERS_AT_A_TIME) == 0:
            settled = filled.copy()
        for cell in range(starts[user], starts[user + 1]):
            item = np.uint32(columns[cell])
            block = user % groups * groups + int(item % count)
            place = bounds[block] + settled[block] + int(draws[cell] * (filled[block] - settled[block] + 1))
            cells[bounds[block] + filled[block]] = cells[place]
            filled[block] += 1
            entry = cells[place]
            entry["user"], entry["item"], entry["value"] = user // groups, item // count, values[cell]
    return cells, bounds
