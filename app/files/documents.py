"""JSON: one object a line, a list of objects, or such a list inside a wrapper."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson
import polars as pl

from app.errors import InvalidInputError
from app.files.table import CHUNK_BYTES, MOST_COLUMNS, Chunk, Table, cell_schema, chunk_rows, require_filled
from app.files.text import TextFile

BLOCK = 1 << 20
# As much text as is parsed in one call: its records still fit in the cache.
STRETCH = BLOCK // 4
RECORDS_AT_ONCE = 4000
# An object whose first list holds objects, with only plain values or flat objects before it.
WRAPPER = re.compile(r'\s*\{(?:"(?:[^"\\]|\\.)*+"|\{[^{}]*+\}|[^"\[{}])*+\[(?=\s*\{)')
LONG_NUMBER = r"[:,\[]\s*-?[0-9]{19,}[\s,}\]]"
GAP = re.compile(r"[\s,]*")
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str)

Record = dict[str, Any]
# The line on which a record starts, its length, and the record or what is wrong with it.
Parsed = tuple[int, int, Record | str]


def open_documents(text: TextFile, scratch: Path) -> Table:
    """Parses the whole file into `scratch` first, since a key may first appear in the last record."""
    with text.open(newline=None) as file:
        by_line = _has_a_record_a_line(file.read(BLOCK))
        file.seek(0)
        keys: dict[str, str] = {}
        frames = _line_frames(file, keys) if by_line else _frames(_parse_stream(file), keys)
        paths: list[Path] = []
        rows = 0
        for frame in _gathered(frames, keys):
            if not keys:
                raise _no_record(frame["line"][0], frame["fault"][0])
            require_filled((rows := rows + frame.height) * len(keys), text.path)
            paths.append(scratch / f"records-{len(paths)}.arrow")
            frame.write_ipc(paths[-1], compression="lz4")

    def chunks() -> Iterator[Chunk]:
        columns = pl.DataFrame(schema=cell_schema(len(keys)))
        for done, path in enumerate(paths, 1):
            for frame in pl.read_ipc(path.read_bytes()).iter_slices(chunk_rows(len(keys))):
                yield pl.concat([columns, frame], how="diagonal"), done / len(paths)

    return Table("jsonl" if by_line else "json", list(keys), chunks, encoding=text.encoding)


def _has_a_record_a_line(start: str) -> bool:
    first, _, rest = start.lstrip().partition("\n")
    second = rest.lstrip().partition("\n")[0]
    is_list = first.startswith("[") or WRAPPER.match(start)
    by_line = _is_whole_line(first) if second else not is_list
    # A broken first line is one bad row, if the second shows what the file is.
    return by_line or (_is_whole_line(second) and not is_list)


def _no_record(line: int, fault: str | None) -> InvalidInputError:
    return InvalidInputError(f"{fault or 'the record is empty'}.", row=line)


def _gathered(frames: Iterator[pl.DataFrame], keys: dict[str, str]) -> Iterator[pl.DataFrame]:
    """Few records are parsed at a time, which keeps them in the cache; many are checked at a time."""
    held: list[pl.DataFrame] = []
    rows = size = 0.0
    for frame in frames:
        if held and (rows + frame.height > chunk_rows(len(keys)) or size > CHUNK_BYTES):
            yield pl.concat(held, how="diagonal")
            held, rows, size = [], 0, 0
        held.append(frame)
        rows, size = rows + frame.height, size + frame.estimated_size()
    if held:
        yield pl.concat(held, how="diagonal")


def _line_frames(file: TextIO, keys: dict[str, str]) -> Iterator[pl.DataFrame]:
    line = 1
    while block := file.read(STRETCH) + file.readline(CHUNK_BYTES):
        texts = block.removesuffix("\n").split("\n")
        if len(texts[-1]) >= CHUNK_BYTES:
            raise InvalidInputError(
                f"a line is longer than {CHUNK_BYTES:,} characters. Write one record a line.",
                row=line + len(texts) - 1,
            )
        if (records := _plain_records(map(orjson.loads, texts), block)) is None:
            yield from _frames(_parse_lines(texts, line), keys)
        else:
            for start in range(0, len(texts), RECORDS_AT_ONCE):
                part = records[start : start + RECORDS_AT_ONCE]
                yield _frame(part, range(line + start, line + start + len(part)), [None] * len(part), keys)
        line += len(texts)


def _plain_records(parsing: Iterable[Any], text: str) -> list[Record] | None:
    """The quick way. orjson refuses the NaN that Python writes, and would round an id beyond 64 bits."""
    try:
        records = list(parsing)
    except orjson.JSONDecodeError:
        return None
    if set(map(type, records)) != {dict} or pl.Series([text]).str.contains(LONG_NUMBER).any():
        return None
    return records


def _frames(parsed: Iterator[Parsed], keys: dict[str, str]) -> Iterator[pl.DataFrame]:
    while True:
        lines, records, faults, held = [], [], [], 0
        for line, length, found in islice(parsed, RECORDS_AT_ONCE):
            lines.append(line)
            records.append({} if isinstance(found, str) else found)
            faults.append(found if isinstance(found, str) else None)
            if (held := held + length) > BLOCK:
                break
        if not lines:
            return
        yield _frame(records, lines, faults, keys)


def _frame(
    records: list[Record], lines: Sequence[int], faults: list[str | None], keys: dict[str, str]
) -> pl.DataFrame:
    """`keys` gives each key's column, and gains the new ones."""
    present = dict.fromkeys(chain.from_iterable(records))
    if not present and len(records) == RECORDS_AT_ONCE:
        raise _no_record(lines[0], faults[0])
    if len(keys.keys() | present) > MOST_COLUMNS:
        raise InvalidInputError(f"it has over {MOST_COLUMNS} different keys. Write one object a record.")
    columns = [
        _cells(keys.setdefault(key, str(len(keys))), [record.get(key) for record in records])
        for key in present
    ]
    return pl.DataFrame([*columns, pl.Series("line", lines, pl.Int64), pl.Series("fault", faults, pl.String)])


