"""A large import beside live writes, with `kill -9` of the server and its worker halfway through.

Live writes are single events on a fixed schedule. Each is timed from the moment it was due, so a stall counts
against every write that it held up.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import Options, Row
from benchmarks.server import scratch_shop
from tests.service import Client, Process

ROWS, CUSTOMERS, ITEMS = 10_000_000, 1_000_000, 100_000
WRITES_A_SECOND, WRITERS, TARGET_MS = 50, 16, 200
YEAR_SECONDS, PART_ROWS = 365 * 86_400, 1_000_000


def run(options: Options) -> Iterator[Row]:
    rows = options.scaled(ROWS)
    with scratch_shop(options, auto_train=False) as settings:
        file = settings.data_dir.with_name("events.csv")
        _write_events(file, rows, options)
        with Process(settings) as server, file.open("rb") as content:
            server.client.buy("live", "live")
            started = time.perf_counter()
            job = server.client.post("/v1/imports?kind=events", content=content).raise_for_status().json()
            path = f"jobs/{job['job_id']}"
            waits = _write_until(server.port, partial(_has_stored, server.client, path, rows // 2))
            seconds = time.perf_counter() - started
        with Process(settings) as server:
            at_kill = server.client.read(path)["result"]["accepted"]
            # Until the dead worker's lease ends, no import runs that a write could wait for.
            while not _has_stored(server.client, path, at_kill + 1):
                time.sleep(0.05)
            started = time.perf_counter()
            waits += _write_until(server.port, partial(_has_stored, server.client, path, rows + 1))
            seconds += time.perf_counter() - started
            job, counted = server.client.read(path), server.client.read("stats")["events"]
            exported = _exported_rows(server.client)
    p50, p99, longest = np.percentile(waits, [50, 99, 100]) * 1000
    yield Row(
        f"Live writes, {WRITES_A_SECOND} a second, during an import of {rows:,} rows in random order",
        f"p50 {p50:.0f} ms, longest {longest:.0f} ms, of {len(waits):,}; the import took {seconds:.0f} s",
        "",
        f"p99 {p99:.0f} ms",
        f"{TARGET_MS} ms",
        bool(p99 < TARGET_MS),
    )
    result, sent = job["result"], rows + len(waits) + 1
    yield Row(
        f"The same import, killed at {at_kill:,} rows",
        f"{job['status']}: {result['accepted']:,} accepted, {result['duplicates']:,} duplicates",
        "",
        f"{counted:,} events counted and {exported:,} exported, of {sent:,} sent",
        "each row once",
        job["status"] == "succeeded" and at_kill < rows == result["accepted"] and counted == exported == sent,
    )


def _write_events(file: Path, rows: int, options: Options) -> None:
    random, now = np.random.default_rng(0), int(time.time())
    with file.open("wb") as output:
        for first in range(0, rows, PART_ROWS):
            count = min(PART_ROWS, rows - first)
            pl.select(
                user_id=pl.format(
                    "customer-{}", pl.Series(random.integers(options.scaled(CUSTOMERS), size=count))
                ),
                item_id=pl.format(
                    "sku-{}", pl.Series((options.scaled(ITEMS) * random.random(count) ** 3).astype(int))
                ),
                type=pl.Series(random.choice(["view", "cart", "purchase"], count)),
                timestamp=pl.Series(now - random.integers(YEAR_SECONDS, size=count)),
            ).write_csv(output, include_header=first == 0)


def _has_stored(client: Client, path: str, rows: int) -> bool:
    """Also true once the job has ended."""
    job = client.read(path)
    return job["status"] not in ("queued", "running") or (job["result"] or {}).get("accepted", 0) >= rows


def _write_until(port: int, is_over: Callable[[], bool]) -> list[float]:
    """How long each write took, in seconds. One that fails ends the benchmark."""

    def write(due: float) -> float:
        client.buy(f"live-{due}", "live")
        return time.perf_counter() - due

    def watch() -> None:
        while not is_over():
            time.sleep(0.1)

    writes: list[Future[float]] = []
    with Client(port) as client, ThreadPoolExecutor(WRITERS + 1) as pool:
        watcher, started = pool.submit(watch), time.perf_counter()
        while not watcher.done():
            due = started + len(writes) / WRITES_A_SECOND
            time.sleep(max(due - time.perf_counter(), 0))
            writes.append(pool.submit(write, due))
        watcher.result()
        return [write.result() for write in writes]


def _exported_rows(client: Client) -> int:
    """Counted from the database, where stats are counted from live state."""
    with client.stream("GET", "/v1/exports?kind=events") as answer:
        return sum(block.count(b"\n") for block in answer.raise_for_status().iter_bytes()) - 1
