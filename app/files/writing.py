"""Exports: streams of bytes that import again unchanged."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import polars as pl

from app.errors import InvalidInputError
from app.files.documents import cell_text
from app.files.escaping import escape
from app.files.formats import named_format
from app.files.layouts import EXPORT_COLUMNS
from app.files.options import ExportFormat, ExportKind
from app.files.workbook_writing import write_workbook
from app.records import UNKNOWN_TIME, EventBatch

Records = EventBatch | Sequence[Mapping[str, Any]]

BLOCK = 1 << 20
TIME_SPELLING = "%Y-%m-%dT%H:%M:%S%.6fZ"


def format_of(name: str) -> tuple[ExportFormat, bool]:
    """The format that a file name asks for, and whether it is to be gzipped."""
    named = named_format(name)
    if named is None or named == "dat":
        raise InvalidInputError(
            f"{name}: end the name in .csv, .tsv, .json, .jsonl, .parquet or .xlsx, with or without .gz."
        )
    return named, name.lower().endswith(".gz")


def gzipped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """With no name or time in the header, so equal content gives equal bytes."""
    packer = zlib.compressobj(level=4, wbits=31)
    yield from filter(None, map(packer.compress, blocks))
    yield packer.flush()


def write_records(
    kind: ExportKind, format: ExportFormat, chunks: Iterable[Records], fields: Sequence[str] = ()
) -> Iterator[bytes]:
    """The bytes depend on the records alone, not on how they are cut into chunks.

    Each of `fields` adds a column, read from the records' own `fields`.
    """
    columns = _Columns(EXPORT_COLUMNS[kind], fields)
    chunks = filter(len, chunks)
    frames = map(columns.frame, chunks)
    headers = pl.DataFrame({"name": columns.names}).select(escape(pl.col("name"))).transpose()
    if format in ("json", "jsonl"):
        lines = (_json_lines(columns, chunk) for chunk in chunks)
        yield from lines if format == "jsonl" else _json_list(lines)
    elif format in ("csv", "tsv"):
        for cells in chain([headers], map(_as_cells, frames)):
            yield _delimited(cells, "," if format == "csv" else "\t")
    else:
        # These formats end in an index, so they are built on disk first.
        with TemporaryDirectory(prefix="nextpick-") as folder:
            path = Path(folder, f"export.{format}")
            if format == "xlsx":
                write_workbook(path, kind, headers.row(0), map(_as_cells, frames))
            else:
                _write_parquet(path, columns.frame([]), frames)
            with path.open("rb") as file:
                yield from iter(partial(file.read, BLOCK), b"")


def event_frame(batch: EventBatch) -> pl.DataFrame:
    """Every column that events or ratings are exported with."""
    columns: dict[str, Sequence[Any] | None] = {
        "user_id": batch.user_ids,
        "item_id": batch.item_ids,
        "type": batch.types,
        "value": batch.values,
        "price": batch.prices,
        "basket_id": batch.basket_ids,
        "event_id": batch.event_ids,
        "recommendation_id": batch.recommendation_ids,
    }
    times = pl.Series(batch.times, dtype=pl.Int64).replace(UNKNOWN_TIME, None)
    frame = pl.DataFrame(
        [pl.Series(n, values or [None] * len(batch), _dtype(n)) for n, values in columns.items()]
    )
    frame = frame.with_columns(pl.col("value", "price").fill_nan(None))
    return frame.with_columns(rating="value", timestamp=times.cast(_dtype("timestamp")))


def _dtype(column: str) -> pl.DataType:
    match column:
        case "value" | "price" | "rating" | "score":
            return pl.Float64()
        case "rank":
            return pl.Int64()
        case "available" | "ignored":
            return pl.Boolean()
        case "timestamp":
            return pl.Datetime("us", "UTC")
        case "categories":
            return pl.List(pl.String)
    return pl.String()


class _Columns:
    def __init__(self, own: Sequence[str], fields: Sequence[str]) -> None:
        self.own = own
        # An attribute may be called "rank" or "source" too.
        self.added = {f"item.{field}" if field in own else field: field for field in fields}
        self.names = [*own, *self.added]

    def record(self, given: Mapping[str, Any]) -> dict[str, Any]:
        record = {name: given.get(name) for name in self.own}
        if attributes := record.get("attributes"):
            record["attributes"] = dict(sorted(attributes.items()))
        return record | {name: given["fields"].get(field) for name, field in self.added.items()}

    def frame(self, chunk: Records) -> pl.DataFrame:
        if isinstance(chunk, EventBatch):
            return event_frame(chunk).select(self.own)
        columns = {name: [record.get(name) for record in chunk] for name in self.own}
        if "attributes" in columns:
            columns["attributes"] = _as_json(columns["attributes"])
        frame = pl.DataFrame([pl.Series(name, values, _dtype(name)) for name, values in columns.items()])
        # As text, since one attribute can be a number for one item and a list for the next.
        return frame.hstack(
            [
                pl.Series(name, [cell_text(record["fields"].get(field)) for record in chunk], pl.String)
                for name, field in self.added.items()
            ]
        )


def _as_json(values: Iterable[Any]) -> list[str | None]:
    return [
        None if value is None else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
        for value in values
    ]


def _spell_times(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.strftime(TIME_SPELLING))


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    # By position, since polars would take an attribute called "*" or "^a$" for a pattern.
    frame = pl.DataFrame({str(position): column for position, column in enumerate(frame)})
    lists = [pl.Series(c.name, _as_json(c.to_list()), pl.String) for c in frame if c.dtype == pl.List]
    return _spell_times(frame.with_columns(escape(pl.col(pl.String)).name.keep()).with_columns(lists))


def _delimited(cells: pl.DataFrame, separator: str) -> bytes:
    """Quotes also around what a spreadsheet in another country would split at, such as a;=1+1."""
    text = pl.all().cast(pl.String)
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    safe = cells.select(pl.when(text.str.contains('[",;\t\r\n]')).then(quoted).otherwise(text).name.keep())
    return safe.write_csv(include_header=False, separator=separator, quote_style="never").encode()


def _json_lines(columns: _Columns, chunk: Records) -> bytes:
    if isinstance(chunk, EventBatch):
        return _spell_times(columns.frame(chunk)).write_ndjson().encode()
    option = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return "".join(orjson.dumps(columns.record(record), option=option).decode() for record in chunk).encode()


def _json_list(blocks: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    for number, block in enumerate(blocks):
        yield (b",\n" if number else b"\n") + block[:-1].replace(b"\n", b",\n")
    yield b"\n]\n"


def _write_parquet(path: Path, empty: pl.DataFrame, frames: Iterable[pl.DataFrame]) -> None:
    parts = [path.with_name("0.arrow")]
    empty.write_ipc(parts[0])
    for frame in frames:
        parts.append(path.with_name(f"{len(parts)}.arrow"))
        frame.write_ipc(parts[-1], compression="lz4")
    pl.scan_ipc(parts, glob=False).sink_parquet(path, row_group_size=100_000)
