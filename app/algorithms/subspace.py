"""The leading singular vectors of a sparse matrix, by subspace iteration."""

from typing import NamedTuple

import numpy as np

from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats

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


def _spanned(matrix: Matrix, directions: Floats) -> Subspace:
    basis = np.linalg.qr(directions)[0]
    coordinates = matrix @ basis
    squares, rotation = np.linalg.eigh(coordinates.T @ coordinates)
    rotation = np.ascontiguousarray(rotation[:, ::-1])
    return Subspace(basis @ rotation, coordinates @ rotation, np.sqrt(squares[::-1].clip(0)))
