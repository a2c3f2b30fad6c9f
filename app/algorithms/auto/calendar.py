"""The shop's own time: where its data ends, how long a period is, and the eras that its past falls into."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Longs, fast_kernel
from app.algorithms.splits import time_cut
from app.algorithms.vectors import LINE
from app.records import DAY, UNKNOWN_TIME

ERAS = LINE
# The later an era, the fewer actions it has: this is the power of the shares at which they end.
NARROWING = 1.5
SHORTEST_PAUSE = 7 * DAY
# Enough to place the eras and to find a pause.
SAMPLED_ACTIONS = 1_000_000


class Pause(NamedTuple):
    """Times from `resumed` on count as `length` earlier."""

    resumed: int = 0
    length: int = 0


class Calendar(NamedTuple):
    """Ages are in periods before the clock, and whatever came after the clock has none."""

    clock: int
    period: float
    pause: Pause
    # The age at which each era but the oldest begins.
    eras: Doubles

    @classmethod
    def of(cls, data: Dataset, period_days: float) -> Self:
        times, period = _dated(data), period_days * DAY
        ages = np.maximum(data.clock.end - times, 0) / period if len(times) else np.zeros(1)
        eras = np.quantile(ages, (np.arange(1, ERAS) / ERAS) ** NARROWING)
        return cls(data.clock.end, period, Pause(), eras)


@fast_kernel
def age_of(time: int, calendar: Calendar) -> float:
    """Negative after the clock."""
    resumed, length = calendar.pause
    return (calendar.clock - time + length * (time >= resumed)) / calendar.period


@fast_kernel
def era_of(age: float, calendar: Calendar) -> int:
    """The latest is 0."""
    era = 0
    for start in calendar.eras:
        era += age > start
    return era


def period_days(data: Dataset) -> float:
    """The days in which a tenth of the events has lately arrived."""
    cut = time_cut(data.actions, 0.2)
    return 1.0 if cut is None else max((data.clock.end - cut) / 2, data.clock.span / 200, DAY / 24) / DAY


def without_pause(data: Dataset) -> tuple[Dataset, Pause]:
    """Closes a long silence after most of the data, such as that between an old export and going live.

    Otherwise the first few live events would make all the rest look stale.
    """
    times = np.sort(_dated(data))
    half = len(times) // 2
    if half < 2:
        return data, Pause()
    last = half + int(np.argmax(np.diff(times[half:])))
    span, silence = 2 * int(times[last] - times[last // 2]), int(times[last + 1] - times[last])
    if span < DAY or silence < max(span // 10, SHORTEST_PAUSE):
        return data, Pause()
    actions = data.actions.copy()
    later = actions["time"] > times[last] + silence // 2
    ended, resumed = int(actions["time"][~later].max()), int(actions["time"][later].min())
    pause = Pause(resumed, max(resumed - ended - span // 500, 0))
    actions["time"][later] -= pause.length
    return replace(data, actions=actions), pause


def _dated(data: Dataset) -> Longs:
    times = data.actions["time"][:: len(data.actions) // SAMPLED_ACTIONS + 1]
    dated: Longs = times[times != UNKNOWN_TIME]
    return dated
