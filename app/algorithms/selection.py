"""Choosing the best k. Ties go to the lower item number, so every process gives the same list."""

from typing import NamedTuple

import numpy as np

from app.algorithms.kernel import Floats, Ints, Mask, kernel

# The score of an item about which a model knows nothing.
NO_SCORE = np.float32(-np.inf)


class Ranking(NamedTuple):
    """Distinct numbers with finite scores, best first."""

    items: Ints
    scores: Floats


def empty_ranking() -> Ranking:
    return Ranking(np.empty(0, np.int32), np.empty(0, np.float32))


def best(scores: Floats, allowed: Mask, k: int) -> Ranking:
    """The best k of one score per item. The two arrays may differ in length."""
    return Ranking(*top_k(scores, allowed, k))


def best_positive(scores: Floats, k: int, allowed: Mask | None = None) -> Ranking:
    """As `best`, where a score of 0 or less means no evidence."""
    items, kept = top_k(scores, scores > 0 if allowed is None else allowed, k)
    count = np.count_nonzero(kept > 0)
    return Ranking(items[:count], kept[:count])


@kernel
def sift_down(items: Ints, scores: Floats, size: int, item: int, score: float) -> None:
    """Replaces the worst entry of a heap, which is its first."""
    position = 0
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size and (
            scores[child + 1] < scores[child]
            or (scores[child + 1] == scores[child] and items[child + 1] > items[child])
        ):
            child += 1
        if score < scores[child] or (score == scores[child] and item > items[child]):
            break
        items[position], scores[position] = items[child], scores[child]
        position = child
    items[position], scores[position] = item, score


@kernel
def sort_heap(items: Ints, scores: Floats) -> int:
    """Puts a heap in order, best first, and returns how many of its places were filled."""
    filled = 0
    for last in range(len(items) - 1, -1, -1):
        item, score = items[0], scores[0]
        sift_down(items, scores, last, items[last], scores[last])
        items[last], scores[last] = item, score
        filled += score > NO_SCORE
    return filled


@kernel
def top_k(scores: Floats, allowed: Mask, k: int) -> tuple[Ints, Floats]:
    count = min(len(scores), len(allowed))
    k = min(k, count)
    items, heap = np.full(k, -1, np.int32), np.full(k, NO_SCORE, np.float32)
    if k > 0:
        worst = NO_SCORE
        for item in range(count):
            if scores[item] > worst and allowed[item]:
                sift_down(items, heap, k, item, scores[item])
                worst = heap[0]
    filled = sort_heap(items, heap)
    return items[:filled], heap[:filled]
