"""Text tables: comma, semicolon, tab, bar or :: between the cells."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, islice
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from app.errors import InvalidInputError
from app.files.headers import HeaderFinder
from app.files.options import FileFormat
from app.files.table import (
    CHUNK_BYTES,
    CHUNK_CELLS,
    HEAD_ROWS,
    Chunk,
    Table,
    cell_schema,
    chunk_rows,
    frame_of,
    require_filled,
)
from app.files.text import TextFile, share_read

# Parsers split on one character, so this one stands in for "::".
UNIT_SEPARATOR = "\x1f"
DELIMITERS = (",", ";", "\t", "|", UNIT_SEPARATOR)
SNIFFED_CHARACTERS = 8192
LONGEST_LINE = 8 << 20
TOO_MANY_CELLS = "it has more cells than the table has columns; put quotes around text that holds a delimiter"
STRAY_QUOTE = 'quotes do not pair up; write a quote inside quoted text as "", or pass --no-quotes'
# A header is looked for among this many records, empty ones included.
HEAD_RECORDS = 10_000

csv.field_size_limit(LONGEST_LINE)


class Record(NamedTuple):
    line: int
    next_line: int
    cells: list[str]
    fault: str | None = None


def open_delimited(text: TextFile, delimiter: str | None, finder: HeaderFinder, *, quotes: bool) -> Table:
    delimiter = delimiter or _sniff(text.start(SNIFFED_CHARACTERS))
    dialect = _Dialect(delimiter, quotes=quotes and delimiter != "::")
    with text.open() as file:
        head = islice(dialect.records(_lines(file), 1), HEAD_RECORDS)
        records = list(islice((record for record in head if any(record.cells)), HEAD_ROWS))
    place = finder.find([record.cells for record in records])
    named = place.unnamed_rows is None
    first_line = records[place.first_row - 1].next_line if named else records[place.first_row].line
    body = _Body(text, dialect, len(place.headers), first_line)
    form: FileFormat = "tsv" if delimiter == "\t" else "dat" if delimiter == "::" else "csv"
    return Table(
        form, place.headers, body.chunks, place.unnamed_rows, encoding=text.encoding, delimiter=delimiter
    )


def _sniff(start: str) -> str:
    """The delimiter under which the rows are most alike. A table of one column gets the first."""
    sample = "".join(islice(filter(str.strip, io.StringIO(start, newline="")), HEAD_ROWS))
    sample = sample.replace("::", UNIT_SEPARATOR).replace("\0", "")
    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in DELIMITERS]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = max(dialects, key=lambda dialect: scores[dialect].Q or 0)
    return str(best.delimiter).replace(UNIT_SEPARATOR, "::")


def _line(file: io.TextIOWrapper) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InvalidInputError(
            f"a line is longer than {LONGEST_LINE:,} characters. Write one record a line."
        )
    return line


def _lines(file: io.TextIOWrapper) -> Iterator[str]:
    """Whole lines, until they are as long together as one may be."""
    characters = LONGEST_LINE
    while characters > 0 and (line := _line(file)):
        characters -= len(line)
        yield line


def _count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quotes: bool

    @property
    def separator(self) -> str:
        return UNIT_SEPARATOR if self.delimiter == "::" else self.delimiter

    def records(self, lines: Iterator[str], line: int) -> Iterator[Record]:
        """One by one, which is slow. A stray quote costs only its own line."""
        taken: list[str] = []
        again: deque[str] = deque()

        def feed() -> Iterator[str]:
            while text := (again.popleft() if again else next(lines, "")):
                taken.append(text)
                yield text.replace(self.delimiter, self.separator)

        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        while True:
            try:
                for cells in csv.reader(
                    feed(), delimiter=self.separator, quoting=quoting, strict=True, skipinitialspace=True
                ):
                    yield Record(line, line := line + len(taken), cells)
                    taken.clear()
                return
            except csv.Error:
                yield Record(line, line := line + 1, [taken[0]], STRAY_QUOTE)
                again.extendleft(reversed(taken[1:]))
                taken.clear()

    def encloses(self, block: bytes) -> bool:
        """Whether any cell may be in quotes. Inch marks, as in 12" wide, enclose nothing."""
        if not (self.quotes and b'"' in block):
            return False
        return block.startswith(b'"') or any(f'{edge}"'.encode() in block for edge in f"{self.delimiter}\n ")

    def is_regular(self, block: bytes) -> bool:
        """Whether it follows RFC 4180. Polars can merge rows silently where it does not."""
        if self.delimiter == " " or (b"\r" in block and block.count(b"\r") != block.count(b"\r\n")):
            return False
        if not self.encloses(block):
            return True
        text = np.frombuffer(b"\n" + block + b"\n", np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        # An opening quote follows the start of a cell or a closing one, and the other way round.
        edges = list(f'"\r\n{self.delimiter}'.encode())
        beside = text[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
        return len(quotes) % 2 == 0 and bool(np.isin(beside, edges).all())


@dataclass(frozen=True)
class _Body:
    text: TextFile
    dialect: _Dialect
    width: int
    first_line: int

    def chunks(self) -> Iterator[Chunk]:
        line = self.first_line
        with self.text.open() as file:
            for _ in range(line - 1):
                _line(file)
            while block := self._next_block(file):
                require_filled((line + (count := _count_lines(block))) * self.width, self.text.path)
                # Short lines under a wide header would make a small block a vast frame.
                if count * self.width > CHUNK_CELLS or not self.dialect.is_regular(block):
                    lines = chain(io.StringIO(block.decode(), newline=""), iter(partial(_line, file), ""))
                    for frame in self._parse_by_record(lines, line):
                        require_filled(frame["line"][-1] * self.width, self.text.path)
                        yield frame, share_read(file)
                    return
                frame, line = self._parse(block, line)
                yield frame, share_read(file)

    def _next_block(self, file: io.TextIOWrapper) -> bytes:
        """Whole lines in UTF-8, ending outside quotes if that is near."""
        parts = [file.read(CHUNK_BYTES), _line(file)]
        more = _lines(file)
        quotes = sum(part.count('"') for part in parts if self.dialect.quotes and '"' in part)
        while quotes % 2 and (line := next(more, "")):
            parts.append(line)
            quotes += line.count('"')
        return "".join(parts).encode()

    def _parse(self, block: bytes, line: int) -> tuple[pl.DataFrame, int]:
        quoted, separator = self.dialect.encloses(block), self.dialect.separator
        if separator == UNIT_SEPARATOR:
            block = block.replace(b"::", separator.encode())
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
        if quoted and (breaks := _count_lines(block)) > count - (not block.endswith(b"\n")):
            inner = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)).cast(pl.Int64)
            lines, count = lines + inner.cum_sum() - inner, breaks
        frame = frame.with_columns(line=lines)
        if frame[overflow].null_count() < frame.height:
            too_long = pl.col(overflow).str.strip_chars() != ""
            frame = frame.with_columns(fault=pl.when(too_long).then(pl.lit(TOO_MANY_CELLS)))
        return frame.drop(overflow), line + count

    def _parse_by_record(self, lines: Iterator[str], line: int) -> Iterator[pl.DataFrame]:
        records, padding = self.dialect.records(lines, line), [""] * self.width
        for batch in batched(records, chunk_rows(self.width), strict=False):
            yield frame_of(
                [(record.cells + padding)[: self.width] for record in batch],
                [record.line for record in batch],
                [
                    r.fault or (TOO_MANY_CELLS if "".join(r.cells[self.width :]).strip() else None)
                    for r in batch
                ],
                self.width,
            )
