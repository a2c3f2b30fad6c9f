"""Every algorithm with its defaults, through the real service: training, top-10 lists and accuracy.

Training is the whole `nextpick train` command, start-up included. Lists are asked for one at a time over HTTP,
and timed at the client. Accuracy is what `POST /v1/evaluations` reports for the newest tenth of the events.
"""

import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app.algorithms.table import ALGORITHMS
from app.settings import Settings
from benchmarks import datasets
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import GIGABYTE, command, cost_of, scratch_shop
from tests.service import Client, Process

MOST_SECONDS, MOST_GIGABYTES, MOST_MILLISECONDS, REFUSAL_SECONDS = 60, 2, 20, 10
LISTS = 200
LONGEST_FACTORIZATION = {"factors": 512, "iterations": 5000, "ensemble": 16}


class Case(NamedTuple):
    source: str
    kind: str
    algorithms: list[str]
    # Parameters that are within their bounds, and too much for this data.
    excessive: dict[str, dict[str, Any]]


FACTORIZATIONS = ["mf_sgd", "mf_als", "mf_bayes", "svd"]
FOR_BOTH = ["auto", "popular", "user_knn", "item_knn"]
FOR_RATINGS = [*FOR_BOTH, *FACTORIZATIONS, "naive_bayes", "clusters"]
CASES = [
    Case(
        "Online Retail",
        "events",
        [name for name in ALGORITHMS if name in FOR_BOTH or name not in FOR_RATINGS],
        {"rules": {"min_support": 0.0001, "max_left": 10}},
    ),
    Case(
        "MovieLens 1M",
        "ratings",
        FOR_RATINGS,
        dict.fromkeys(FACTORIZATIONS, LONGEST_FACTORIZATION)
        | {"clusters": {"clusters": 1000, "iterations": 1000, "restarts": 50}},
    ),
]


def run(options: Options) -> Iterator[Row]:
    for case in CASES:
        if names := [name for name in case.algorithms if options.wants(f"{name}; {case.source}")]:
            with scratch_shop(options, auto_train=False) as settings:
                yield from _rows(case, names, settings, _imported(case, options, settings))


def _imported(case: Case, options: Options, settings: Settings) -> list[str]:
    """Fills the shop, and returns some random customers followed by the one with the longest history."""
    frame = datasets.movielens(options, "1m") if case.kind == "ratings" else datasets.online_retail(options)
    frame = frame.head(options.scaled(len(frame)))
    source = settings.data_dir.parent / f"{case.kind}.csv"
    frame.with_columns(pl.col("time") // 1_000_000).write_csv(source)
    command(settings, "import", case.kind, source)
    users = frame["user"].drop_nulls()
    return [*random.Random(0).choices(users.unique().sort(), k=LISTS), users.mode().min()]


def _rows(case: Case, names: list[str], settings: Settings, users: list[str]) -> Iterator[Row]:
    costs = {name: cost_of(settings, "train", name) for name in names}
    with Process(settings) as server:
        client = server.client
        latencies = {name: _milliseconds(client, name, users) for name in names}
        *evaluated, baseline = _evaluated(client, names, repeats=False)
        accuracies = {name: _accuracy(model) for name, model in zip(names, evaluated, strict=True)}
        reference = _accuracy(baseline)
        if case.kind == "events":
            *evaluated, baseline = _evaluated(client, names, repeats=True)
            for name, model in zip(names, evaluated, strict=True):
                accuracies[name] += f"; with repeats {_accuracy(model)}"
            reference += f"; with repeats {_accuracy(baseline)}"
        for name in names:
            (seconds, peak_mb), (*usual, longest) = costs[name], latencies[name]
            median, tail = np.percentile(usual, [50, 99])
            yield Row(
                f"`{name}`; {case.source}",
                f"trains in {costs[name]}; top-10 in {median:.1f} ms, p99 {tail:.1f} ms, "
                f"{longest:.1f} ms for the longest history",
                "",
                accuracies[name],
                f"{MOST_SECONDS} s, {MOST_GIGABYTES} GB, {MOST_MILLISECONDS} ms",
                bool(
                    seconds < MOST_SECONDS
                    and peak_mb < MOST_GIGABYTES * GIGABYTE
                    and max(tail, longest) < MOST_MILLISECONDS
                ),
            )
        yield Row(f"The bestsellers; {case.source}", "", "", reference, "", None)
        for name in (name for name in names if name in case.excessive):
            yield _refusal(client, case, name)


def _milliseconds(client: Client, model: str, users: list[str]) -> list[float]:
    """Each customer's time is the better of two, which leaves out the machine's own pauses."""

    def timed(user: str) -> float:
        return 1000 * best_seconds(lambda: client.listed(user_id=user, model=model), 2)

    return [timed(user) for user in users]


def _evaluated(client: Client, names: list[str], *, repeats: bool) -> list[dict[str, Any]]:
    job = client.write("evaluations", {"models": names, "split": "time", "repeats": repeats})
    while (job := client.read(f"jobs/{job['job_id']}"))["status"] in {"queued", "running"}:
        time.sleep(0.5)
    if job["status"] != "succeeded":
        raise RuntimeError(job["error"])
    return job["result"]["models"]


def _accuracy(model: dict[str, Any]) -> str:
    labels = {"ndcg": "NDCG@10", "rmse": "RMSE"}
    measured = model["metrics"]
    return ", ".join(
        f"{label} {measured[name]['value']:.3f}" for name, label in labels.items() if name in measured
    )


def _refusal(client: Client, case: Case, name: str) -> Row:
    params, started = case.excessive[name], time.perf_counter()
    job = client.write("models/excessive/train", {"algorithm": name, "params": params})
    path = f"jobs/{job['job_id']}"
    while client.read(path)["status"] in {"queued", "running"}:
        if time.perf_counter() - started > REFUSAL_SECONDS:
            client.write(f"{path}/cancel")
        time.sleep(0.1)
    seconds, job = time.perf_counter() - started, client.read(path)
    return Row(
        f"`{name}` with {', '.join(f'{key} {value}' for key, value in params.items())}; {case.source}",
        f"{job['status']} in {seconds:.1f} s",
        "",
        job["error"] or "",
        f"refused within {REFUSAL_SECONDS} s",
        job["status"] == "failed",
    )