def _cells(name: str, values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types - {str}:
        spelling = str if types == {int} else cell_text
        values = [value if value is None else spelling(value) for value in values]
    return pl.Series(name, values, pl.String)


def _is_whole_line(line: str) -> bool:
    return line.startswith("{") and line.rstrip().endswith("}")


def cell_text(value: Any) -> str | None:
    """Lists and objects stay JSON. A whole number is its digits, even where it was written 17850.0."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(int(value) if value.is_integer() and 0 < abs(value) < 2**53 else value)
    if type(value) is int:
        return str(value)
    try:
        return _ENCODER.encode(value)
    except RecursionError:
        raise InvalidInputError("a value is nested too deep. Write flat records.") from None


def _checked(value: Any, text: str) -> Record | str:
    if not isinstance(value, dict):
        return 'a record must be an object, such as {"user_id": "1", "item_id": "7"}'
    if "\\ud" in text or "\\uD" in text:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return "its text holds half of a surrogate pair; write the whole character"
    return value


def _parse_lines(texts: list[str], first_line: int) -> Iterator[Parsed]:
    for line, text in enumerate(texts, first_line):
        if not text.strip():
            continue
        try:
            yield line, len(text), _checked(json.loads(text.rstrip().removesuffix(",")), text)
        except (ValueError, RecursionError) as error:
            yield line, len(text), f"it is not valid JSON ({getattr(error, 'msg', 'too long or too deep')})"


def _flat_records(stretch: str, first_line: int) -> Iterator[Parsed] | None:
    """A stretch of a list at once, if each brace in it opens a record and so tells its line."""
    records = _plain_records(chain.from_iterable(map(orjson.loads, [f"[{stretch}]"])), stretch)
    if records is None or len(records) != stretch.count("{"):
        return None
    characters = np.frombuffer(stretch.encode(), np.uint8)
    breaks, braces = (np.flatnonzero(characters == ord(mark)) for mark in "\n{")
    return zip(
        (first_line + breaks.searchsorted(braces)).tolist(), repeat(len(stretch) // len(records)), records
    )


def _parse_stream(file: TextIO) -> Iterator[Parsed]:
    """Decodes record by record, so a list of any length fits in memory."""
    decoder, text = json.JSONDecoder(), file.read(BLOCK)
    wrapper = WRAPPER.match(text)
    opening = wrapper or re.match(r"\s*\[", text)
    at = tried = opening.end() if opening else 0
    line = 1 + text.count("\n", 0, at)
    while True:
        gap = GAP.match(text, at)
        start = gap.end() if gap else at
        if opening and text.startswith("]", start):
            rest = text[start + 1 :] + file.read(BLOCK)
            if re.search(r"\[\s*\{", rest) if wrapper else rest.strip():
                raise InvalidInputError("more follows the list of records. Keep one list a file.", row=line)
            return
        if start >= tried and (tried := text.rfind("}", start, start + STRETCH) + 1):
            line, at = line + text.count("\n", at, start), start
            if flat := _flat_records(stretch := text[start:tried], line):
                yield from flat
                line, at = line + stretch.count("\n"), tried
                continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if len(text) - at < CHUNK_BYTES and (more := file.read(max(BLOCK, len(text) - at))):
                text, at, tried = text[at:] + more, 0, 0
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
