"""Times every probe on a tiny shop, a large one and odd ones, and ranks by distance from its allowance."""

import random
import sys
import time
from collections.abc import Iterator
from itertools import chain
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks import probes
from benchmarks.probes import Probe, Subject
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import generated_shop, scratch_shop
from tests.service import Client, Process

SHOPS = {
    "tiny": {"events": 500, "customers": 20, "items": 40},
    "large": {"events": 1_000_000, "customers": 50_000, "items": 20_000},
    "odd": {"events": 200_000, "customers": 20_000, "items": 5000},
    "a million items": {"events": 300_000, "customers": 20_000, "items": 1_000_000},
}
HEAVY_EVENTS, BASKET_LINES, BATCH = 50_000, 1000, 10_000
WORST_SHOWN, CALLS = 12, 3


class Timing(NamedTuple):
    probe: Probe
    first: float
    usual: float

    @property
    def distance(self) -> float:
        """A first call may also load and prepare things, for as long as a page may take."""
        return max(self.usual / self.probe.allowance, self.first / (self.probe.allowance + probes.PAGE))


def run(options: Options) -> Iterator[Row]:
    for name, sizes in SHOPS.items():
        if options.wants(name):
            scaled = sizes if name == "tiny" else {what: options.scaled(size) for what, size in sizes.items()}
            yield from _ranked(name, list(_sweep(options, scaled, is_odd=name == "odd")))


def _sweep(options: Options, sizes: dict[str, int], *, is_odd: bool) -> Iterator[Timing | str]:
    shop = generated_shop(options, **sizes)
    with scratch_shop(options, shop, auto_train=False) as settings, Process(settings) as server:
        client = server.client
        subject = _add_odd_shapes(client, sizes) if is_odd else _ordinary_subject(client)
        stats = client.read("stats")
        for probe in chain(
            probes.trainings(client, stats),
            probes.lists(client, subject),
            probes.administration(client),
            probes.pages(client, subject),
            probes.files(client, stats),
            probes.commands(settings, subject, stats, settings.data_dir.parent),
            probes.writes(client, subject),
        ):
            yield _timed(probe)


def _timed(probe: Probe) -> Timing | str:
    """Or, if it was refused, why."""
    try:
        first = best_seconds(probe.call, 1)
        usual = median(best_seconds(probe.call, 1) for _ in range(CALLS)) if probe.repeats else first
    except (AssertionError, RuntimeError, IndexError, httpx.HTTPError) as error:
        return f"{probe.work}: {str(error)[:200]}"
    timing = Timing(probe, first, usual)
    print(f"{timing.distance:7.2f} {first:8.3f} {usual:8.3f} {probe.work}", file=sys.stderr, flush=True)
    return timing


def _ranked(shop: str, outcomes: list[Timing | str]) -> Iterator[Row]:
    timings = [outcome for outcome in outcomes if isinstance(outcome, Timing)]
    timings.sort(key=lambda timing: -timing.distance)
    within = sum(timing.distance <= 1 for timing in timings)
    summary = f"{within} of {len(outcomes)} probes within their allowance"
    yield Row(f"Everything; {shop}", summary, "", "", "all", within == len(outcomes))
    for refusal in (outcome for outcome in outcomes if isinstance(outcome, str)):
        yield Row(refusal, "refused", "", "", "", False)
    for timing in timings[:WORST_SHOWN]:
        seconds = f"{timing.usual:.3f} s, first {timing.first:.3f} s"
        allowed = f"{timing.probe.allowance:.3g} s"
        yield Row(timing.probe.work, seconds, "", f"{timing.distance:.1f}×", allowed, timing.distance <= 1)


def _ordinary_subject(client: Client) -> Subject:
    rating = client.read("ratings", limit=1)["ratings"][0]
    return Subject("ordinary", rating["user_id"], [rating["item_id"], "SKU-00002", "SKU-00003"])


def _add_odd_shapes(client: Client, sizes: dict[str, int]) -> Subject:
    """A customer with 50,000 events, an item that everyone bought, and a basket of 1,000 lines."""
    draw, start = random.Random(0), time.time() - 30 * 86_400
    items = [f"SKU-{number:05}" for number in range(1, sizes["items"] + 1)]
    basket = [items[0], *draw.sample(items[1:], min(BASKET_LINES, len(items)) - 1)]
    events = [{"user_id": "heavy", "item_id": item} for item in draw.choices(items[::2], k=HEAVY_EVENTS)]
    events += [{"user_id": f"customer-{n + 1}", "item_id": items[0]} for n in range(sizes["customers"])]
    events += [{"user_id": "customer-1", "item_id": item, "basket_id": "huge"} for item in basket]
    stamped = [event | {"type": "purchase", "timestamp": start + 10 * at} for at, event in enumerate(events)]
    for at in range(0, len(stamped), BATCH):
        client.write("events", stamped[at : at + BATCH])
    ratings = [{"user_id": "heavy", "item_id": item, "rating": draw.randint(1, 5)} for item in items[::4]]
    client.write("ratings", ratings[:BATCH])
    return Subject("odd", "heavy", basket)
