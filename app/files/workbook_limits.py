"""Refusing small workbooks that would fill the memory when read."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.errors import TooLargeError
from app.files.table import require_size

# The reader holds every cell of the used rectangle, filled or not, in 32 bytes.
MOST_CELLS = 60_000_000
BLOCK = 4 << 20
CELL_REFERENCE = r"""\sr=["'][A-Za-z]*[0-9]+"""
SHARED_TEXT_REFERENCE = r"""\st=["']s["'][^>]*>\s*<(?:\w+:)?v>[0-9]+"""


def require_bounded(path: Path, max_bytes: int) -> None:
    """A cell in a far corner claims the whole rectangle, and a shared text is copied into each cell."""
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
