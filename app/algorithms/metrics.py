"""How good lists and predictions are, and how sure one can be of it."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.algorithms.kernel import Doubles, Longs, Mask

# One list for each customer, best first. It may be short or empty, which counts as misses.
Lists = Sequence[Sequence[int] | NDArray[np.integer]]

# The normal quantile of a 95% interval.
NORMAL_95 = 1.959964


class Estimate(NamedTuple):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float


def list_metrics(lists: Lists, truths: Sequence[Collection[Any]], k: int) -> dict[str, Doubles]:
    """Each customer's ndcg, recall, precision, hit_rate and map at k, with binary relevance."""
    hits, relevant = np.zeros((len(lists), k), np.bool_), np.zeros(len(lists), np.int64)
    for row, (listed, truth) in enumerate(zip(lists, truths, strict=True)):
        wanted = set(truth)
        hits[row, : len(listed)] = [item in wanted for item in listed[:k]]
        relevant[row] = len(wanted)
    found, divisor = hits.sum(axis=1), np.maximum(relevant, 1)
    return {
        "ndcg": ndcg(hits, relevant),
        "recall": found / divisor,
        "precision": found / k,
        "hit_rate": (found > 0).astype(np.float64),
        # Divided by all that is relevant, as in TREC.
        "map": (hits * hits.cumsum(axis=1) / np.arange(1, k + 1)).sum(axis=1) / divisor,
    }


def ndcg(hits: Mask, relevant: Longs) -> Doubles:
    """Σ hit / log₂(rank + 1) for each row, over the same sum for a list that starts with all it could."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    ideal = discounts.cumsum()[np.clip(relevant, 1, len(discounts)) - 1]
    gains: Doubles = hits @ discounts / ideal
    return gains


def coverage(lists: Lists, item_count: int) -> float:
    """The share of the catalogue that is in at least one list."""
    return len(np.unique(_listed(lists))) / max(item_count, 1)


def mean_popularity(lists: Lists, popularity: NDArray[Any]) -> float:
    """The mean of `popularity` over all listed items. Items past its end have none."""
    listed = _listed(lists)
    return float(popularity[listed[listed < len(popularity)]].sum() / max(len(listed), 1))


def rmse(predicted: ArrayLike, actual: ArrayLike) -> Estimate:
    squared = mean_interval(np.subtract(predicted, actual, dtype=np.float64) ** 2)
    return Estimate(*(max(bound, 0) ** 0.5 for bound in squared))


def mae(predicted: ArrayLike, actual: ArrayLike) -> Estimate:
    return mean_interval(np.abs(np.subtract(predicted, actual, dtype=np.float64)))


def mean_interval(values: Doubles) -> Estimate:
    """mean ± 1.96 standard errors. No values give zeros."""
    mean = float(values.sum() / max(len(values), 1))
    margin = float(NORMAL_95 * values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else 0.0
    return Estimate(mean, mean - margin, mean + margin)


def paired_bootstrap(first: Doubles, second: Doubles, rounds: int = 1000, seed: int = 0) -> Estimate:
    """The mean of first − second, where both hold one figure for each of the same customers."""
    differences = first - second
    if not len(differences):
        return Estimate(0.0, 0.0, 0.0)
    random = np.random.default_rng(seed)
    means = [random.choice(differences, len(differences)).mean() for _ in range(rounds)]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(differences.mean()), float(low), float(high))


def _listed(lists: Lists) -> Longs:
    return np.fromiter((item for listed in lists for item in listed), np.int64)
