"""The metrics in Prometheus' text format. Every label is a route, a status, a model or a kind of job."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from app.errors import UnavailableError
from app.jobs.execution import KINDS
from app.records import SECOND, now
from app.shop.counts import BOUNDS, Counts, summed
from app.shop.metrics import by_route
from app.shop.shop import Shop
from app.state import erasures
from app.storage import changes, jobs, models

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(shop: Shop) -> bytes:
    counts = shop.metrics.total()
    families = [*_requests(counts), *_lists(shop, counts), *_levels(counts)]
    try:
        families += [*_stored(shop, counts), _gauge("database_up", "Whether the database answers.", 1)]
    except UnavailableError:
        families.append(_gauge("database_up", "Whether the database answers.", 0))
    # With several processes, one's own figures would jump about from scrape to scrape.
    if len(counts.levels) == 1:
        families += ProcessCollector(registry=None).collect()
    return generate_latest(_Collected(families))


def _requests(counts: Counts) -> Iterator[Metric]:
    labels = ["method", "route"]
    answered = CounterMetricFamily("nextpick_requests", "Requests answered.", labels=[*labels, "status"])
    latency = HistogramMetricFamily("nextpick_request_duration_seconds", "Time to answer.", labels=labels)
    for route, by_status in by_route(counts).items():
        for status, series in by_status.items():
            answered.add_metric([*route, status], sum(series[:-1]))
        *buckets, seconds = summed(list(by_status.values()))
        latency.add_metric(
            route, list(zip([*map(str, BOUNDS), "+Inf"], accumulate(buckets), strict=True)), seconds
        )
    yield from (answered, latency)


def _lists(shop: Shop, counts: Counts) -> Iterator[Metric]:
    meanings = {
        "lists": "Item lists answered.",
        "listed_items": "Items in those lists.",
        "fallback_items": "Listed items that came from a fallback, not from the model.",
    }
    for place, (name, meaning) in enumerate(meanings.items()):
        family = CounterMetricFamily(f"nextpick_{name}", meaning, labels=["model"])
        for model in shop.registry.serving:
            family.add_metric([model], counts.lists.get(model, [0, 0, 0])[place])
        yield family


def _levels(counts: Counts) -> Iterator[Metric]:
    def each(name: str) -> list[float]:
        return [levels[name] for levels in counts.levels]

    yield _gauge("serving_processes", "Processes that answer requests.", len(counts.levels))
    yield _gauge("open_requests", "Requests under way.", sum(each("open_requests")))
    yield _gauge("waiting_rows", "Rows that wait for a commit.", sum(each("waiting_rows")))
    yield _gauge(
        "replica_lag_seconds", "Time since live state was last known current.", max(each("lag_seconds"))
    )
    yield _gauge("model_faults", "Models whose active version cannot be read.", max(each("model_faults")))


def _stored(shop: Shop, counts: Counts) -> Iterator[Metric]:
    with shop.database.read() as connection:
        head, active = changes.head(connection), models.active_versions(connection)
        unfinished, erasure = jobs.unfinished(connection), erasures.pending(connection)
        latest = {kind: jobs.latest_finished(connection, kind) for kind in KINDS}
    behind = head.revision - min(levels["revision"] for levels in counts.levels)
    yield _gauge("replica_lag_commits", "Commits that live state has not taken in.", behind)
    ages = {(version.name,): _age(version.created_at) for version in active}
    yield _labelled("model_age_seconds", "Age of the active version.", ["model"], ages)
    numbers = {(version.name,): version.version for version in active}
    yield _labelled("model_version", "Number of the active version.", ["model"], numbers)
    found = Counter((job.kind, job.status) for job in unfinished)
    queue = {(kind, status): found[kind, status] for kind in KINDS for status in jobs.OPEN}
    yield _labelled("jobs", "Jobs in the queue.", ["kind", "status"], queue)
    waits = [_age(job.created_at) for job in unfinished if job.status == "queued"]
    yield _gauge("job_wait_seconds", "How long the oldest queued job has waited.", max(waits, default=0))
    failed = {(kind,): bool(job and job.status == "failed") for kind, job in latest.items()}
    yield _labelled("last_job_failed", "Whether the last job of a kind failed.", ["kind"], failed)
    unpurged = _age(erasure.since) if erasure else 0
    yield _gauge("erasure_pending_seconds", "Age of the oldest erasure not yet purged from files.", unpurged)


def _age(moment: int) -> float:
    return (now() - moment) / SECOND


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"nextpick_{name}", meaning, value)


def _labelled[Labels: tuple[str, ...]](
    name: str, meaning: str, labels: list[str], values: Mapping[Labels, float]
) -> Metric:
    family = GaugeMetricFamily(f"nextpick_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
