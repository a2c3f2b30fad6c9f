"""One ridge regression per row of ratings: a half-step of ALS, a draw of Gibbs sampling, and a fold-in.

Users and items are vectors whose last entry is a bias, so a rating is u[:-1] · v[:-1] + u[-1] + v[-1].
"""

from typing import NamedTuple

import numpy as np

from app.algorithms.context import Context
from app.algorithms.kernel import Floats, Ints, fast_kernel

ONCE_EACH = np.empty(0, np.float32)
# A penalty that holds an entry at 0.
PINNED = 1e15
# Ratings are gathered this many at a time, which keeps them in the first cache.
CHUNK = 192
# Less work than this many multiplications is done sooner than it is handed to a thread.
SMALLEST_PARALLEL_WORK = 2e7


class Rows(NamedTuple):
    """Row r has the ratings from starts[r] to starts[r + 1], and the penalty firmness[r] · xᵀ precision x."""

    starts: Ints
    columns: Ints
    values: Floats
    firmness: Floats
    # firmness · precision · the prior's mean.
    pulls: Floats
    # Normal numbers to draw from the posterior, or zeros for its mean.
    noise: Floats
    # Where a damped step starts from.
    previous: Floats


class Solution(NamedTuple):
    vectors: Floats
    # Each row's weighted sum of squared errors.
    errors: Floats


def solve(rows: Rows, others: Floats, weights: Floats, precisions: Floats, damping: float = 0.0) -> Solution:
    """Fits each row to the vectors `others`, whose ratings count `weights` times, or once if that is empty.

    `precisions` holds one matrix for all rows, or one for each.
    """
    return Solution(*_solve(*rows, others, weights, precisions, float(damping)))


def solve_in_parallel(
    rows: Rows, others: Floats, weights: Floats, precision: Floats, damping: float, context: Context
) -> Solution:
    width = others.shape[1]
    work = (rows.starts + np.arange(len(rows.starts)) * float(width)) * (width**2 + 100)
    if work[-1] < SMALLEST_PARALLEL_WORK:
        return solve(rows, others, weights, precision[None], damping)
    parts = []
    for first, last in context.blocks(work, per_worker=2):
        starts = rows.starts[first : last + 1]
        cells = slice(starts[0], starts[-1])
        by_row = (array[first:last] for array in (rows.firmness, rows.pulls, rows.noise, rows.previous))
        parts.append(Rows(starts - starts[0], rows.columns[cells], rows.values[cells], *by_row))
    solved = context.map(solve, parts, others, weights, precision[None], damping)
    return Solution(*map(np.concatenate, zip(*solved, strict=True)))


def solving_work(ratings: int, rows: int, width: int) -> float:
    """About the multiplications that solving for all users and all items once takes."""
    return (2.0 * ratings + 4.0 * rows * width) * (width**2 + 300)


@fast_kernel
def _solve(
    starts: Ints,
    columns: Ints,
    values: Floats,
    firmness: Floats,
    pulls: Floats,
    noise: Floats,
    previous: Floats,
    others: Floats,
    weights: Floats,
    precisions: Floats,
    damping: float,
) -> tuple[Floats, Floats]:
    """x = A⁻¹(Zᵀt + pull) + L⁻ᵀ noise, where A = LLᵀ = ZᵀZ + firmness · precision.

    A row of Z is another vector with 1 for its bias, and t is the rating less that bias.
    """
    count, width = len(firmness), others.shape[1]
    bias = width - 1
    vectors, errors = np.empty((count, width), np.float32), np.empty(count, np.float32)
    design, moments = np.empty((CHUNK, width), np.float32), np.empty((1, width), np.float32)
    gram, part = np.empty((width, width), np.float32), np.empty((width, width), np.float32)
    upper = np.empty((width, width), np.float32)
    for row in range(count):
        gram.fill(0)
        moments.fill(0)
        squares = np.float32(0)
        for first in range(starts[row], starts[row + 1], CHUNK):
            size = min(CHUNK, starts[row + 1] - first)
            for line in range(size):
                other = np.uint32(columns[first + line])
                root = np.sqrt(weights[other]) if len(weights) else np.float32(1)
                target = root * (values[first + line] - others[other, bias])
                for f in range(width):
                    entry = root * (others[other, f] if f < bias else np.float32(1))
                    design[line, f] = entry
                    moments[0, f] += entry * target
                squares += target * target
            np.dot(design[:size].T, design[:size], part)
            for f in range(width):
                for g in range(width):
                    gram[f, g] += part[f, g]

        # Whole rows are updated, not a triangle of them: loops of one length vectorise far better.
        prior, x = row % len(precisions), vectors[row]
        for f in range(width):
            x[f] = moments[0, f] + pulls[row, f]
            for g in range(width):
                upper[f, g] = gram[f, g] + firmness[row] * precisions[prior, f, g]
        for f in range(width):
            inverse_root = np.float32(1) / np.sqrt(upper[f, f])
            for g in range(width):
                part[0, g] = upper[f, g] * inverse_root
            for g in range(width):
                upper[f, g] = part[0, g]
            x[f] *= inverse_root
            for below in range(np.uint32(f + 1), np.uint32(width)):
                factor = part[0, below]
                x[below] -= factor * x[f]
                for g in range(width):
                    upper[below, g] -= factor * part[0, g]
        for f in range(width - 1, -1, -1):
            rest = x[f] + noise[row, f]
            for g in range(np.uint32(f + 1), np.uint32(width)):
                rest -= upper[f, g] * x[g]
            x[f] = rest / upper[f, f]
        for f in range(width):
            x[f] += damping * (previous[row, f] - x[f])

        for f in range(width):
            fitted = np.float32(0)
            for g in range(width):
                fitted += gram[f, g] * x[g]
            squares += x[f] * (fitted - np.float32(2) * moments[0, f])
        errors[row] = max(squares, np.float32(0))
    return vectors, errors
