"""A customer's implicit factors, solved per request. These kernels take any number of factors."""

from typing import NamedTuple

import numpy as np

from app.algorithms.kernel import Floats, Ints, fast_kernel
from app.algorithms.selection import NO_SCORE

# The solution is taken once the residual's square has fallen to this share.
PRECISION = 1e-9
MOST_STEPS = 100


class Decomposition(NamedTuple):
    """items × factors, rotated so that YᵀY + penalty · I is `diagonal`."""

    factors: Floats
    diagonal: Floats


@fast_kernel
def solve(factors: Floats, diagonal: Floats, items: Ints, boosts: Floats, target: Floats) -> Floats:
    """x in (diagonal + Σ boost · y yᵀ) x = target, by preconditioned conjugate gradients."""
    width = len(diagonal)
    x, residual = np.zeros(width, np.float32), np.zeros(width, np.float32)
    direction, pull = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for f in range(width):
        residual[f] = target[f]
    first = previous = 0.0
    for step in range(MOST_STEPS):
        size = 0.0
        for f in range(width):
            size += np.float64(residual[f]) * residual[f] / diagonal[f]
        first = size if step == 0 else first
        if size <= PRECISION * first:
            break
        carried = np.float32(size / previous if step else 0)
        for f in range(width):
            direction[f] = residual[f] / diagonal[f] + carried * direction[f]
            pull[f] = diagonal[f] * direction[f]
        for place in range(len(items)):
            item, along = items[place], np.float32(0)
            for f in range(width):
                along += factors[item, f] * direction[f]
            along *= boosts[place]
            for f in range(width):
                pull[f] += along * factors[item, f]
        curvature = 0.0
        for f in range(width):
            curvature += np.float64(direction[f]) * pull[f]
        if curvature <= 0:
            break
        length, previous = np.float32(size / curvature), size
        for f in range(width):
            x[f] += length * direction[f]
            residual[f] -= length * pull[f]
    return x


@fast_kernel
def fold_in(factors: Floats, diagonal: Floats, items: Ints, boosts: Floats) -> Floats:
    """The factors of a customer who wants these distinct items, each with a confidence of 1 + its boost."""
    target = np.zeros(len(diagonal), np.float32)
    for place in range(len(items)):
        item, confidence = items[place], np.float32(1) + boosts[place]
        for f in range(len(diagonal)):
            target[f] += confidence * factors[item, f]
    return solve(factors, diagonal, items, boosts, target)


@fast_kernel
def add_products(factors: Floats, vector: Floats, scores: Floats) -> None:
    """scores += factors · vector, except where there is no score: most of a vast catalogue may be unknown."""
    for item in range(len(factors)):
        if scores[item] == NO_SCORE:
            continue
        product = np.float32(0)
        for f in range(len(vector)):
            product += factors[item, f] * vector[f]
        scores[item] += product
