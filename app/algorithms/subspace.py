"""The leading singular vectors of a sparse matrix, by subspace iteration."""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from app.algorithms.context import Context
from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints, fast_kernel
from app.algorithms.vectors import Vectors, as_vectors, load, prefetch, store

# A singular value below this share of the largest is rounding error.
NEGLIGIBLE = 1e-3


class Subspace(NamedTuple):
    """Orthonormal `axes` (columns × rank), the rows' `coordinates` on them, and the singular values."""

    axes: Floats
    coordinates: Floats
    strengths: Floats

    def inverse_strengths(self) -> Floats:
        real = self.strengths > NEGLIGIBLE * self.strengths.max(initial=0)
        inverses: Floats = np.divide(1, self.strengths, out=np.zeros_like(self.strengths), where=real)
        return inverses


def random_subspace(matrix: Matrix, rank: int, random: np.random.Generator) -> Subspace:
    return _spanned(matrix, random.standard_normal((matrix.shape[1], min(rank, *matrix.shape)), np.float32))


def improved(matrix: Matrix, subspace: Subspace, damping: float = 0.0) -> Subspace:
    """Moves each axis v towards MᵀM v / σ², where a singular vector already is."""
    targets = (matrix.T @ subspace.coordinates) * subspace.inverse_strengths() ** 2
    return _spanned(matrix, targets + np.float32(damping) * (subspace.axes - targets))


def leading_axes(matrix: Matrix, rank: int, passes: int, context: Context) -> Floats:
    """columns × rank: the axes times their singular values, roughly. It never holds all rows' coordinates."""
    blocks = [matrix[start:end] for start, end in context.blocks(matrix.indptr, per_worker=1)]
    axes = np.random.default_rng(0).standard_normal((matrix.shape[1], rank), np.float32)
    for done in range(passes + 1):
        context.progress(done / (passes + 1))
        axes = reduce(iadd, context.map(_there_and_back, blocks, axes))
        # These are the singular values to the fourth power once the axes have settled.
        powers, rotation = np.linalg.eigh((axes.T @ axes).astype(np.float64))
        powers = np.maximum(powers, NEGLIGIBLE**2 * powers.max())
        axes = axes @ (rotation * powers ** (-0.5 if done < passes else -0.25)).astype(np.float32)
    return axes


def _there_and_back(rows: Matrix, axes: Floats) -> Floats:
    total = np.zeros(axes.shape, np.float32)
    _add_round_trips(rows.indptr, rows.indices, rows.data, as_vectors(axes), as_vectors(total))
    return total


@fast_kernel
def _add_round_trips(offsets: Ints, columns: Ints, cells: Floats, axes: Vectors, total: Vectors) -> None:
    for row in range(len(offsets) - 1):
        coordinates = np.float32(0) * load(axes, 0)
        for cell in range(offsets[row], offsets[row + 1]):
            prefetch(total, columns[cell])
            coordinates += cells[cell] * load(axes, columns[cell])
        for cell in range(offsets[row], offsets[row + 1]):
            store(total, columns[cell], load(total, columns[cell]) + cells[cell] * coordinates)


def _spanned(matrix: Matrix, directions: Floats) -> Subspace:
    basis = np.linalg.qr(directions)[0]
    coordinates = matrix @ basis
    squares, rotation = np.linalg.eigh(coordinates.T @ coordinates)
    rotation = np.ascontiguousarray(rotation[:, ::-1])
    return Subspace(basis @ rotation, coordinates @ rotation, np.sqrt(squares[::-1].clip(0)))
