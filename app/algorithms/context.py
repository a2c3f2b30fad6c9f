"""What a fit may use: a parallel map, a place to report progress, and a budget."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from app.errors import TrainingError

GIGABYTE = 1 << 30


class ParallelMap(Protocol):
    """`[function(part, *shared) for part in parts]`, on threads or on other machines.

    So `function` is defined at module level, changes none of its arguments and returns its result.
    """

    width: int

    def __call__[Result](
        self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any
    ) -> list[Result]: ...


class ThreadMap:
    def __init__(self, width: int | None = None) -> None:
        self.width = width or os.process_cpu_count() or 1
        self._pool = ThreadPoolExecutor(self.width, thread_name_prefix="kernel")

    def __call__[Result](
        self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any
    ) -> list[Result]:
        return list(self._pool.map(lambda part: function(part, *shared), parts))


class Recipe(NamedTuple):
    algorithm: str
    params: dict[str, Any]


def _ignore_progress(_fraction: float) -> None:
    return


@dataclass(frozen=True)
class Context:
    # Not re-entrant: a mapped function that fits a model gives it a context of its own.
    map: ParallelMap = field(default_factory=ThreadMap)
    # Takes the share done, and raises JobCancelledError once the job is cancelled: call it often.
    progress: Callable[[float], None] = _ignore_progress
    memory_bytes: int = 4 * GIGABYTE
    # How the shop's models were last trained, for algorithms that combine models by name.
    recipes: Mapping[str, Recipe] = field(default_factory=dict)

    def stage(self, start: float, end: float) -> Self:
        """The context for a part of the work, whose progress runs from `start` to `end` of the whole."""
        return replace(self, progress=lambda fraction: self.progress(start + (end - start) * fraction))

    def blocks(self, offsets: NDArray[np.integer], per_worker: int = 4) -> list[tuple[int, int]]:
        """Row ranges with about equal work, given the running total of work before each row."""
        cuts = np.searchsorted(offsets, np.linspace(0, offsets[-1], self.map.width * per_worker + 1)[1:-1])
        return list(pairwise(sorted({0, *cuts.tolist(), len(offsets) - 1})))

    def require_memory(self, needed_bytes: float, cure: str) -> None:
        if needed_bytes > self.memory_bytes:
            raise TrainingError(
                f"This needs about {needed_bytes / GIGABYTE:.1f} GB and the budget is "
                f"{self.memory_bytes / GIGABYTE:.1f} GB. {cure}, or raise NEXTPICK_TRAINING_MEMORY_GB."
            )
