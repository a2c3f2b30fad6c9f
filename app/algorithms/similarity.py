"""How alike two rows are, be they customers or items.

Ratings are compared over the columns that both rows have (see `rating_similarity`), since a missing rating
says nothing. Interests are compared over all columns, since not buying says something; each is stored as
√weight, with the weight capped at 1, so that a dot product is the size of an overlap.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints, fast_kernel

Similarity = Literal["auto", "pearson", "cosine", "jaccard", "minkowski"]
ItemSimilarity = Literal[Similarity, "adjusted_cosine"]

COSINE, PEARSON, ADJUSTED_COSINE, JACCARD, MINKOWSKI = range(5)
KINDS = {
    "cosine": COSINE,
    "pearson": PEARSON,
    "adjusted_cosine": ADJUSTED_COSINE,
    "jaccard": JACCARD,
    "minkowski": MINKOWSKI,
}
# Anything smaller is rounding noise.
NEGLIGIBLE = 1e-6
RARITY_POWER = 0.6


class Measure(NamedTuple):
    kind: int
    order: float
    shrinkage: float
    # Lower similarities count as 0.
    floor: float


class Rows(NamedTuple):
    """A sparse matrix as kernels take it. A row's columns are distinct, and in any order."""

    offsets: Ints
    columns: Ints
    values: Floats


def rows_of(matrix: Matrix) -> Rows:
    return Rows(
        matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False), matrix.data
    )


def interest_values(weights: Floats) -> Floats:
    values = np.clip(weights, NEGLIGIBLE, 1)
    return np.sqrt(values, out=values)


def rarity(counts: Ints) -> Floats:
    """A weight for each column, by how few rows have it, and 1 on average over the cells."""
    weights = np.maximum(counts, 1) ** -RARITY_POWER
    scaled: Floats = (weights * (counts.sum() / max(float(weights @ counts), NEGLIGIBLE))).astype(np.float32)
    return scaled


def variances(offsets: Ints, values: Floats) -> Floats:
    """Each row's variance, as a weight: agreeing on what divides opinion says more."""
    return row_means(offsets, np.square(centred(offsets, values)))


def centred(offsets: Ints, values: Floats) -> Floats:
    return values - row_means(offsets, values).repeat(np.diff(offsets))


@fast_kernel
def row_sums(offsets: Ints, values: Floats) -> Floats:
    sums = np.empty(len(offsets) - 1, np.float32)
    for row in range(len(sums)):
        total = 0.0
        for cell in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += values[cell]
        sums[row] = total
    return sums


def row_means(offsets: Ints, values: Floats) -> Floats:
    return np.divide(row_sums(offsets, values), np.maximum(np.diff(offsets), 1), dtype=np.float32)


def interest_profiles(rows: Rows, kind: int, column_count: int) -> tuple[Floats, Floats]:
    """Each row's squared length once it is centred, and the term by which centring changes a dot product."""
    sizes = row_sums(rows.offsets, rows.values * rows.values)
    centres, noise = np.zeros_like(sizes), 4 * NEGLIGIBLE * sizes
    if kind == PEARSON:
        centres = row_sums(rows.offsets, rows.values) / np.float32(math.sqrt(max(column_count, 1)))
        sizes -= centres * centres
    elif kind == ADJUSTED_COSINE:
        means = (np.bincount(rows.columns, rows.values) / max(len(sizes), 1)).astype(np.float32)
        centres = row_sums(rows.offsets, rows.values * means[rows.columns]) - means @ means / 2
        sizes -= 2 * centres
    # A row with no variance is like no other.
    sizes[sizes <= noise] = np.inf
    return sizes, centres


@fast_kernel
def compare_interests(
    dots: Floats, size: float, centre: float, sizes: Floats, centres: Floats, measure: Measure
) -> None:
    """Turns one row's dot products with others into similarities, given the profiles of both sides."""
    kind, shrinkage, floor = measure.kind, np.float32(measure.shrinkage), np.float32(measure.floor)
    own_size, own_centre, zero = np.float32(size), np.float32(centre), np.float32(0)
    if kind == MINKOWSKI:
        for other in range(len(dots)):
            apart = own_size + sizes[other] - 2 * dots[other]
            distance = apart ** (1 / measure.order) if apart > NEGLIGIBLE * own_size else 0.0
            dots[other] = shrunk(np.float32(1 / (1 + distance)), dots[other], shrinkage, floor)
        return
    for other in range(len(dots)):
        dot = dots[other]
        shift = own_centre * centres[other] if kind == PEARSON else own_centre + centres[other]
        whole = own_size + sizes[other] - dot if kind == JACCARD else np.sqrt(own_size * sizes[other])
        dots[other] = shrunk((dot - shift) / whole, dot, shrinkage, floor) if dot > zero else zero


@fast_kernel
def shrunk(
    similarity: np.float32, overlap: np.float32, shrinkage: np.float32, floor: np.float32
) -> np.float32:
    """similarity · overlap / (overlap + shrinkage), since two shared columns are weak evidence."""
    result = similarity * overlap / (overlap + shrinkage)
    return result if overlap > 0 and result >= floor else np.float32(0)
