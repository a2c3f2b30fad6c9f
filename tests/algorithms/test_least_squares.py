import numpy as np
import pytest

from app.algorithms.context import Context, ThreadMap
from app.algorithms.least_squares import CHUNK, ONCE_EACH, Rows, solve, solve_in_parallel


def problem(counts, width):
    random = np.random.default_rng(width)

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    root, starts = normal(width, width), np.cumsum([0, *counts], dtype=np.int32)
    columns = random.integers(0, 50, starts[-1], dtype=np.int32)
    by_row = (normal(len(counts), width) for _ in range(3))
    rows = Rows(starts, columns, normal(starts[-1]), 1 + normal(len(counts)) ** 2, *by_row)
    return rows, normal(50, width), 0.5 + normal(50) ** 2, root @ root.T + np.eye(width, dtype=np.float32)


@pytest.mark.parametrize("width", [2, 7, 32])
@pytest.mark.parametrize(("damping", "weighted"), [(0, False), (0.4, True)])
def test_rows_agree_with_the_normal_equations(width, damping, weighted):
    rows, others, weights, precision = problem([0, 1, 5, CHUNK, 2 * CHUNK + 3], width)
    vectors, errors = solve(rows, others, weights if weighted else ONCE_EACH, precision[None], damping)
    for row in range(5):
        cells = slice(*rows.starts[row : row + 2])
        design = others[rows.columns[cells]].astype(float)
        targets, design[:, -1] = rows.values[cells] - design[:, -1], 1
        counts = weights[rows.columns[cells]] if weighted else np.ones(len(targets))
        system = (design.T * counts) @ design + rows.firmness[row] * precision
        expected = np.linalg.solve(system, design.T @ (counts * targets) + rows.pulls[row])
        expected += np.linalg.solve(np.linalg.cholesky(system).T, rows.noise[row])
        expected = damping * rows.previous[row] + (1 - damping) * expected
        assert vectors[row] == pytest.approx(expected, abs=1e-3)
        assert errors[row] == pytest.approx(counts @ (targets - design @ expected) ** 2, rel=1e-3, abs=1e-3)


def test_cutting_the_rows_into_blocks_changes_nothing():
    rows, others, weights, precision = problem([300, 0, 20] * 100, 32)
    whole = solve(rows, others, weights, precision[None], 0.2)
    parts = solve_in_parallel(rows, others, weights, precision, 0.2, Context(map=ThreadMap(3)))
    assert np.array_equal(whole.vectors, parts.vectors)
    assert np.array_equal(whole.errors, parts.errors)
