"""Parquet files as tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from app.errors import InvalidInputError
from app.files.documents import cell_text
from app.files.parquet_limits import unpacked_size
from app.files.table import Chunk, Table, chunk_rows, require_size


def open_parquet(path: Path, max_bytes: int) -> Table:
    require_size(unpacked_size(path), max_bytes)
    with _readable():
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        headers = scan.collect_schema().names()
        rows: int = scan.select(pl.len()).collect().item()

    def chunks() -> Iterator[Chunk]:
        done = size = 0
        with _readable():
            for frame in scan.collect_batches(chunk_size=chunk_rows(len(headers))):
                cells = pl.DataFrame({str(n): _as_text(column) for n, column in enumerate(frame)})
                size += sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in cells)
                require_size(size, max_bytes)
                lines = pl.int_range(done + 1, done + 1 + frame.height)
                done += frame.height
                yield cells.with_columns(line=lines), done / max(rows, 1)

    return Table("parquet", headers, chunks, unit="row")


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f"it cannot be read as Parquet ({cause}). Export it again.") from error


def _as_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime):
        if dtype.time_zone is None:
            return column.dt.strftime("%Y-%m-%dT%H:%M:%S%.6f")
        return column.dt.convert_time_zone("UTC").dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ")
    if dtype.is_float():
        # pandas turns a column of ids into floats as soon as one is missing.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_decimal():
        # Warehouses store whole ids with a scale.
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    if dtype == pl.Binary:
        return pl.Series([None if cell is None else _from_bytes(cell) for cell in column], dtype=pl.String)
    if dtype.is_nested():
        return pl.Series([cell_text(value) for value in column.to_list()], dtype=pl.String)
    if isinstance(dtype, pl.Duration):
        return (column.dt.total_microseconds() / 1e6).cast(pl.String)
    return column.cast(pl.String)


def _from_bytes(cell: bytes) -> str:
    """Older writers store text as bytes. Other bytes, such as a UUID's, are written in hex."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
