"""Which rows to hold out. Rows are events or actions, sorted by user and then by time."""

import numpy as np
from numpy.typing import NDArray

from app.algorithms.kernel import Ints, Mask
from app.records import GUEST, UNKNOWN_TIME

Rows = NDArray[np.void]


def time_cut(rows: Rows, share: float = 0.1) -> int | None:
    """The time from which on the newest `share` of the dated rows lie, or None if no row is earlier."""
    times = rows["time"][rows["time"] != UNKNOWN_TIME]
    if not len(times):
        return None
    position = min(int(len(times) * (1 - share)), len(times) - 1)
    times.partition(position)
    return int(times[position]) if times[position] > times.min() else None


def time_split(rows: Rows, share: float = 0.1) -> Mask:
    """Everything from the cut on, guests included. Undated rows are never held out."""
    cut = time_cut(rows, share)
    held: Mask = np.zeros(len(rows), np.bool_) if cut is None else rows["time"] >= cut
    return held


def leave_last_out(rows: Rows, count: int = 1, share: float = 0.0) -> Mask:
    """Each customer's last `count` rows, or last `share` if that is more, but never their first."""
    before, after = places(rows)
    held: Mask = after < np.maximum(count, np.rint((before + after + 1) * share))
    held &= (before > 0) & (rows["user"] != GUEST)
    return held


def k_fold(rows: Rows, folds: int = 5, seed: int = 0) -> list[Mask]:
    """Random parts of equal size, which hold out each row once."""
    fold_of = np.random.default_rng(seed).permutation(len(rows)) % folds
    return [fold_of == fold for fold in range(folds)]


def places(rows: Rows) -> tuple[Ints, Ints]:
    """How many rows of the same user come before each row, and how many after it."""
    return places_among(rows["user"])


def places_among(users: Ints) -> tuple[Ints, Ints]:
    starts = np.flatnonzero(np.diff(users, prepend=np.int32(GUEST - 1))).astype(np.int32)
    sizes = np.diff(starts, append=np.int32(len(users)))
    before = np.arange(len(users), dtype=np.int32) - np.repeat(starts, sizes)
    return before, np.repeat(sizes - 1, sizes) - before
