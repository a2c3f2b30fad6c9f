"""Excel workbooks, written row by row."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import polars as pl
import xlsxwriter

from app.errors import TooLargeError

MOST_ROWS = 1_048_575
LONGEST_CELL = 32_767
# Readers round a number's cell to this many decimals, so finer numbers are written as text.
DECIMALS = 9


def write_workbook(path: Path, title: str, headers: Sequence[str], frames: Iterable[pl.DataFrame]) -> None:
    with xlsxwriter.Workbook(
        path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    ) as book:
        # A fixed date, so that equal content gives equal bytes.
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = book.add_worksheet(title)
        sheet.write_row(0, 0, headers)
        written = 0
        for frame in frames:
            if written + frame.height > MOST_ROWS:
                raise TooLargeError(f"A sheet holds {MOST_ROWS:,} rows at most. Export as CSV or Parquet.")
            for row, cells in enumerate(frame.iter_rows(), written + 1):
                for column, cell in enumerate(cells):
                    if isinstance(cell, bool):
                        sheet.write_boolean(row, column, cell)
                    elif isinstance(cell, int | float) and _fits_a_number_cell(cell):
                        sheet.write_number(row, column, cell)
                    elif cell is not None:
                        if len(text := str(cell)) > LONGEST_CELL:
                            raise TooLargeError(
                                f"The {headers[column]} in row {row + 1} has more than the {LONGEST_CELL:,} "
                                "characters that a cell holds. Export as CSV or Parquet."
                            )
                        sheet.write_string(row, column, text)
            written += frame.height


def _fits_a_number_cell(number: float) -> bool:
    return round(number, DECIMALS) == number == float(f"{number:.15g}")
