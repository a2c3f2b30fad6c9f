"""What a spool would store, in forms that are easy to compare."""

import io
from datetime import datetime
from pathlib import Path

import xlsxwriter

from app.records import EPOCH, Kind

BUILT_IN_TYPES = tuple(kind.name.lower() for kind in Kind)
SAMPLES = Path(__file__).parent / "samples"
# Pieces of text that some format or spreadsheet gives a meaning.
PRINTABLE = [
    *"=+-@' \",;|\\{}[]<>&#aZ0é\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{LINE SEPARATOR}＝😀",
    *("::", "NULL", "007", "1.2E+11", "true", "_x000D_", "_x005F_", "Total", "item_id", "1,234"),
    *("<r>", "</r>", "#N/A"),
]
CONTROLS = [*"\t\r\n\x00\x1f\x85", "\r\n"]


def at(text):
    return (datetime.fromisoformat(text + "Z") - EPOCH) // datetime.resolution


def column(spool, name, start=0, size=3):
    batches = spool.batches(start, size)
    return [value for batch in batches for value in getattr(batch, name) or [None] * len(batch)]


def events(spool, names="user_ids item_ids types times values prices basket_ids"):
    return list(zip(*(column(spool, name) for name in names.split()), strict=True))


def items(spool):
    return [item for batch in spool.batches(0, 2) for item in batch]


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()
