"""A silence in a shop's data that is no sign of its past having gone stale."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.algorithms.data import Dataset
from app.algorithms.kernel import Longs
from app.records import DAY, UNKNOWN_TIME

SHORTEST_PAUSE = 7 * DAY
SAMPLED_ACTIONS = 1_000_000


class Pause(NamedTuple):
    """Times from `resumed` on count as `length` earlier."""

    resumed: int = 0
    length: int = 0


def without_pause(data: Dataset) -> tuple[Dataset, Pause]:
    """Closes a long silence after most of the data, such as that between an old export and going live.

    Otherwise the first few live events would make all the rest look stale.
    """
    times = sampled_times(data)
    half = len(times) // 2
    if half < 2 or not _skips_days(times):
        return data, Pause()
    times.sort()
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


def _skips_days(times: Longs) -> bool:
    """A quick test that spares most shops a sort."""
    days = np.flatnonzero(np.bincount((times - times.min()) // DAY))
    return bool(np.diff(days).max(initial=0) >= SHORTEST_PAUSE // DAY)


def sampled_times(data: Dataset) -> Longs:
    """Enough of the known times to tell how they are spread."""
    times = data.actions["time"][:: len(data.actions) // SAMPLED_ACTIONS + 1]
    dated: Longs = times[times != UNKNOWN_TIME]
    return dated
