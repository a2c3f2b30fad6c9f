"""Text tables: comma, semicolon, tab, bar, space or :: between the cells."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from app.errors import InvalidInputError
from app.files.headers import HeaderFinder
from app.files.options import FileFormat
from app.files.table import CHUNK_BYTES, CHUNK_ROWS, HEAD_ROWS, Chunk, Table, cell_schema, frame_of

DELIMITERS = ("::", "\t", ";", ",", "|", " ")
# Parsers split on one character, so this one stands in for "::".
UNIT_SEPARATOR = "\x1f"
HEAD_BYTES = 1 << 20
TOO_MANY_CELLS = "it has more cells than the table has columns; put quotes around text that holds a delimiter"
OPEN_QUOTE = 'a quote is not closed; write a quote inside quoted text as ""'


class Record(NamedTuple):
    line: int
    cells: list[str]
    fault: str | None = None


def open_delimited(path: Path, delimiter: str | None, encoding: str, finder: HeaderFinder) -> Table:
    with path.open("rb") as file:
        start = file.read(HEAD_BYTES)
    head = io.BytesIO(start.removeprefix(codecs.BOM_UTF8)).readlines()
    if len(start) == HEAD_BYTES:
        head.pop()
    samples = {
        candidate: list(islice((r for r in _records(head, candidate, 1) if any(r.cells)), HEAD_ROWS))
        for candidate in ([delimiter] if delimiter else DELIMITERS)
    }
    delimiter = max(samples, key=lambda candidate: _fit(samples[candidate], candidate, finder))
    records = samples[delimiter]
    if not records:
        raise InvalidInputError("it holds no table. Check that the export has finished.")
    place = finder.find([record.cells for record in records])
    first_line = records[place.first_row].line if place.first_row < len(records) else len(head) + 1
    if place.unnamed_rows is None:
        header = records[place.first_row - 1]
        first_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
    offset = sum(map(len, head[: first_line - 1])) + (3 if start.startswith(codecs.BOM_UTF8) else 0)
    body = _Body(path, delimiter, len(place.headers), offset, first_line)
    form: FileFormat = "tsv" if delimiter == "\t" else "dat" if delimiter == "::" else "csv"
    return Table(form, place.headers, body.chunks, place.unnamed_rows, encoding=encoding, delimiter=delimiter)


def _fit(records: list[Record], delimiter: str, finder: HeaderFinder) -> tuple[int, float]:
    """The right delimiter shows known column names or, failing that, rows of one width."""
    if not records:
        return 0, 0
    width, count = Counter(len(record.cells) for record in records).most_common(1)[0]
    evenness = count / len(records) if width > 1 else 0
    known = max(finder.known_names(record.cells) for record in records)
    if delimiter == " ":
        # Spaces also part the words of names and titles, so they come last.
        return 0, evenness / 10
    return (known if known > 1 else 0), evenness or (0.2 if known and delimiter == "," else 0)


def _records(lines: Iterable[bytes], delimiter: str, line: int) -> Iterator[Record]:
    """The forgiving, slow reader: a stray quote costs its own line at most."""
    texts = (raw.decode() for raw in lines)
    if delimiter == "::":
        for number, text in enumerate(texts, line):
            yield Record(number, text.rstrip("\r\n").split("::"))
        return
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while text := (again.popleft() if again else next(texts, "")):
            taken.append(text)
            yield text

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True):
                yield Record(line, cells)
                line += len(taken)
                taken.clear()
            return
        except csv.Error:
            cells = [re.sub(r'^\s*"([^"]*)"\s*$', r"\1", c) for c in taken[0].rstrip("\r\n").split(delimiter)]
            unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in cells)
            yield Record(line, cells, OPEN_QUOTE if unclosed else None)
            line += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()


@dataclass(frozen=True)
class _Body:
    path: Path
    delimiter: str
    width: int
    offset: int
    first_line: int

    def chunks(self) -> Iterator[Chunk]:
        size, line = self.path.stat().st_size, self.first_line
        with self.path.open("rb") as file:
            file.seek(self.offset)
            while block := self._next_block(file):
                if not self._is_regular(block):
                    file.seek(-len(block), io.SEEK_CUR)
                    records = _records(file, self.delimiter, line)
                    while batch := list(islice(records, CHUNK_ROWS)):
                        yield self._from_records(batch), file.tell() / size
                    return
                frame, line = self._parse(block, line)
                yield frame, file.tell() / size

    def _is_quoted(self, block: bytes) -> bool:
        return self.delimiter != "::" and b'"' in block

    def _next_block(self, file: io.BufferedReader) -> bytes:
        """Whole lines, ending outside quotes if that is near."""
        parts = [file.read(CHUNK_BYTES), file.readline(CHUNK_BYTES)]
        if len(parts[1]) == CHUNK_BYTES:
            raise InvalidInputError(f"a line is longer than {CHUNK_BYTES:,} bytes. Write one record a line.")
        quotes = sum(part.count(b'"') for part in parts if self._is_quoted(part))
        limit = file.tell() + HEAD_BYTES
        while quotes % 2 and file.tell() < limit and (more := file.readline(CHUNK_BYTES)):
            parts.append(more)
            quotes += more.count(b'"')
        return b"".join(parts)

    def _is_regular(self, block: bytes) -> bool:
        """Whether quotes follow RFC 4180. Polars can merge rows silently when they do not."""
        if self.delimiter == " ":
            return False
        if not self._is_quoted(block):
            return True
        text = np.frombuffer(b"\n" + block + b"\n", np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        # An opening quote follows the start of a cell or a closing one, and the other way round.
        edges = list(f'"\n{self.delimiter}'.encode())
        before, after = text[quotes[::2] - 1], quotes[1::2] + 1
        after += (text[after] == ord("\r")) & (text[np.minimum(after + 1, len(text) - 1)] == ord("\n"))
        return bool(
            len(quotes) % 2 == 0 and np.isin(before, edges).all() and np.isin(text[after], edges).all()
        )

    def _parse(self, block: bytes, line: int) -> tuple[pl.DataFrame, int]:
        quoted, separator = self._is_quoted(block), self.delimiter
        if separator == "::":
            block, separator = block.replace(b"::", UNIT_SEPARATOR.encode()), UNIT_SEPARATOR
        # One column more than the table has catches the rows that are too long.
        schema, overflow = cell_schema(self.width + 1), str(self.width)
        frame = pl.read_csv(
            separator.join(f'"{name}"' if quoted else name for name in schema).encode() + b"\n" + block,
            separator=separator,
            schema=schema,
            quote_char='"' if quoted else None,
            truncate_ragged_lines=True,
        )
        lines, count = pl.int_range(line, line + frame.height), frame.height
        if quoted and (breaks := block.count(b"\n")) > count - (not block.endswith(b"\n")):
            inner = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)).cast(pl.Int64)
            lines, count = lines + inner.cum_sum() - inner, breaks
        frame = frame.with_columns(line=lines)
        if frame[overflow].null_count() < frame.height:
            too_long = pl.col(overflow).str.strip_chars() != ""
            frame = frame.with_columns(fault=pl.when(too_long).then(pl.lit(TOO_MANY_CELLS)))
        return frame.drop(overflow), line + count

    def _from_records(self, records: list[Record]) -> pl.DataFrame:
        padding = [""] * self.width
        return frame_of(
            [(record.cells + padding)[: self.width] for record in records],
            [record.line for record in records],
            [
                r.fault or (TOO_MANY_CELLS if "".join(r.cells[self.width :]).strip() else None)
                for r in records
            ],
            self.width,
        )
