"""How alike rows of ratings are, over the columns that they share: one row against all others at a time."""

import math
from typing import NamedTuple, Self

import numpy as np

from app.algorithms.kernel import Floats, Ints, Longs, fast_kernel
from app.algorithms.similarity import JACCARD, MINKOWSKI, PEARSON, Measure, Rows, shrunk
from app.algorithms.vectors import Vectors, aligned_rows, as_vectors, load, store

# What is summed over the columns that rows a and b share. The eight sums fill one register.
OVERLAP, WEIGHT, A, B, AA, AB, BB, GAPS = range(8)
WIDEST_GAP = WEIGHT
# A smaller share of a sum of squares than this is rounding noise.
LEAST_VARIANCE = 4e-6


class Workspace(NamedTuple):
    """Room to compare one row with `count` others. It is used again and again, and by one thread."""

    # Zeros between uses, with three more rows for the terms of a column.
    sums: Floats
    vectors: Vectors
    met: Ints

    @classmethod
    def for_rows(cls, count: int) -> Self:
        sums = aligned_rows(count + 3, 8)
        sums.fill(0)
        return cls(sums, as_vectors(sums), np.empty(count + 1, np.int32))


def compare_ratings(
    columns: Ints,
    ratings: Floats,
    weights: Floats,
    by_column: Rows,
    counts: Floats,
    measure: Measure,
    room: Workspace,
) -> Longs:
    """The rows like one row, as keys that sort the nearest first. `counts` are all rows' lengths.

    The row is given as its columns, each with its rating and its weight.
    """
    offsets, others, values = by_column
    return _compare(columns, ratings, weights, offsets, others, values, counts, *measure, *room)


def unpacked(keys: Longs) -> tuple[Ints, Floats]:
    """The rows and similarities of keys."""
    return keys.astype(np.int32), (-(keys >> 32)).astype(np.int32).view(np.float32)


@fast_kernel
def _compare(
    columns: Ints,
    ratings: Floats,
    weights: Floats,
    offsets: Ints,
    others: Ints,
    values: Floats,
    counts: Floats,
    kind: int,
    order: float,
    shrinkage: float,
    floor: float,
    sums: Floats,
    vectors: Vectors,
    met: Ints,
) -> Longs:
    work = count = 0
    for column in columns:
        work += offsets[column + 1] - offsets[column]
    # Noting the rows as they are met costs more than a pass over all, if most will be.
    meets_most, terms = work > len(counts), len(counts)
    # A correlation is the same wherever zero lies, and sums of squares lose least around the ratings.
    origin = ratings[0] if kind == PEARSON and len(ratings) else np.float32(0)
    for place in range(len(columns)):
        a, weight = ratings[place] - origin, weights[place]
        cells = range(np.uint64(offsets[columns[place]]), np.uint64(offsets[columns[place] + 1]))
        if not meets_most:
            for cell in cells:
                met[count] = others[cell]
                count += sums[others[cell], OVERLAP] == 0
        if kind == MINKOWSKI:
            for cell in cells:
                _add_gap(sums[others[cell]], abs(a - values[cell]) * weight, order)
            continue
        # What a cell adds to the sums is a quadratic in its rating b.
        sums[terms, OVERLAP], sums[terms, WEIGHT] = 1, weight
        sums[terms, A], sums[terms, AA] = weight * a, weight * a * a
        sums[terms + 1, B], sums[terms + 1, AB], sums[terms + 2, BB] = weight, weight * a, weight
        constant, linear, square = load(vectors, terms), load(vectors, terms + 1), load(vectors, terms + 2)
        for cell in cells:
            other, b = np.uint32(others[cell]), values[cell] - origin
            store(vectors, other, load(vectors, other) + (constant + b * (linear + b * square)))
    if meets_most:
        for row in range(len(counts)):
            met[count] = row
            count += sums[row, OVERLAP] > 0

    similarities = np.empty(count, np.float32)
    for place in range(count):
        other = np.uint32(met[place])
        similarity = np.float32(_from_sums(sums, other, len(columns) + counts[other], kind, order))
        similarities[place] = shrunk(
            similarity, sums[other, OVERLAP], np.float32(shrinkage), np.float32(floor)
        )
        for each in range(8):
            sums[other, each] = 0
    # Positive floats are ordered like their bits, and equal ones then by their row.
    bits, keys, kept = similarities.view(np.int32), np.empty(count, np.int64), 0
    for place in range(count):
        keys[kept] = (-np.int64(bits[place]) << 32) + met[place]
        kept += bits[place] > 0
    return keys[:kept]


@fast_kernel
def _add_gap(sums: Floats, gap: float, order: float) -> None:
    """Keeps Σ (gap / widest gap)^order, which overflows at no order, not even infinity."""
    widest = sums[WIDEST_GAP]
    sums[OVERLAP] += 1
    if gap > widest:
        sums[GAPS] = 1 + sums[GAPS] * _power(widest / gap, order)
        sums[WIDEST_GAP] = gap
    elif gap > 0:
        sums[GAPS] += _power(gap / widest, order)


@fast_kernel
def _power(base: float, order: float) -> float:
    return base if order == 1 else base * base if order == 2 else base**order


@fast_kernel
def _from_sums(sums: Floats, other: np.uint32, both_counts: float, kind: int, order: float) -> float:
    if kind == JACCARD:
        return float(sums[other, OVERLAP] / (both_counts - sums[other, OVERLAP]))
    if kind == MINKOWSKI:
        return float(1 / (1 + sums[other, WIDEST_GAP] * sums[other, GAPS] ** (1 / order)))
    # Multiplying by the weight, where the formula divides, keeps whole ratings exact.
    weight = np.float64(sums[other, WEIGHT] if kind == PEARSON else 1)
    a, b = np.float64(sums[other, A] * (kind == PEARSON)), np.float64(sums[other, B] * (kind == PEARSON))
    aa, bb = weight * sums[other, AA], weight * sums[other, BB]
    own, theirs = aa - a * a, bb - b * b
    varied = (own > LEAST_VARIANCE * aa) & (theirs > LEAST_VARIANCE * bb)
    cosine = (weight * sums[other, AB] - a * b) / math.sqrt(max(own * theirs, 1e-300))
    return float(min(cosine, 1) * varied)
