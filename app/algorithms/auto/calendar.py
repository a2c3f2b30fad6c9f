"""The shop's own time: where its data ends, how long a period is, and the eras that its past falls into."""

from typing import NamedTuple, Self

import numpy as np

from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, fast_kernel
from app.algorithms.pauses import Pause, sampled_times
from app.algorithms.splits import time_cut
from app.algorithms.vectors import LINE
from app.records import DAY

ERAS = LINE
# The later an era, the fewer actions it has: this is the power of the shares at which they end.
NARROWING = 1.5


class Calendar(NamedTuple):
    """Ages are in periods before the clock, and whatever came after the clock has none."""

    clock: int
    period: float
    pause: Pause
    # The age at which each era but the oldest begins.
    eras: Doubles

    @classmethod
    def of(cls, data: Dataset, period_days: float) -> Self:
        times, period = sampled_times(data), period_days * DAY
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
