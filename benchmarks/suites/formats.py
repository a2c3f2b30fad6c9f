"""What each file format costs to write and to check, in processor time. Storing the rows is not included."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.files.options import ImportOptions
from app.files.spool import spool_file
from app.files.writing import format_of, gzipped, write_records
from app.records import SECOND, EventBatch, now
from benchmarks.report import Options, Row

ROWS, BATCH = 1_000_000, 20_000
ENDINGS = ("csv", "csv.gz", "parquet", "jsonl", "json", "xlsx")
TYPES = ("view", "cart", "purchase")


def run(options: Options) -> Iterator[Row]:
    rows = options.scaled(ROWS)
    batches = [_events(first, min(BATCH, rows - first)) for first in range(0, rows, BATCH)]
    for ending in filter(options.wants, ENDINGS):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"events.{ending}")
            writing, reading = _writing_seconds(path, batches), _reading_seconds(path, rows)
            work = f"{rows:,} events as {ending}, {path.stat().st_size / 1e6:,.0f} MB"
        yield Row(work, f"reads {rows / reading:,.0f} rows/s, writes {rows / writing:,.0f}", "", "", "", None)


def _events(first: int, count: int) -> EventBatch:
    random, start = np.random.default_rng(first), now() - (ROWS - first) * SECOND
    return EventBatch(
        user_ids=[f"customer-{n}" for n in random.integers(100_000, size=count)],
        item_ids=[f"sku-{n}" for n in random.integers(20_000, size=count)],
        types=random.choice(TYPES, count).tolist(),
        times=list(range(start, start + count * SECOND, SECOND)),
        prices=(random.integers(10_000, size=count) / 100).tolist(),
    )


def _writing_seconds(path: Path, batches: list[EventBatch]) -> float:
    (file_format, is_gzipped), started = format_of(path.name), time.process_time()
    blocks = write_records("events", file_format, batches)
    with path.open("wb") as file:
        file.writelines(gzipped(blocks) if is_gzipped else blocks)
    return time.process_time() - started


def _reading_seconds(path: Path, rows: int) -> float:
    started = time.process_time()
    spool = spool_file(
        path,
        name=path.name,
        kind="events",
        options=ImportOptions(),
        folder=path.parent,
        event_types=TYPES,
        max_bytes=1 << 34,
        progress=lambda _: None,
    )
    assert sum(map(len, spool.batches(0, BATCH))) == rows
    return time.process_time() - started
