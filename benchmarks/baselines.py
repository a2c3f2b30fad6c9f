"""What `auto` is compared with, and the search that gives each of them its best settings."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy.linalg import inv
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from app.records import DAY

Lists = dict[str, list[str]]
Choice = dict[str, float]
# From some customers' rows of purchase counts, and their numbers, to customers × items scores.
Scorer = Callable[[csr_matrix, np.ndarray], np.ndarray]

CUSTOMERS_AT_ONCE = 1000
MOST_WIDENINGS = 6
# No axis is widened past these.
CEILINGS = {"share": 1, "factors": 256}


class Past:
    """The events before a cut, oldest first, as matrices."""

    def __init__(self, events: pl.DataFrame) -> None:
        self.events = events
        self.users, self.items = (events[name].unique().sort() for name in ("user", "item"))

    def counts(self, events: pl.DataFrame) -> csr_matrix:
        events = events.filter(pl.col("item").is_in(self.items.implode()))
        cells = self.users.search_sorted(events["user"]), self.items.search_sorted(events["item"])
        return csr_matrix((np.ones(len(events), np.float32), cells), (len(self.users), len(self.items)))

    def latest(self, share: float) -> csr_matrix:
        return self.counts(self.events.tail(round(len(self.events) * share)))

    def lists(
        self, scorer: Scorer, histories: pl.DataFrame, users: Sequence[str], k: int, *, repeats: bool
    ) -> Lists:
        counts, numbers = self.counts(histories), self.users.search_sorted(pl.Series(users)).to_numpy()
        ids, lists = self.items.to_numpy(), []
        for first in range(0, len(users), CUSTOMERS_AT_ONCE):
            block = numbers[first : first + CUSTOMERS_AT_ONCE].astype(np.int32)
            costs = -scorer(counts[block], block)
            if not repeats:
                costs[counts[block].nonzero()] = np.inf
            best = np.argpartition(costs, k, axis=1)[:, :k]
            order = np.take_along_axis(costs, best, axis=1).argsort(axis=1)
            lists += ids[np.take_along_axis(best, order, axis=1)].tolist()
        return dict(zip(users, lists, strict=True))


def bestsellers(past: Past, half_life_days: float = np.inf) -> Scorer:
    times = past.events.get_column("time", default=pl.zeros(len(past.events), eager=True)).to_numpy()
    weights = np.exp2((times - times.max()) / DAY / half_life_days)
    sales = np.bincount(past.items.search_sorted(past.events["item"]), weights).astype(np.float32)
    return lambda _rows, users: np.tile(sales, (len(users), 1))


def own_most_bought(past: Past) -> Scorer:
    """Recent bestsellers break the ties."""
    sales = bestsellers(past, 7)
    return lambda rows, users: rows.toarray() + sales(rows, users) / len(past.events)


def default_als(past: Past) -> Scorer:
    model = _fitted_als(past.latest(1))
    return lambda _rows, users: model.user_factors[users] @ model.item_factors.T


def tuned_als(past: Past, factors: float, penalty: float, alpha: float, share: float) -> Scorer:
    """Customers are recalculated from their whole history, as `recalculate_user` does."""
    model = _fitted_als(past.latest(share), factors=int(factors), regularization=penalty, alpha=alpha)

    def scores(rows: csr_matrix, users: np.ndarray) -> np.ndarray:
        with threadpool_limits(1, "blas"):
            return model.recalculate_user(users, rows) @ model.item_factors.T

    return scores


def ease(past: Past, penalty: float, share: float) -> Scorer:
    pairs = past.latest(share).sign()
    sold = np.unique(pairs.indices)
    gram = (pairs[:, sold].T @ pairs[:, sold]).toarray()
    gram[np.diag_indices(len(sold))] += penalty
    links = inv(gram, overwrite_a=True, assume_a="pos")
    links /= -links.diagonal().copy()
    np.fill_diagonal(links, 0)

    def scores(rows: csr_matrix, _users: np.ndarray) -> np.ndarray:
        found = np.full(rows.shape, -np.inf, np.float32)
        found[:, sold] = rows[:, sold].sign() @ links
        return found

    return scores


class Peer(NamedTuple):
    fit: Callable[..., Scorer]
    grid: Mapping[str, Sequence[float]] = {}


TUNED_ALS, OWN_MOST_BOUGHT = "tuned ALS", "own most bought"
DATED_PEERS = {
    "recent bestsellers": Peer(bestsellers, {"half_life_days": (1, 3, 7, 30, np.inf)}),
    "default ALS": Peer(default_als),
    TUNED_ALS: Peer(
        tuned_als,
        {"factors": (16, 64, 128), "penalty": (1, 30, 100), "alpha": (2, 8), "share": (0.25, 0.5, 1)},
    ),
    "tuned EASE": Peer(ease, {"penalty": (100, 500, 3000), "share": (0.25, 1)}),
    OWN_MOST_BOUGHT: Peer(own_most_bought),
}
# The published protocols have published leaders, so these only anchor the paired interval.
UNDATED_PEERS = {"bestsellers": Peer(bestsellers), "default ALS": Peer(default_als)}


def search(grid: Mapping[str, Sequence[float]], quality: Callable[[Choice], float]) -> Choice:
    """The whole grid, and then further out for as long as the best lies on an edge."""
    tried = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    best = max(tried, key=quality)
    for _ in range(MOST_WIDENINGS):
        beyond = [
            best | {axis: best[axis] * step}
            for axis in grid
            for step, edge in ((0.5, min), (2, max))
            if best[axis] == edge(choice[axis] for choice in tried)
            and best[axis] < np.inf
            and best[axis] * step <= CEILINGS.get(axis, np.inf)
        ]
        tried += beyond
        best = max([best, *beyond], key=quality)
    return best


def _fitted_als(counts: csr_matrix, **settings: float) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0, **settings)
        model.fit(counts, show_progress=False)
    return model
