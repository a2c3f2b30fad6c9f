"""How many rows an import commits at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from app.state.replica import Draft, Replica

HOLD_SECONDS = 0.025
# A shop that wrote within this time is expected to write again.
LIVE_SECONDS = 30
SMALLEST_SHARE = 32


@dataclass
class Pace:
    """Large commits are quickest, but a live write waits for the one under way.

    How long that is depends on the disk, the indexes and the machine's load, so it is measured.
    """

    replica: Replica
    most: int
    clock: Callable[[], float] = time.monotonic
    rows: int = field(init=False)
    _revision: int | None = None
    _live_until: float = float("-inf")

    def __post_init__(self) -> None:
        self.rows = self.most // 4

    @contextmanager
    def commit(self, rows: int) -> Iterator[Draft]:
        with self.replica.write() as draft:
            started = self.clock()
            if self._revision not in (None, draft.change.revision - 1):
                self._live_until = started + LIVE_SECONDS
            self._revision = draft.change.revision
            yield draft
        held = max(self.clock() - started, 1e-6)
        fitting = int(rows * HOLD_SECONDS / held) if started < self._live_until else self.most
        self.rows = max(min(fitting, 2 * self.rows, self.most), self.most // SMALLEST_SHARE)
