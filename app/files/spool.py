"""A file that has been checked from end to end, ready to be stored in resumable batches."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from app.errors import InvalidInputError
from app.files.events import EventChecker, event_batch
from app.files.facts import read_facts, tally_facts
from app.files.items import ItemChecker
from app.files.options import ImportOptions
from app.files.reading import Reading
from app.files.runs import RunWriter, read_runs
from app.files.summary import Summary
from app.records import EventBatch, Item, RecordKind

MANIFEST = "spool.json"


@dataclass(frozen=True)
class Spool:
    folder: Path
    summary: Summary
    default_type: str
    cuts: list[list[int]]

    @classmethod
    def open(cls, folder: Path) -> Spool | None:
        """The spool in the folder, if it was finished."""
        try:
            saved = orjson.loads((folder / MANIFEST).read_bytes())
        except FileNotFoundError, orjson.JSONDecodeError:
            return None
        return cls(folder, Summary(**saved["summary"]), saved["default_type"], saved["cuts"])

    @property
    def rows(self) -> int:
        return self.summary.rows

    def batches(self, start_row: int, size: int) -> Iterator[EventBatch | list[Item]]:
        """Items in file order; events by time, then file order. `occurrences` is None where all are 0."""
        for frame in read_runs(self.folder / "rows", self.cuts, start_row, size):
            if self.summary.kind == "items":
                yield [orjson.loads(item) for item in frame["item"]]
            else:
                yield event_batch(frame, self.default_type)

    def item_facts(self) -> Iterator[list[Item]]:
        """The commonest title and the median price of each item in an order file."""
        return read_facts(self.folder / "rows")


def spool_file(
    source: Path,
    *,
    name: str,
    kind: RecordKind,
    options: ImportOptions,
    folder: Path,
    event_types: Collection[str],
    max_bytes: int,
    progress: Callable[[float], None],
    rating_scale: Sequence[float] | None = None,
) -> Spool:
    """Checks the whole file, or raises InvalidInputError or TooLargeError and leaves nothing behind.

    The folder may hold other files, such as the source, and the remains of an earlier attempt.
    """
    rows, scratch = folder / "rows", folder / "scratch"
    (folder / MANIFEST).unlink(missing_ok=True)
    for part in (rows, scratch):
        shutil.rmtree(part, ignore_errors=True)
        part.mkdir(parents=True)
    try:
        reading = Reading(
            source,
            name=name,
            kind=kind,
            options=options,
            event_types=event_types,
            scratch=scratch,
            max_bytes=max_bytes,
            rating_scale=rating_scale,
        )
        spool = _write_rows(reading, folder, progress)
    except BaseException:
        shutil.rmtree(rows, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    # The manifest vouches for the rows, so they reach the disk first.
    for path in rows.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    (folder / MANIFEST).write_bytes(orjson.dumps(spool, default=str))
    progress(1.0)
    return spool


def _write_rows(reading: Reading, folder: Path, progress: Callable[[float], None]) -> Spool:
    check = ItemChecker(reading) if reading.kind == "items" else EventChecker(reading)
    default_type = check.default_type if isinstance(check, EventChecker) else ""
    runs = RunWriter(folder / "rows", default_type)
    for chunk, (frame, done) in enumerate(reading.checked(check)):
        # An export's items come in a file of their own, which must read back unchanged.
        if not reading.layout.exact:
            tally_facts(frame, runs.folder, chunk)
        runs.add(frame.drop("title", strict=False))
        progress(0.95 * min(done, 1))
    if reading.kind == "items" and reading.options.mark_missing_unavailable and not reading.summary.rows:
        raise InvalidInputError(f"{reading.name} holds no items, so it would mark every item as unavailable.")
    with reading.naming_the_file():
        return Spool(folder, reading.summary, default_type, runs.finish())
