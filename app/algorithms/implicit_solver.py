"""Alternating least squares on confidence-weighted preferences.

The loss is Σ c · (p − x · y)² + penalty · (‖X‖² + ‖Y‖²) over all users and items. A stored pair has p = 1 and
c = 1 + its boost; any other has p = 0 and c = 1.

One side is held while the other moves. In coordinates where YᵀY + penalty · I is the identity, a row's system
is (I + Σ boost · y yᵀ) x = Σ c · y over its stored pairs alone. Its eigenvalues lie between 1 and the largest
c, so two conjugate-gradient steps from the last solution all but solve it. The changes of coordinates are
triangular, upper ones for the items and lower ones for the users, which halves their cost.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.algorithms.context import Context, ThreadMap
from app.algorithms.data import Matrix
from app.algorithms.kernel import Doubles, Floats, Ints, fast_kernel
from app.algorithms.triangular import multiply
from app.algorithms.vectors import Vectors, aligned_rows, as_vectors, dot, load, padded_width, prefetch, store

# Moving a row costs about as much as this many of its pairs.
ROW_COST = 16
# A residual whose square is smaller is rounding noise, and dividing by it could overflow.
SOLVED = 1e-20
# A pair's factors are fetched this many pairs early, which hides most of the wait for memory.
AHEAD = np.uint64(12)


class Block(NamedTuple):
    """Some consecutive rows: their pairs, and their factors in the side's own coordinates."""

    offsets: Ints
    columns: Ints
    boosts: Floats
    factors: Floats


@dataclass
class Side:
    """The users or the items. Their true factors are the blocks' factors times `basis`."""

    blocks: list[Block]
    basis: Doubles
    # XᵀX of the true factors.
    gramian: Doubles
    # Not the context's map, since these write into one array.
    threads: ThreadMap

    def transformed(self, transform: Doubles, out: Floats) -> Floats:
        """The true factors times `transform`, padded, in the first rows of `out`."""
        combined = _padded(self.basis @ transform)
        *parts, _ = np.split(out, ends := np.cumsum([len(block.factors) for block in self.blocks]))
        self.threads(lambda at: multiply(self.blocks[at].factors, combined, parts[at]), range(len(parts)))
        return out[: max(ends, default=0)]

    def factors(self, rotation: Doubles) -> Floats:
        count = sum(len(block.factors) for block in self.blocks)
        padded = self.transformed(rotation, np.empty((count, padded_width(len(rotation))), np.float32))
        return np.ascontiguousarray(padded[:, : len(rotation)])

    def axes(self) -> tuple[Doubles, Doubles]:
        """The Gramian's eigenvalues and eigenvectors."""
        spread, rotation = np.linalg.eigh(self.gramian)
        return np.maximum(spread, 0), rotation


class Solver:
    def __init__(self, boosts: Matrix, factors: int, penalty: float, seed: int, context: Context) -> None:
        self._penalty, self._context = penalty, context
        width, identity = padded_width(factors), np.eye(factors)
        by_item = boosts.T.tocsr()
        start = np.random.default_rng(seed).random((by_item.shape[0], width), np.float32)
        start -= 0.5
        start[np.diff(by_item.indptr) == 0] = 0
        scale = np.sqrt(12 * max(penalty, 1) / max(len(start), 1))
        gramian = (start.T @ start)[:factors, :factors].astype(np.float64) * scale**2
        threads = ThreadMap(context.map.width)
        self.items = Side(self._split(by_item, start), identity * scale, gramian, threads)
        unmoved = np.zeros((boosts.shape[0], width), np.float32)
        self.users = Side(self._split(boosts, unmoved), identity, 0 * identity, threads)
        self._held = aligned_rows(max(boosts.shape), width)

    def iterate(self, step: float) -> float:
        """Moves the users and then the items by `step` of the way to their best, and returns the loss."""
        self._move(self.users, self.items, step)
        return self._move(self.items, self.users, step)

    def _move(self, moving: Side, held: Side, step: float) -> float:
        count = len(held.gramian)
        root, inverse = _roots(held.gramian, self._penalty, upper=held is self.items)
        whitened, change = held.transformed(inverse, self._held), _padded(moving.basis @ root.T)
        results = self._context.map(_move_block, moving.blocks, change, whitened, step)
        moving.blocks = [
            block._replace(factors=factors)
            for block, (factors, _, _) in zip(moving.blocks, results, strict=True)
        ]
        moving.basis = inverse.T
        gramian = sum((part for _, part, _ in results), np.zeros(change.shape))[:count, :count]
        moving.gramian = moving.basis.T @ gramian @ moving.basis
        return float(sum(loss for _, _, loss in results) + self._penalty * held.gramian.trace())

    def _split(self, matrix: Matrix, factors: Floats) -> list[Block]:
        offsets, columns = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32, copy=False)
        blocks = []
        for start, end in self._context.blocks(offsets + ROW_COST * np.arange(len(offsets)), per_worker=2):
            cells = slice(offsets[start], offsets[end])
            own_offsets = offsets[start : end + 1] - offsets[start]
            blocks.append(Block(own_offsets, columns[cells], matrix.data[cells], factors[start:end]))
        return blocks


