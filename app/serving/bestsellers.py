"""Popularity that needs no training: the snapshot's counts plus the events after it."""

import threading
import time
from typing import NamedTuple

import numpy as np

from app.algorithms.popular import Popular, PopularParams
from app.records import GUEST
from app.serving.effort import LONGEST_ON_LOOP, TooSlowError
from app.state.live import LiveState

# Rough microseconds per event counted, and per item of the catalogue.
EVENT_EFFORT, ITEM_EFFORT = 0.1, 0.02
# A count too slow for the event loop is reused for this many times what it took, even as events arrive,
# and by other requests while one of them counts again.
REUSE_FACTOR = 10


class _Count(NamedTuple):
    popular: Popular
    version: tuple[int, int, str | None]
    was_slow: bool
    reusable_until: float


class Bestsellers:
    def __init__(self) -> None:
        self._count: _Count | None = None
        self._lock = threading.Lock()

    def of(self, state: LiveState, *, patient: bool = True) -> Popular:
        if popular := self._reusable(state):
            return popular
        base, tail = state.base_popularity, state.index.tail_size
        # A snapshot's clock and half-life suit the later events only while those are few beside it.
        if len(state.index.base.events) < max(tail, LONGEST_ON_LOOP / EVENT_EFFORT):
            base = None
        effort = (tail if base else state.tally.total) * EVENT_EFFORT + state.item_count * ITEM_EFFORT
        is_slow = effort > LONGEST_ON_LOOP
        if (last := self._count) and last.was_slow and self._lock.locked():
            return last.popular
        if not self._lock.acquire(blocking=patient):
            raise TooSlowError
        try:
            if popular := self._reusable(state):
                return popular
            if is_slow and not patient:
                raise TooSlowError
            version, started = _version(state), time.thread_time()
            popular = _extended(base, state) if base else Popular.fit(state.dataset(), PopularParams())
            reuse = REUSE_FACTOR * (time.thread_time() - started) if is_slow else 0
            self._count = _Count(popular, version, is_slow, time.monotonic() + reuse)
            return popular
        finally:
            self._lock.release()

    def _reusable(self, state: LiveState) -> Popular | None:
        count = self._count
        is_good = count and (count.version == _version(state) or time.monotonic() < count.reusable_until)
        return count.popular if count and is_good else None


def _version(state: LiveState) -> tuple[int, int, str | None]:
    return id(state), state.data_revision, state.snapshot


def _extended(base: Popular, state: LiveState) -> Popular:
    events = state.index.recent
    owners = np.where(events["user"] == GUEST, events["basket"], events["user"])
    actions = state.interpret(events[np.argsort(owners, kind="stable")])
    return base.extended(actions, state.item_count)
