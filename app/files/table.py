"""The one shape that every format is read into: chunks of text cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from app.errors import TooLargeError
from app.files.options import FileFormat

CHUNK_ROWS = 100_000
CHUNK_BYTES = 8 << 20
CHUNK_CELLS = 8_000_000
MOST_COLUMNS = 2000
CELLS_A_BYTE = 20
# How far down a header is looked for, and how many rows show what a column holds.
HEAD_ROWS = 50

# Cells are in the columns "0", "1", ...; `line` says where a row starts, `fault` why it could not be split.
# The number is the share of the file that has been read.
Chunk = tuple[pl.DataFrame, float]


@dataclass(frozen=True)
class Table:
    format: FileFormat
    headers: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    # The first rows of a table that has no header: they are all that tells its columns apart.
    unnamed_rows: list[list[str]] | None = None
    unit: str = "line"
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None

    @property
    def is_spreadsheet(self) -> bool:
        """Whether cells may be padded or escaped. JSON and Parquet hold text exactly."""
        return self.format in ("csv", "tsv", "dat", "xlsx")


def chunk_rows(width: int) -> int:
    return min(CHUNK_ROWS, CHUNK_CELLS // max(width, 1))


def require_size(size: float, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"it unpacks to more than {limit:,} bytes. Split it, or send it as plain CSV.")


def require_filled(cells: int, text: Path) -> None:
    """Short records under many column names would cost far more than their bytes."""
    if cells > 2 * CHUNK_CELLS + CELLS_A_BYTE * text.stat().st_size:
        raise TooLargeError("nearly all its cells are missing. Leave out the columns that few records fill.")


def cell_schema(width: int) -> dict[str, type[pl.DataType]]:
    return {str(position): pl.String for position in range(width)}


def frame_of(
    rows: Sequence[Sequence[str | None]], lines: list[int], faults: list[str | None], width: int
) -> pl.DataFrame:
    """Rows of exactly `width` cells as a chunk."""
    cells = pl.DataFrame(list(zip(*rows, strict=True)), schema=cell_schema(width), orient="col")
    return cells.with_columns(line=pl.Series(lines, dtype=pl.Int64), fault=pl.Series(faults, dtype=pl.String))
