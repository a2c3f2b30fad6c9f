"""What a benchmark is given and what it reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Options:
    # The public data sets, one folder each, and the folder with ml-100k.tsv and ml-1m.tsv.
    data: Path
    movielens: Path
    # Words that narrow a benchmark to some of its cases.
    only: tuple[str, ...] = ()
    # Where generated shops are kept between runs, and where scratch shops are made.
    work: Path = Path("benchmark-data")
    # For a trial run: the share of its full size or duration at which a benchmark runs.
    scale: float = 1

    def wants(self, case: str) -> bool:
        return not self.only or any(word.lower() in case.lower() for word in self.only)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))


class Row(NamedTuple):
    work: str
    nextpick: str
    peer: str
    result: str
    target: str
    met: bool | None


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)
