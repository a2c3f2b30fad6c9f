"""The generated shop at 1, 10 and 100 million events on one catalogue: import, train, restart and serve."""

import random
import time
from collections.abc import Iterator
from contextlib import closing

from app.files.generated_shop import write_shop
from app.records import DAY, now
from app.settings import Settings
from app.state.replica import Replica
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import GIGABYTE, Cost, command, cost_of, load, memory_mb, scratch_shop
from tests.service import COMMAND, Process

SIZES = {"1M": 1_000_000, "10M": 10_000_000, "100M": 100_000_000}
ITEMS, MOST_CUSTOMERS = 100_000, 1_000_000


def run(options: Options) -> Iterator[Row]:
    if options.wants("start"):
        yield from _starts(options)
    previous = None
    for size, events in SIZES.items():
        if not options.wants(f"at {size}"):
            continue
        with scratch_shop(options, auto_train=False) as settings:
            imported = _imported(options, settings, options.scaled(events))
            yield Row(
                f"Import; {size} events", str(imported), "", "", "16 GB", imported.peak_mb < 16 * GIGABYTE
            )
            trained = cost_of(settings, "train")
            yield _training_row(size, trained, previous)
            yield from _serving(settings, size)
        previous = trained


def _starts(options: Options) -> Iterator[Row]:
    with scratch_shop(options) as settings:
        seconds = best_seconds(lambda: command(settings, "--help"), 5)
        yield Row("`nextpick --help`", f"{seconds:.2f} s", "", "", "0.3 s", seconds < 0.3)
        started, cold = time.perf_counter(), f"NUMBA_CACHE_DIR={settings.data_dir.parent / 'kernels'}"
        with Process(settings, command=("env", cold, *COMMAND, "serve")):
            seconds = time.perf_counter() - started
    yield Row("A first start, compiling included", f"{seconds:.1f} s", "", "", "30 s", seconds < 30)


def _imported(options: Options, settings: Settings, events: int) -> Cost:
    sizes = {"customers": min(events // 10, MOST_CUSTOMERS), "items": options.scaled(ITEMS)}
    files = write_shop(settings.data_dir.parent, seed=0, end=now() // DAY * DAY, events=events, **sizes)
    command(settings, "import", "items", files["items"])
    return cost_of(settings, "import", "events", str(files["events"]))


def _training_row(size: str, cost: Cost, previous: Cost | None) -> Row:
    growth = cost.seconds / previous.seconds if previous else 0
    seconds, gigabytes = (300, 4) if size == "10M" else (float("inf"), 16)
    return Row(
        f"Training `auto` from nothing; {size} events",
        str(cost),
        "",
        f"{growth:.1f}× the step before" if previous else "",
        ("5 minutes, " if size == "10M" else "") + f"{gigabytes} GB" + (", at most 12×" if previous else ""),
        cost.seconds < seconds and cost.peak_mb < gigabytes * GIGABYTE and growth <= 12,
    )


def _serving(settings: Settings, size: str) -> Iterator[Row]:
    with closing(Replica(settings)) as replica:
        users = random.Random(0).choices(replica.state.customers.ids, k=50_000)
    started = time.perf_counter()
    with Process(settings, "--no-jobs") as server:
        seconds = time.perf_counter() - started
        lists = load(server, [f"/v1/recommendations?user_id={user}" for user in users])
        memory = memory_mb(server)
    judged = size == "10M"
    yield Row(
        f"Restart to ready; {size} events",
        f"{seconds:.1f} s",
        "",
        "",
        "5 s" * judged,
        seconds < 5 if judged else None,
    )
    gigabytes = 1 if judged else 16
    yield Row(
        f"Serving top-10 lists; {size} events",
        f"{memory:.0f} MB, {lists}",
        "",
        "",
        f"{gigabytes} GB",
        memory < gigabytes * GIGABYTE,
    )
