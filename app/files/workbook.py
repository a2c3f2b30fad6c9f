"""Excel workbooks as tables. A sheet is read whole, so its size is checked first."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from app.errors import InvalidInputError, TooLargeError
from app.files.headers import HeaderFinder
from app.files.table import CHUNK_ROWS, HEAD_ROWS, Chunk, Table

# The reader holds every cell of the used rectangle, filled or not, in 32 bytes.
MOST_CELLS = 60_000_000
BLOCK = 4 << 20
CELL_REFERENCE = r"""\sr=["'][A-Za-z]*\d+"""


def open_workbook(path: Path, sheet: str | None, finder: HeaderFinder, max_bytes: int) -> Table:
    _require_bounded(path)
    try:
        # The reader goes by a path's ending, which an upload lacks.
        book = fastexcel.read_excel(path.read_bytes())
        name, frame = _choose_sheet(book, sheet, finder)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f"it cannot be read as a workbook ({cause}). Save it again.") from error
    if frame.estimated_size() > max_bytes:
        raise TooLargeError(f"its cells hold more than {max_bytes:,} bytes. Split it, or raise the limit.")
    place = finder.find(_head(frame))
    body = frame.slice(place.first_row)

    def chunks() -> Iterator[Chunk]:
        for start in range(0, body.height, CHUNK_ROWS):
            yield body.slice(start, CHUNK_ROWS), min((start + CHUNK_ROWS) / body.height, 1)

    return Table("xlsx", place.headers, chunks, place.unnamed_rows, unit="row", sheet=name)


def _require_bounded(path: Path) -> None:
    """One stray cell in a far corner would make the reader claim the whole rectangle."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            rows, columns, tail = 0.0, 0, b""
            with archive.open(member) as file:
                while block := file.read(BLOCK):
                    if "sheets/" not in member.filename:
                        continue
                    text = pl.Series([(tail + block).decode(errors="replace")])
                    found = text.str.extract_all(CELL_REFERENCE).explode().drop_nulls().str.slice(4)
                    numbers = found.str.extract(r"(\d+)").cast(pl.Float64).to_numpy()
                    rows = max(rows, numbers.max(initial=0))
                    letters = found.str.strip_chars_end("0123456789").unique()
                    columns, tail = max([columns, *map(_column_number, letters)]), block[-32:]
                    if rows * columns > MOST_CELLS:
                        raise TooLargeError(f"a sheet spans over {MOST_CELLS:,} cells. Save it as CSV.")


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1][:4]))


def _choose_sheet(
    book: fastexcel.ExcelReader, wanted: str | None, finder: HeaderFinder
) -> tuple[str, pl.DataFrame]:
    names = book.sheet_names
    if wanted is not None:
        if wanted not in names and re.fullmatch(r"[1-9]\d{0,3}", wanted) and int(wanted) <= len(names):
            wanted = names[int(wanted) - 1]
        if wanted not in names:
            raise InvalidInputError(
                f'it has no sheet "{wanted}". Pass --sheet with one of: {", ".join(names)}.'
            )
        return wanted, _load(book, wanted)
    filled, fitting = [], {}
    for name in names:
        frame = _load(book, name)
        if frame.height:
            filled.append(name)
        if any(map(finder.is_complete, _head(frame))):
            # Only the first is kept: a second one ends in the question below.
            fitting[name] = frame.clear() if fitting else frame
    if len(fitting) == 1:
        return fitting.popitem()
    if len(filled) == 1:
        return filled[0], _load(book, filled[0])
    if not filled:
        raise InvalidInputError("its sheets are empty.")
    raise InvalidInputError(
        f"it has several sheets. Pass --sheet with one of: {', '.join(fitting or filled)}."
    )


def _load(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """The sheet's filled rows as text, with their numbers."""
    frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if frame.is_empty():
        return pl.DataFrame()
    frame.columns = [str(position) for position in range(frame.width)]
    filled = pl.any_horizontal(pl.exclude("line").is_not_null())
    return frame.with_columns(line=pl.int_range(1, frame.height + 1)).filter(filled)


def _head(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row[:-1]] for row in frame.head(HEAD_ROWS).rows()]
