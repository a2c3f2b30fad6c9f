"""Many rows times one small triangular matrix. BLAS's routine for that gains little at this width."""

import numpy as np

from app.algorithms.kernel import Floats, fast_kernel
from app.algorithms.vectors import LANES, LINE, load, store


@fast_kernel
def multiply(rows: Floats, square: Floats, out: Floats) -> None:
    """out = rows · square, for a width that is a multiple of LINE. Zeros above or below a band are skipped."""
    bands, last = len(square) // LINE, len(rows) - 1
    lanes, results = square.reshape(square.size).view(LANES), out.reshape(out.size).view(LANES)
    spans = np.zeros((bands, 2), np.uint64)
    for band in range(bands):
        used = np.flatnonzero(np.abs(square[:, band * LINE : (band + 1) * LINE]).sum(axis=1))
        if len(used):
            spans[band, 0], spans[band, 1] = used[0], used[-1] + 1
    zeros = np.float32(0) * load(lanes, 0)
    # Four rows at a time, since one row's sum would wait for itself at every step.
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for band in range(bands):
            first = second = third = fourth = zeros
            for column in range(spans[band, 0], spans[band, 1]):
                weights = load(lanes, np.int64(column) * bands + band)
                first += rows[a, column] * weights
                second += rows[b, column] * weights
                third += rows[c, column] * weights
                fourth += rows[d, column] * weights
            store(results, a * bands + band, first)
            store(results, b * bands + band, second)
            store(results, c * bands + band, third)
            store(results, d * bands + band, fourth)
