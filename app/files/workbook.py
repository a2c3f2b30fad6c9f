"""Excel workbooks as tables. A sheet is read whole, so its size is checked first."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from app.errors import InvalidInputError
from app.files.headers import HeaderFinder
from app.files.table import CHUNK_ROWS, HEAD_ROWS, Chunk, Table
from app.files.workbook_survey import survey


def open_workbook(path: Path, sheet: str | None, finder: HeaderFinder, max_bytes: int) -> Table:
    try:
        errors = survey(path, max_bytes)
        # The reader goes by a path's ending, which an upload lacks.
        book = fastexcel.read_excel(path.read_bytes())
        name, frame = _choose_sheet(book.sheet_names, partial(_load, book, errors), sheet, finder)
    except (fastexcel.FastExcelError, ParseError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f"it cannot be read as a workbook ({cause}). Save it again.") from error
    place = finder.find(_head(frame))
    body = frame.slice(place.first_row)

    def chunks() -> Iterator[Chunk]:
        for start in range(0, body.height, CHUNK_ROWS):
            yield body.slice(start, CHUNK_ROWS), min((start + CHUNK_ROWS) / body.height, 1)

    return Table("xlsx", place.headers, chunks, place.unnamed_rows, unit="row", sheet=name)


def _choose_sheet(
    names: list[str], load: Callable[[str], pl.DataFrame], wanted: str | None, finder: HeaderFinder
) -> tuple[str, pl.DataFrame]:
    if wanted is not None:
        if wanted not in names and re.fullmatch(r"[1-9]\d{0,3}", wanted) and int(wanted) <= len(names):
            wanted = names[int(wanted) - 1]
        if wanted not in names:
            raise InvalidInputError(
                f'it has no sheet "{wanted}". Pass --sheet with one of: {", ".join(names)}.'
            )
        return wanted, load(wanted)
    filled = []
    fitting: dict[str, pl.DataFrame] = {}
    for name in names:
        frame = load(name)
        if frame.height:
            filled.append(name)
        if any(map(finder.is_complete, _head(frame))):
            # Only the first is kept: a second one ends in the question below.
            fitting[name] = frame.clear() if fitting else frame
    if len(fitting) == 1:
        return fitting.popitem()
    if len(filled) == 1:
        return filled[0], load(filled[0])
    if not filled:
        raise InvalidInputError("its sheets are empty.")
    raise InvalidInputError(
        f"it has several sheets. Pass --sheet with one of: {', '.join(fitting or filled)}."
    )


def _load(book: fastexcel.ExcelReader, errors: dict[str, pl.DataFrame], name: str) -> pl.DataFrame:
    """The sheet's filled rows as text, with their numbers."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    frame = sheet.to_polars()
    if frame.is_empty():
        return pl.DataFrame()
    frame.columns = [str(position) for position in range(frame.width)]
    if name in errors:
        # The reader leaves #REF! empty, which would pass for a guest or for no price.
        for position, column in enumerate(sheet.selected_columns):
            cells = errors[name].filter(
                pl.col("line").is_between(1, frame.height), column=column.absolute_index
            )
            frame.replace_column(position, frame[str(position)].scatter(cells["line"] - 1, cells["error"]))
    filled = pl.any_horizontal(pl.exclude("line").is_not_null())
    return frame.with_columns(line=pl.int_range(1, frame.height + 1)).filter(filled)


def _head(frame: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row[:-1]] for row in frame.head(HEAD_ROWS).rows()]
