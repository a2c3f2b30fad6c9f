"""Filtered top-10 lists against plain ones, on 100,000 items, while stock updates stream in."""

import json
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from typing import Any
from urllib.parse import urlencode

import psutil

from benchmarks.report import Options, Row
from benchmarks.server import Load, generated_shop, load, scratch_shop
from tests.service import Client, Process

ITEMS, CUSTOMERS, EVENTS = 100_000, 50_000, 500_000
REQUESTS, ROUNDS, SECONDS = 20_000, 3, 3
SHARES = (0.5, 0.001)
# Stock updates: up to this many requests a second, with this many items each.
UPDATES, ITEMS_PER_UPDATE = 20, 10


def run(options: Options) -> Iterator[Row]:
    sizes = {"events": EVENTS, "customers": CUSTOMERS, "items": ITEMS}
    folder = generated_shop(options, **{name: options.scaled(size) for name, size in sizes.items()})
    with scratch_shop(options, folder, auto_train=False) as settings, Process(settings) as server:
        items, users = (list(_all(server.client, kind)) for kind in ("items", "users"))
        prices = sorted((item["attributes"]["price"] for item in items), reverse=True)
        bounds = {share: prices[max(round(share * len(prices)), 10)] for share in SHARES}
        chosen = [user["user_id"] for user in random.Random(0).choices(users, k=REQUESTS)]
        cases = {None: _top_tens(chosen)} | {
            share: _top_tens(chosen, filter=json.dumps({"field": "price", "gte": bound}))
            for share, bound in bounds.items()
        }
        with _streaming_stock(server.port, items) as updated:
            for requests in cases.values():
                load(server, requests, 1)
            # In turns, so that a change in the machine's speed, or in the shop, falls on every case alike.
            rounds = [{case: _timed(server, cases[case]) for case in cases} for _ in range(ROUNDS)]
    plain, plain_cpu = _middle([each[None] for each in rounds])
    for share, bound in bounds.items():
        filtered, cpu = _middle([each[share] for each in rounds])
        kept = sum(price >= bound for price in prices) / len(prices)
        yield Row(
            f"Top-10 with a filter that keeps {kept:.2%} of {len(items):,} items, "
            f"during {sum(updated):,} stock updates",
            f"{filtered}, {cpu:.0f} µs of CPU each",
            f"with no filter: {plain}, {plain_cpu:.0f} µs",
            f"{filtered.rate / plain.rate:.0%}",
            "50%",
            filtered.rate >= plain.rate / 2 and not filtered.failed + plain.failed,
        )


def _all(client: Client, kind: str) -> Iterator[dict[str, Any]]:
    page = client.read(kind, limit=1000)
    yield from page[kind]
    while cursor := page["next_cursor"]:
        page = client.read(kind, limit=1000, cursor=cursor)
        yield from page[kind]


def _top_tens(users: list[str], **options: str) -> list[str]:
    return [f"/v1/recommendations?{urlencode({'user_id': user, **options})}" for user in users]


def _timed(server: Process, requests: list[str]) -> tuple[Load, float]:
    """With the server's microseconds of CPU for each request."""
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    loaded = load(server, requests, SECONDS)
    return loaded, (sum(process.cpu_times()[:2]) - before) * 1e6 / (loaded.rate * SECONDS)


def _middle(rounds: list[tuple[Load, float]]) -> tuple[Load, float]:
    loads, cpus = zip(*rounds, strict=True)
    return sorted(loads)[len(loads) // 2]._replace(failed=sum(each.failed for each in loads)), median(cpus)


@contextmanager
def _streaming_stock(port: int, items: list[dict[str, Any]]) -> Iterator[list[int]]:
    """Changes whether items are available, and the filtered field. Gives how many each request changed."""
    stop, chance, updated = threading.Event(), random.Random(0), []

    def post() -> None:
        with Client(port) as client:
            while not stop.wait(1 / UPDATES):
                changes = [
                    {
                        "item_id": item["item_id"],
                        "available": chance.random() < 0.5,
                        # By so little that each filter keeps its share.
                        "attributes": {"price": item["attributes"]["price"] + chance.random() / 100},
                    }
                    for item in chance.sample(items, ITEMS_PER_UPDATE)
                ]
                updated.append(client.write("items", changes)["accepted"])

    with ThreadPoolExecutor(1) as pool:
        posting = pool.submit(post)
        try:
            yield updated
        finally:
            stop.set()
        posting.result()
