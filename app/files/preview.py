"""How a file would be read, with nothing stored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import polars as pl

from app.files.events import EventChecker, event_batch
from app.files.headers import HeaderFinder
from app.files.items import ItemChecker
from app.files.layouts import EXPORT_COLUMNS
from app.files.options import ImportOptions
from app.files.reading import Reading
from app.files.summary import Summary
from app.files.unpacking import open_table
from app.files.writing import event_frame
from app.records import RecordKind, format_time

SHOWN_ROWS = 10


@dataclass(frozen=True)
class Preview:
    # Of the whole file: a bad row refuses a preview as it would the import.
    summary: Summary
    headers: list[str]
    # Each header, with the field that it fills or None.
    columns: list[dict[str, str | None]]
    # The first rows in file order, as they would be stored.
    rows: list[dict[str, Any]]


def preview_file(
    source: Path,
    *,
    name: str,
    kind: RecordKind,
    options: ImportOptions,
    event_types: Collection[str],
    max_bytes: int,
    rating_scale: Sequence[float] | None = None,
) -> Preview:
    rows: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="nextpick-") as scratch:
        reading = Reading(
            source,
            name=name,
            kind=kind,
            options=options,
            event_types=event_types,
            scratch=Path(scratch),
            max_bytes=max_bytes,
            rating_scale=rating_scale,
        )
        check = ItemChecker(reading) if kind == "items" else EventChecker(reading)
        for frame, _ in reading.checked(check):
            first = frame.head(SHOWN_ROWS - len(rows))
            if isinstance(check, EventChecker):
                rows += _events(first, kind, check.default_type)
            else:
                rows += map(orjson.loads, first["item"])
    fields = {position: field for field, position in reading.positions.items()}
    headers = reading.table.headers
    columns = [{"header": header, "field": fields.get(position)} for position, header in enumerate(headers)]
    return Preview(reading.summary, headers, columns, rows)


def read_headers(
    source: Path,
    *,
    name: str,
    kind: RecordKind,
    options: ImportOptions,
    event_types: Collection[str],
    max_bytes: int,
) -> list[str]:
    """The columns to choose from, even where too few of them are known for a preview."""
    finder = HeaderFinder(kind, options, event_types)
    with TemporaryDirectory(prefix="nextpick-") as scratch:
        return open_table(
            source, name=name, options=options, finder=finder, scratch=Path(scratch), max_bytes=max_bytes
        ).headers


def _events(frame: pl.DataFrame, kind: RecordKind, default_type: str) -> list[dict[str, Any]]:
    batch = event_batch(frame, default_type)
    shown = event_frame(batch).select(EXPORT_COLUMNS[kind])
    shown = shown.with_columns(timestamp=pl.Series(map(format_time, batch.times), dtype=pl.String))
    return [{field: value for field, value in row.items() if value is not None} for row in shown.to_dicts()]
