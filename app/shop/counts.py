"""Plain counters that cost a request almost nothing, and their sum over the processes of one server."""

import multiprocessing
import secrets
import shutil
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import orjson

# The upper ends of the latency buckets, in seconds. One more bucket takes the rest.
BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
# A process that has published nothing for this long is dead, and so is a folder of them.
DEAD_PROCESS_SECONDS, DEAD_SERVER_SECONDS = 10, 3600


@dataclass
class Counts:
    # By "method route status": the requests in each bucket, and then their total seconds.
    requests: dict[str, list[float]] = field(default_factory=dict)
    # By model: lists, their items, and the items that came from a fallback.
    lists: dict[str, list[float]] = field(default_factory=dict)
    # By process: how things stand just now.
    levels: list[dict[str, float]] = field(default_factory=list)

    def add(self, other: Self) -> None:
        for mine, theirs in ((self.requests, other.requests), (self.lists, other.lists)):
            for key, numbers in theirs.items():
                mine[key] = summed([mine[key], numbers]) if key in mine else numbers
        self.levels += other.levels


def summed(series: list[list[float]]) -> list[float]:
    return [sum(column) for column in zip(*series, strict=True)]


def quantile(buckets: list[float], share: float) -> float:
    """Interpolated within its bucket, as Prometheus does."""
    rank, lower = share * sum(buckets), 0.0
    for count, upper in zip(buckets, BOUNDS, strict=False):
        if count and rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return lower


class Siblings:
    """With --workers, each process publishes its counts in a file. A dead one's stays, so that no total falls."""

    def __init__(self, data_dir: Path) -> None:
        parent = multiprocessing.parent_process()
        self._folder = parent and data_dir / "metrics" / f"{socket.gethostname()}-{parent.pid}"
        self._name = secrets.token_hex(6)
        self._lock = threading.Lock()

    def forget_dead_servers(self) -> None:
        for folder in self._folder.parent.glob("*") if self._folder else ():
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - DEAD_SERVER_SECONDS:
                    shutil.rmtree(folder)

    def publish(self, own: Counts) -> bytes:
        with self._lock:
            published = orjson.dumps(own)
            if self._folder:
                with suppress(OSError):  # A full disk is when metrics are needed most.
                    self._folder.mkdir(parents=True, exist_ok=True)
                    (draft := self._folder / f"{self._name}.draft").write_bytes(published)
                    draft.replace(draft.with_suffix(".json"))
        return published

    def total(self, own: Counts) -> Counts:
        """Publishes first, so that whichever process is asked next reports no less."""
        total = Counts(**orjson.loads(self.publish(own)))
        for path in self._folder.glob("*.json") if self._folder else ():
            if path.stem != self._name:
                with suppress(OSError, orjson.JSONDecodeError):
                    other = Counts(**orjson.loads(path.read_bytes()))
                    if path.stat().st_mtime < time.time() - DEAD_PROCESS_SECONDS:
                        other.levels = []
                    total.add(other)
        return total
