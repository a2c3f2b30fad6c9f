"""What a serving process counts, for Prometheus and for the console."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from app.jobs.ticker import ticking
from app.serving.registry import Registry
from app.shop.commits import SharedCommits
from app.shop.counts import BOUNDS, Counts, Siblings, quantile, summed
from app.shop.request_log import RequestLog
from app.state.replica import Replica


class RouteLatency(NamedTuple):
    method: str
    route: str
    requests: int
    errors: int
    p50_ms: float
    p99_ms: float


class Metrics:
    def __init__(self, replica: Replica, registry: Registry, commits: SharedCommits) -> None:
        self._replica, self._registry, self._commits = replica, registry, commits
        self._siblings = Siblings(replica.settings.data_dir)
        self._lists: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
        # By method, route and status, as in `Counts.requests`.
        self.requests: defaultdict[tuple[str, str, int], list[float]] = defaultdict(
            lambda: [0] * (len(BOUNDS) + 2)
        )
        self.open_requests = 0
        self.request_log = RequestLog()

    def count_list(self, model: str, listed: int, fallbacks: int) -> None:
        counts = self._lists[model]
        counts[0] += 1
        counts[1] += listed
        counts[2] += fallbacks

    @contextmanager
    def serving(self) -> Iterator[None]:
        self._siblings.forget_dead_servers()
        try:
            with ticking(self._flush, 1, "metrics"):
                yield
        finally:
            self._flush()

    def total(self) -> Counts:
        """Since the server started, over all its processes."""
        return self._siblings.total(self._own())

    def latency(self) -> list[RouteLatency]:
        """The busiest route first."""
        found = []
        for (method, route), by_status in by_route(self.total()).items():
            buckets = summed(list(by_status.values()))[:-1]
            errors = sum(sum(series[:-1]) for status, series in by_status.items() if status.startswith("5"))
            p50, p99 = (1000 * quantile(buckets, share) for share in (0.5, 0.99))
            found.append(RouteLatency(method, route, int(sum(buckets)), int(errors), p50, p99))
        return sorted(found, key=lambda latency: -latency.requests)

    def fallback_share(self) -> float | None:
        """Of all the items listed; None before the first."""
        _, listed, fallbacks = summed([[0, 0, 0], *self.total().lists.values()])
        return fallbacks / listed if listed else None

    def _flush(self) -> None:
        self._siblings.publish(self._own())
        self.request_log.flush()

    def _own(self) -> Counts:
        levels = {
            "open_requests": self.open_requests,
            "waiting_rows": self._commits.waiting_rows,
            "lag_seconds": time.monotonic() - self._replica.current_at,
            "revision": self._replica.state.revision,
            "model_faults": len(self._registry.faults),
        }
        requests = {" ".join(map(str, key)): series for key, series in self.requests.copy().items()}
        return Counts(requests, self._lists.copy(), [levels])


def by_route(counts: Counts) -> dict[tuple[str, str], dict[str, list[float]]]:
    """Each method and route with its series by status."""
    routes: defaultdict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
    for key, series in sorted(counts.requests.items()):
        method, route, status = key.split(" ")
        routes[method, route][status] = series
    return routes
