"""From signals to a score: a weighted sum, plus a small hidden layer for how the signals interact."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from app.algorithms.auto.signals import SIGNALS, WIDTH
from app.algorithms.kernel import Floats, Ints, fast_kernel
from app.algorithms.selection import NO_SCORE, Ranking, sift_down, sort_heap
from app.algorithms.vectors import LANES, LINE, dot, larger, load

HIDDEN = 64
BANDS = HIDDEN // LINE
# What a shop gets until it has enough data to learn from.
PRIOR = {
    "ease": 0.2,
    "ease_recent": 0.2,
    "rp3beta": 0.1,
    "rp3beta_recent": 0.1,
    "sequence_latest": 0.2,
    "content_recent": 0.15,
    "content_last": 0.05,
    "popular": 0.2,
    "own_recent_baskets": 0.5,
}
CART_PRIOR = PRIOR | {"ease": 0.05, "rp3beta": 0.05, "sequence_last": 0.3, "own_recent_baskets": 0.1}


class Ranker(NamedTuple):
    """score = x · linear + max(0, x · hidden + bias) · output"""

    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats

    @classmethod
    def weighing(cls, weights: Mapping[str, float]) -> Self:
        linear = np.array([weights.get(name, 0) for name in SIGNALS], np.float32)
        return cls(linear, np.zeros((WIDTH, HIDDEN), np.float32), *np.zeros((2, HIDDEN), np.float32))

    @classmethod
    def mean(cls, rankers: Sequence[Ranker]) -> Self:
        """One ranker that gives the mean score of these. They have at most HIDDEN units between them."""
        linears, *layers = zip(*rankers, strict=True)
        hidden, bias, output = (np.concatenate(parts, axis=-1) for parts in layers)
        spare = (0, HIDDEN - len(bias))
        hidden, bias, output = np.pad(hidden, ((0, 0), spare)), np.pad(bias, spare), np.pad(output, spare)
        return cls(np.mean(linears, axis=0), hidden, bias, output / len(rankers))

    def raised(self, signal: str, weight: float) -> Self:
        return self._replace(linear=self.linear + np.float32(weight) * (np.array(SIGNALS) == signal))

    def scores(self, signals: Floats) -> Floats:
        return _scores(signals, *self)

    def best(self, items: Ints, signals: Floats, k: int) -> Ranking:
        return Ranking(*_best(items, signals, *self, k))

    def slopes(self, signals: Floats) -> Floats:
        """What one more of each signal adds to the score of this one candidate."""
        slopes: Floats = self.linear + self.hidden @ (self.output * (signals @ self.hidden + self.bias > 0))
        return slopes


@fast_kernel
def _scores(signals: Floats, linear: Floats, hidden: Floats, bias: Floats, output: Floats) -> Floats:
    """Four candidates at a time, since one candidate's sum would wait for itself at every step.

    One line of units at a time, which fits in AVX2's registers. Half of the signals are the same for all of a
    request's candidates, and are added up only once.
    """
    count, lines = len(signals), hidden.reshape(hidden.size).view(LANES)
    scores, spread = np.zeros(count + 3, np.float32), np.zeros(len(linear), np.float32)
    for row in range(count):
        total = np.float32(0)
        for signal in range(len(linear)):
            spread[signal] += abs(signals[row, signal] - signals[0, signal])
            total += signals[row, signal] * linear[signal]
        scores[row] = total
    shared, varying = np.flatnonzero(spread == 0), np.flatnonzero(spread).astype(np.uint32)
    for band in range(BANDS if count else 0):
        start, ending = load(bias.view(LANES), band), load(output.view(LANES), band)
        zeros = np.float32(0) * start
        for column in shared:
            start += signals[0, column] * load(lines, column * BANDS + band)
        for row in range(0, count, 4):
            b, c, d = min(row + 1, count - 1), min(row + 2, count - 1), min(row + 3, count - 1)
            first = second = third = fourth = start
            for place in range(len(varying)):
                column = varying[place]
                units = load(lines, column * BANDS + band)
                first += signals[row, column] * units
                second += signals[b, column] * units
                third += signals[c, column] * units
                fourth += signals[d, column] * units
            scores[row] += dot(larger(first, zeros), ending)
            scores[row + 1] += dot(larger(second, zeros), ending)
            scores[row + 2] += dot(larger(third, zeros), ending)
            scores[row + 3] += dot(larger(fourth, zeros), ending)
    return scores[:count]


@fast_kernel
def _best(
    items: Ints, signals: Floats, linear: Floats, hidden: Floats, bias: Floats, output: Floats, k: int
) -> tuple[Ints, Floats]:
    return best_of(items, _scores(signals, linear, hidden, bias, output), k)


@fast_kernel
def best_of(items: Ints, scores: Floats, k: int) -> tuple[Ints, Floats]:
    k = min(k, len(items))
    best, heap = np.full(k, -1, np.int32), np.full(k, NO_SCORE, np.float32)
    for row in range(len(items) if k else 0):
        if scores[row] > heap[0] or (scores[row] == heap[0] and items[row] < best[0]):
            sift_down(best, heap, k, items[row], scores[row])
    filled = sort_heap(best, heap)
    return best[:filled], heap[:filled]
