"""Running totals of the stored events, so that statistics never scan them."""

from dataclasses import dataclass, field

import numpy as np

from app.algorithms.kernel import Doubles, Longs, atomic_kernel
from app.records import DAY, FIRST_CUSTOM_KIND, GUEST, UNKNOWN_TIME, Events, Kind
from app.state.config import MOST_EVENT_TYPES

RATING = int(Kind.RATING)
# Days are counted from 1970 to 2149; earlier events count on the first.
DAYS = 1 << 16


@dataclass
class Tally:
    by_kind: Longs = field(default_factory=lambda: np.zeros(FIRST_CUSTOM_KIND + MOST_EVENT_TYPES, np.int64))
    by_day: Longs = field(default_factory=lambda: np.zeros(DAYS, np.int64))
    # The guests' events, and the undated ones.
    unnamed: Longs = field(default_factory=lambda: np.zeros(2, np.int64))
    # The lowest and highest rating. A deletion narrows them at the next snapshot.
    rating_range: Doubles = field(default_factory=lambda: np.array([np.inf, -np.inf]))

    @property
    def total(self) -> int:
        return int(self.by_kind.sum())

    def count(self, events: Events, sign: int = 1) -> bool:
        """Returns whether the range of ratings grew."""
        return _count(events, sign, self.by_kind, self.by_day, self.unnamed, self.rating_range)


@atomic_kernel
def _count(
    events: Events, sign: int, by_kind: Longs, by_day: Longs, unnamed: Longs, ratings: Doubles
) -> bool:
    grew = False
    for event in events:
        by_kind[event["kind"]] += sign
        unnamed[0] += sign * (event["user"] == GUEST)
        if event["time"] == UNKNOWN_TIME:
            unnamed[1] += sign
        else:
            by_day[min(max(event["time"] // DAY, 0), DAYS - 1)] += sign
        if event["kind"] == RATING and not ratings[0] <= event["value"] <= ratings[1]:
            ratings[0], ratings[1] = min(ratings[0], event["value"]), max(ratings[1], event["value"])
            grew = True
    return grew
