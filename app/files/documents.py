"""JSON: one object a line, a list of objects, or such a list inside a wrapper."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

import orjson
import polars as pl

from app.errors import InvalidInputError
from app.files.table import CHUNK_BYTES, MOST_COLUMNS, Chunk, Table, chunk_rows
from app.files.text import TextFile

BLOCK = 1 << 20
# An object whose first list holds objects, with only plain values or flat objects before it.
WRAPPER = re.compile(r'\s*\{(?:"(?:[^"\\]|\\.)*+"|\{[^{}]*+\}|[^"\[{}])*+\[(?=\s*\{)')
GAP = re.compile(r"[\s,]*")

# The line on which a record starts, its length, and the record or what is wrong with it.
Parsed = tuple[int, int, dict[str, Any] | str]


def open_documents(text: TextFile) -> Table:
    with text.open(newline=None) as file:
        start = file.read(BLOCK)
    first, _, rest = start.lstrip().partition("\n")
    second = rest.lstrip().partition("\n")[0]
    is_list = first.startswith("[") or WRAPPER.match(start)
    by_line = _is_whole_line(first) if second else not is_list
    # A broken first line is one bad row, if the second shows what the file is.
    by_line = by_line or (_is_whole_line(second) and not is_list)
    parse = _parse_lines if by_line else _parse_stream

    def records() -> Iterator[Parsed]:
        with text.open(newline=None) as file:
            yield from parse(file)

    # A key may first appear in the last record.
    keys: dict[str, Any] = {}
    for line, _, record in records():
        if isinstance(record, dict):
            keys.update(record)
        elif not keys and line > 100:
            break
        if len(keys) > MOST_COLUMNS:
            raise InvalidInputError(f"it has over {MOST_COLUMNS} different keys. Write one object a record.")
    headers = list(keys)
    if not headers and (stray := next(records(), None)):
        raise InvalidInputError(f"{stray[2] or 'the record is empty'}.", row=stray[0])

    def chunks() -> Iterator[Chunk]:
        size, done, held = text.path.stat().st_size, 0, 0
        batch: list[Parsed] = []
        most_rows = chunk_rows(len(headers))
        for parsed in records():
            batch.append(parsed)
            held += parsed[1]
            if len(batch) == most_rows or held > CHUNK_BYTES:
                yield _frame(batch, headers), (done := done + held) / size
                batch, held = [], 0
        if batch:
            yield _frame(batch, headers), 1.0

    return Table("jsonl" if by_line else "json", headers, chunks, encoding=text.encoding)


def _frame(batch: list[Parsed], headers: list[str]) -> pl.DataFrame:
    lines, _, found = zip(*batch, strict=True)
    records: list[dict[str, Any]] = [{} if isinstance(record, str) else record for record in found]
    return pl.DataFrame(
        [
            *(_cells(str(n), [record.get(key) for record in records]) for n, key in enumerate(headers)),
            pl.Series("line", lines, pl.Int64),
            pl.Series("fault", [record if isinstance(record, str) else None for record in found], pl.String),
        ]
    )


def _cells(name: str, values: list[Any]) -> pl.Series:
    is_text = set(map(type, values)) <= {str, type(None)}
    return pl.Series(name, values if is_text else list(map(cell_text, values)), pl.String)


def _is_whole_line(line: str) -> bool:
    return line.startswith("{") and line.rstrip().endswith("}")


def cell_text(value: Any) -> str | None:
    """Lists and objects stay JSON. A whole number is its digits, even where it was written 17850.0."""
    if value is None or isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer() and 0 < abs(value) < 2**53:
        return str(int(value))
    return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False, default=str)


def _checked(value: Any, text: str) -> dict[str, Any] | str:
    if not isinstance(value, dict):
        return 'a record must be an object, such as {"user_id": "1", "item_id": "7"}'
    if "\\ud" in text or "\\uD" in text:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return "its text holds half of a surrogate pair; write the whole character"
    return value


def _parse_lines(file: TextIO) -> Iterator[Parsed]:
    for line, text in enumerate(iter(partial(file.readline, CHUNK_BYTES), ""), 1):
        if text.isspace():
            continue
        try:
            value = orjson.loads(text)
            # orjson would round an id of more than 64 bits, and refuses the NaN that Python writes.
            if isinstance(value, dict) and not (
                float in map(type, value.values())
                and any(type(v) is float and abs(v) > 9e18 for v in value.values())
            ):
                yield line, len(text), value
                continue
        except orjson.JSONDecodeError:
            pass
        try:
            yield line, len(text), _checked(json.loads(text.rstrip().removesuffix(",")), text)
        except (ValueError, RecursionError) as error:
            yield line, len(text), f"it is not valid JSON ({getattr(error, 'msg', 'too long or too deep')})"


def _parse_stream(file: TextIO) -> Iterator[Parsed]:
    """Decodes record by record, so a list of any length fits in memory."""
    decoder, text = json.JSONDecoder(), file.read(BLOCK)
    wrapper = WRAPPER.match(text)
    opening = wrapper or re.match(r"\s*\[", text)
    at = opening.end() if opening else 0
    line = 1 + text.count("\n", 0, at)
    while True:
        gap = GAP.match(text, at)
        start = gap.end() if gap else at
        if opening and text.startswith("]", start):
            rest = text[start + 1 :] + file.read(BLOCK)
            if re.search(r"\[\s*\{", rest) if wrapper else rest.strip():
                raise InvalidInputError("more follows the list of records. Keep one list a file.", row=line)
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if len(text) - at < CHUNK_BYTES and (more := file.read(BLOCK)):
                text, at = text[at:] + more, 0
                continue
            if start == len(text) and not opening:
                return
            raise InvalidInputError(
                f"it is not valid JSON ({getattr(error, 'msg', 'too long or too deep')}). Export it again.",
                row=line + text.count("\n", at, getattr(error, "pos", start)),
            ) from error
        line += text.count("\n", at, start)
        yield line, end - at, _checked(value, text[start:end])
        line, at = line + text.count("\n", start, end), end