def _roots(gramian: Doubles, penalty: float, *, upper: bool) -> tuple[Doubles, Doubles]:
    """The triangular R with RᵀR = gramian + penalty · I, and its inverse."""
    spread, rotation = np.linalg.eigh(gramian)
    # Through the eigenvalues, which rounding may have taken below zero.
    root = (rotation * np.sqrt(np.maximum(spread, 0) + penalty)).T
    order = slice(None, None, 1 if upper else -1)
    root = np.asarray(np.linalg.qr(root[:, order], mode="r"))
    return root[order, order], np.triu(np.linalg.inv(root))[order, order]


def _padded(matrix: Doubles) -> Floats:
    padded = aligned_rows(*[padded_width(len(matrix))] * 2)
    padded.fill(0)
    padded[: len(matrix), : len(matrix)] = matrix
    return padded


def _move_block(block: Block, change: Floats, held: Floats, step: float) -> tuple[Floats, Floats, float]:
    multiply(block.factors, change, factors := aligned_rows(*block.factors.shape))
    loss = _move_rows(block.offsets, block.columns, block.boosts, as_vectors(factors), as_vectors(held), step)
    return factors, factors.T @ factors, loss


@fast_kernel
def _move_rows(
    offsets: Ints, columns: Ints, boosts: Floats, rows: Vectors, held: Vectors, step: float
) -> float:
    """Two conjugate-gradient steps for each row. Each says how far the loss fell, so the loss is free."""
    one, total, last = np.float32(1), 0.0, np.uint64(len(columns) - 1)
    for row in range(len(rows)):
        # Unsigned, or each look-up would check for a negative index.
        cells = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        x = load(rows, row)
        residual, loss = -one * x, dot(x, x)
        for cell in cells:
            prefetch(held, columns[min(cell + AHEAD, last)])
            y, boost = load(held, columns[cell]), boosts[cell]
            error = one - dot(x, y)
            residual += (one + boost * error) * y
            loss += error * (boost * error + one + one) - one
        total += loss
        size = dot(residual, residual)
        if size < SOLVED:
            continue
        pull = residual
        for cell in cells:
            y = load(held, columns[cell])
            pull += boosts[cell] * dot(residual, y) * y
        length = size / dot(residual, pull)
        move, gain = length * residual, length * size
        remainder = residual + -length * pull
        remaining = dot(remainder, remainder)
        if remaining >= SOLVED:
            direction = remainder + remaining / size * residual
            curvature = dot(direction, direction)
            for cell in cells:
                along = dot(direction, load(held, columns[cell]))
                curvature += boosts[cell] * along * along
            move += remaining / curvature * direction
            gain += remaining / curvature * remaining
        store(rows, row, x + step * move)
        total -= gain * step * (2 - step)
    return total
