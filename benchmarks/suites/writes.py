"""Durable writes on SQLite: single events and batches over HTTP, and a file import.

The bare driver gets the same rows, already parsed, and commits them as durably into a table with one index.
That index is on time, where inserts are cheapest, and then on the customer, where a look-up needs it.
"""

import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from app.settings import Settings
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import generated_shop, loads_in_turn, peer_server, scratch_shop, settle
from tests.service import Client, Process

CUSTOMERS, ITEMS, STORED = 100_000, 20_000, 10_000_000
BATCH, BATCHED_ROWS, SENDERS = 1000, 500_000, 4
IMPORTED_ROWS, IMPORT_COMMIT = 2_000_000, 16_384


def run(options: Options) -> Iterator[Row]:
    if options.wants("One event"):
        yield _single_events(options)
    if options.wants("an empty shop"):
        yield from _bulk(options, "an empty shop", stored=0, shop=None)
    if options.wants("10 million stored"):
        sizes = {"events": STORED, "customers": 1_000_000, "items": 100_000}
        shop = generated_shop(options, **{name: options.scaled(size) for name, size in sizes.items()})
        yield from _bulk(options, "10 million stored", stored=options.scaled(STORED), shop=shop)


def _events(count: int, *, days_ago: int) -> pl.DataFrame:
    """One a millisecond, by random customers."""
    random = np.random.default_rng(days_ago)
    start = int(time.time() - days_ago * 86_400) * 1000
    return pl.DataFrame(
        {
            "user_id": random.integers(CUSTOMERS, size=count),
            "item_id": (ITEMS * random.random(count) ** 3).astype(int),
            "type": random.choice(["view", "cart", "purchase"], count),
            "timestamp": start + np.arange(count),
        }
    ).with_columns(user_id=pl.format("customer-{}", "user_id"), item_id=pl.format("sku-{}", "item_id"))


def _single_events(options: Options) -> Row:
    events = _events(100_000, days_ago=0).drop("timestamp").iter_rows(named=True)
    requests = [f"/v1/events\t{orjson.dumps(event).decode()}" for event in events]
    with (
        scratch_shop(options) as settings,
        Process(settings) as server,
        peer_server(settings, "benchmarks.peers:empty") as peer,
    ):
        ours, empty = loads_in_turn((server, requests), (peer, ["/readyz"]))
    share = ours.rate / empty.rate
    peer_text = f"an empty FastAPI route: {empty}"
    met = share >= 0.3 and not ours.failed
    return Row("One event per request, durable", str(ours), peer_text, f"{share:.0%}", "30%", met)


def _bulk(options: Options, case: str, *, stored: int, shop: Path | None) -> Iterator[Row]:
    imported = _events(options.scaled(IMPORTED_ROWS), days_ago=0)
    batched = _events(options.scaled(BATCHED_ROWS), days_ago=0).with_columns(
        pl.col("timestamp") + len(imported)
    )
    with scratch_shop(options, shop, auto_train=False) as settings:
        with Process(settings) as server:
            # Loads the reader into the worker.
            server.client.upload("events", _events(10, days_ago=1).write_csv())
            settle(server)
            ours = _import_seconds(server.client, imported), _batch_seconds(server.port, batched)
        work = [(imported, IMPORT_COMMIT), (batched, BATCH)]
        by_time, by_customer = (_bare_seconds(settings, index, stored, work) for index in ("time", "user_id"))
    names = "File import", "Events in batches of 1,000 over HTTP"
    for at, (name, (frame, _), target) in enumerate(zip(names, work, (0.5, 0.3), strict=True)):
        rates = [len(frame) / seconds[at] for seconds in (ours, by_time, by_customer)]
        yield Row(
            f"{name}; {case}",
            f"{rates[0]:,.0f} rows/s",
            f"the bare driver: {rates[1]:,.0f} rows/s indexed by time, {rates[2]:,.0f} by customer",
            f"{rates[0] / rates[1]:.0%} and {rates[0] / rates[2]:.0%}",
            f"{target:.0%}",
            rates[0] >= target * max(rates[1:]),
        )


def _import_seconds(client: Client, frame: pl.DataFrame) -> float:
    content, started = frame.write_csv().encode(), time.perf_counter()
    job = client.upload("events", content)
    assert job["result"]["accepted"] == len(frame), job
    return time.perf_counter() - started


def _batch_seconds(port: int, frame: pl.DataFrame) -> float:
    bodies = [part.write_json().encode() for part in frame.iter_slices(BATCH)]

    def send(client: Client, body: bytes) -> int:
        return client.post("/v1/events", content=body).raise_for_status().json()["accepted"]

    with Client(port) as client, ThreadPoolExecutor(SENDERS) as senders:
        started = time.perf_counter()
        assert sum(senders.map(partial(send, client), bodies)) == len(frame)
        return time.perf_counter() - started


def _bare_seconds(
    settings: Settings, index: str, stored: int, work: list[tuple[pl.DataFrame, int]]
) -> list[float]:
    with closing(sqlite3.connect(settings.data_dir / f"bare-{index}.db")) as connection:

        def insert(commits: list[list[tuple[object, ...]]]) -> None:
            for rows in commits:
                with connection:
                    connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)

        connection.execute("CREATE TABLE events (user_id TEXT, item_id TEXT, type TEXT, time INTEGER)")
        for part in _events(stored, days_ago=30).iter_slices(1_000_000):
            insert([part.rows()])
        connection.executescript(
            f"CREATE INDEX one ON events ({index}); PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        )
        return [
            best_seconds(partial(insert, [part.rows() for part in frame.iter_slices(size)]), 1)
            for frame, size in work
        ]
