"""Ten minutes of reads and writes at full speed, while the shop imports, erases, compacts and retrains."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil

from benchmarks.report import Options, Row
from benchmarks.server import generated_shop, load, scratch_shop
from tests.service import Client, Process

SECONDS, ROUNDS = 600, 20
SIZES = {"events": 1_000_000, "customers": 40_000, "items": 5000}
REQUESTS = 50_000
CHORE_SECONDS = 10
MOST_GROWTH = 0.1
# Of a hundred requests.
MIX = {"personal": 45, "scenario": 15, "cart": 8, "similar": 8, "filtered": 6, "popular": 3}
MIX |= {"event": 12, "rating": 1, "stock": 2}


class Memory(NamedTuple):
    server: float
    worker: float


def shop_sizes(options: Options) -> dict[str, int]:
    return {name: max(options.scaled(size), 100) for name, size in SIZES.items()}


def run(options: Options) -> Iterator[Row]:
    sizes = shop_sizes(options)
    seconds = max(options.scaled(SECONDS) // ROUNDS, 1)
    with (
        scratch_shop(options, generated_shop(options, **sizes), training_share=1) as settings,
        Process(settings) as server,
        ThreadPoolExecutor(2) as pool,
    ):
        server.client.send_ok("PUT", "scenarios/home", {"options": {"n": 8}})
        requests, ended = _mixed(sizes["customers"], sizes["items"]), threading.Event()
        # What a first import and a first training load is no leak.
        server.client.upload("events", "user_id,item_id\nearly-bird,SKU-00001\n")
        first_version = server.client.train()["version"]
        sampling = pool.submit(_sample, server, ended)
        chores = pool.submit(_do_chores, server.port, sizes["items"], ended)
        try:
            loads = [load(server, requests, seconds) for _ in range(ROUNDS)]
        finally:
            ended.set()
        statuses, samples = chores.result(), sampling.result()
        versions = server.client.read("recommendations")["version"] - first_version
        jobs = server.client.read("jobs", limit=1000)["jobs"]
        log = server.log.read_text().splitlines()
        errors = sum(f'"level":"{level}"' in line for line in log for level in ("error", "critical"))
    sent = round(sum(each.rate for each in loads) * seconds) + statuses.total()
    failed = sum(each.failed for each in loads) + statuses[False]
    yield Row(
        f"Mixed load for {seconds * ROUNDS} s",
        f"{sent:,} requests, {failed:,} failed",
        "",
        f"p99 of the worst {seconds} s: {max(each.p99_ms for each in loads):.0f} ms",
        "none failed",
        not failed,
    )
    done = Counter(job["kind"] for job in jobs if job["status"] == "succeeded")
    failed_jobs = sum(job["status"] == "failed" for job in jobs)
    yield Row(
        "Jobs meanwhile",
        ", ".join(f"{kind} {count}" for kind, count in sorted(done.items())),
        "",
        f"`auto` moved on {versions} versions; {failed_jobs} failed jobs, {errors} logged errors",
        "retrained, none failed",
        versions > 0 and not failed_jobs and not errors,
    )
    for process, series in zip(Memory._fields, zip(*samples, strict=True), strict=True):
        yield _memory_row(process, series)


def _memory_row(process: str, series: Sequence[float]) -> Row:
    """The first quarter fills caches, so the last is judged against the second. Each must span a training."""
    peaks = [max(series[len(series) * part // 4 : len(series) * (part + 1) // 4]) for part in range(4)]
    growth = peaks[3] / peaks[1] - 1
    return Row(
        f"The {process}'s peak resident memory, by quarter",
        ", ".join(f"{peak:.0f}" for peak in peaks) + " MB",
        "",
        f"{growth:+.0%} from the second to the last",
        f"under {MOST_GROWTH:+.0%}",
        growth < MOST_GROWTH,
    )


def _mixed(customers: int, items: int) -> list[str]:
    chance = random.Random(0)

    def request(kind: str) -> str:
        user, item, other = (
            f"customer-{chance.randint(1, customers)}",
            _item(chance, items),
            _item(chance, items),
        )
        pair, action = {"user_id": user, "item_id": item}, chance.choice(["view"] * 8 + ["cart", "purchase"])
        cheap = {"user_id": user, "filter": {"field": "price", "lt": chance.randint(5, 100)}}
        return {
            "personal": f"/v1/recommendations?user_id={user}",
            "scenario": f"/v1/recommendations?scenario=home&user_id={user}",
            "cart": f"/v1/recommendations?item_id={item}&item_id={other}",
            "similar": f"/v1/similar-items?item_id={item}",
            "filtered": f"/v1/recommendations\t{json.dumps(cheap)}",
            "popular": "/v1/popular?by=trending",
            "event": f"/v1/events\t{json.dumps(pair | {'type': action})}",
            "rating": f"/v1/ratings\t{json.dumps(pair | {'rating': chance.randint(1, 5)})}",
            "stock": f"/v1/items\t{json.dumps({'item_id': item, 'available': chance.random() < 0.9})}",
        }[kind]

    return [request(kind) for kind in chance.choices(list(MIX), list(MIX.values()), k=REQUESTS)]


def _do_chores(port: int, items: int, ended: threading.Event) -> Counter[bool]:
    """What an operator and a shop's back office do. Counts the requests by whether they succeeded."""
    chance, succeeded = random.Random(1), Counter[bool]()
    with Client(port) as client:
        while not ended.wait(CHORE_SECONDS):
            buyer, leaver = f"buyer-{succeeded.total()}", f"leaver-{succeeded.total()}"
            orders = "".join(f"{buyer},{_item(chance, items)},{int(time.time())}\n" for _ in range(20))
            answers = [
                client.post("/v1/imports?kind=events", content=f"user_id,item_id,timestamp\n{orders}"),
                client.post(
                    "/v1/events", json={"user_id": leaver, "item_id": _item(chance, items), "type": "view"}
                ),
                client.delete(f"/v1/users/{leaver}"),
                client.get("/v1/stats"),
                client.get("/metrics"),
            ]
            succeeded.update(answer.is_success for answer in answers)
    return succeeded


def _sample(server: Process, ended: threading.Event) -> list[Memory]:
    """Fails if the worker dies, since its successor would start with clean memory."""
    serving, samples = psutil.Process(server.process.pid), []
    (worker,) = serving.children()
    while not ended.wait(0.1):
        samples.append(Memory(*(process.memory_info().rss / 2**20 for process in (serving, worker))))
    return samples


def _item(chance: random.Random, items: int) -> str:
    return f"SKU-{chance.randint(1, items):05}"
