"""A pass over a workbook's XML for what its reader does not tell: the memory it would take, and error cells."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.errors import TooLargeError
from app.files.table import require_size

# The reader holds every cell of the used rectangle, filled or not, in 32 bytes.
MOST_CELLS = 60_000_000
BLOCK = 4 << 20
CELL_REFERENCE = r"""\sr=["'][A-Za-z]*[0-9]+"""
ERROR_CELL = (
    r'<c r="(?P<column>[A-Z]{1,3})(?P<line>[0-9]{1,7})"[^>]* t="e"[^>]*>'
    r"(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(?P<error>#[^<]*)"
)
SHARED_TEXT_REFERENCE = r"""\st=["']s["'][^>]*>\s*<(?:\w+:)?v>[0-9]+"""


def survey(path: Path, max_bytes: int) -> dict[str, pl.DataFrame]:
    """The cells that show an error, by sheet. Refuses a small workbook that would fill the memory.

    A cell in a far corner claims the whole rectangle, and a shared text is copied into each cell.
    """
    errors: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    most_cells = min(MOST_CELLS, max_bytes // 8)
    with zipfile.ZipFile(path) as archive:
        lengths, text_bytes = _shared_text_lengths(archive), 0
        for name in archive.namelist():
            rows, columns = 0.0, 0
            for block in _blocks(archive, name):
                text = pl.Series([block.decode(errors="replace")])
                cells = text.str.extract_all(CELL_REFERENCE).item().str.slice(4)
                rows = max(rows, _numbers(cells).max(initial=0))
                columns = max(
                    [columns, *map(_column_number, cells.str.strip_chars_end("0123456789").unique())]
                )
                if rows * columns > most_cells:
                    raise TooLargeError(f"a sheet spans over {most_cells:,} cells. Save it as CSV.")
                shared = _numbers(text.str.extract_all(SHARED_TEXT_REFERENCE).item())
                text_bytes += int(lengths[shared[shared < len(lengths)].astype(np.int64)].sum())
                require_size(text_bytes, max_bytes)
                if b't="e"' in block:
                    errors[name].append(_error_cells(text))
        parts = _sheet_parts(archive) if errors else {}
    return {sheet: pl.concat(errors[part]) for sheet, part in parts.items() if part in errors}


def _error_cells(text: pl.Series) -> pl.DataFrame:
    cells = text.str.extract_all(ERROR_CELL).item().str.extract_groups(ERROR_CELL).struct.unnest()
    columns = pl.Series(map(_column_number, cells["column"]), dtype=pl.Int64) - 1
    found: pl.DataFrame = cells.with_columns(pl.col("line").cast(pl.Int64), column=columns)
    return found


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    files = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
    return {
        sheet.get("name", ""): files.get(link, "")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Cut before a cell or a shared text where there is one."""
    rest = b""
    with archive.open(name) as file:
        while block := file.read(BLOCK):
            block = rest + block
            cut = max(block.rfind(b"<c ", -BLOCK // 2), block.rfind(b"<si>", -BLOCK // 2))
            block, rest = (block[:cut], block[cut:]) if cut > 0 else (block, b"")
            yield block
    yield rest


def _shared_text_lengths(archive: zipfile.ZipFile) -> NDArray[np.int64]:
    """With their markup, which is near enough."""
    starts, done = [], 0
    for name in archive.namelist():
        if name.lower() == "xl/sharedstrings.xml":
            for block in _blocks(archive, name):
                found = re.finditer(rb"<(?:\w+:)?si[\s/>]", block)
                starts.append(done + np.fromiter((match.start() for match in found), np.int64))
                done += len(block)
    return np.diff(np.concatenate([*starts, [done]]))


def _numbers(references: pl.Series) -> NDArray[np.float64]:
    return references.str.extract(r"([0-9]+)$").cast(pl.Float64).to_numpy()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1][:4]))
