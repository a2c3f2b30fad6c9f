"""What a Parquet file's footer says of its size, read before any page is unpacked. Polars does not tell."""

import io
from pathlib import Path
from typing import Any

from app.errors import InvalidInputError, TooLargeError

LONGEST_FOOTER = 16 << 20
# Groups in a schema; a list takes two.
DEEPEST = 32
# Thrift's compact protocol: its types, and the numbers of the fields in parquet.thrift.
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, _MAP, STRUCT = range(1, 13)
SCHEMA, CHILDREN, ROW_GROUPS, COLUMNS, METADATA, VALUES, UNPACKED_BYTES = 2, 5, 4, 1, 3, 5, 6


def unpacked_size(path: Path) -> int:
    """In bytes, and at least two a value: even as CSV, each would take a character and a delimiter."""
    try:
        footer = _value(_footer(path), STRUCT, 0)
        _require_shallow([element.get(CHILDREN, 0) for element in footer[SCHEMA]])
        chunks = [column[METADATA] for group in footer[ROW_GROUPS] for column in group[COLUMNS]]
        return sum(max(chunk[UNPACKED_BYTES], 2 * chunk[VALUES], 0) for chunk in chunks)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InvalidInputError(
            "it cannot be read as Parquet (its end is damaged). Export it again."
        ) from error


def _footer(path: Path) -> io.BytesIO:
    with path.open("rb") as file:
        end = file.seek(max(path.stat().st_size - 8, 0))
        length = int.from_bytes(file.read(4), "little")
        if file.read() != b"PAR1" or length > end:
            raise ValueError
        if length > LONGEST_FOOTER:
            raise TooLargeError("it has too many row groups or columns. Write it with larger row groups.")
        file.seek(end - length)
        return io.BytesIO(file.read(length))


def _require_shallow(children: list[int]) -> None:
    """The schema is a tree in preorder, with each node's number of children."""
    awaited: list[int] = []
    for count in children:
        while awaited and awaited[-1] <= 0:
            awaited.pop()
        if awaited:
            awaited[-1] -= 1
        awaited.append(count)
        if len(awaited) > DEEPEST:
            raise InvalidInputError("a column is nested too deep. Write flat records.")


def _value(data: io.BytesIO, kind: int, depth: int) -> Any:
    """Whole numbers, lists, and structs by field number. Other values are passed over."""
    if depth > DEEPEST:
        raise ValueError
    if kind in (I16, I32, I64):
        zigzag = _varint(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (LIST, SET):
        count, member = divmod(data.read(1)[0], 16)
        return [_value(data, member, depth + 1) for _ in range(_varint(data) if count == 15 else count)]
    if kind == STRUCT:
        fields, number = {}, 0
        while header := data.read(1)[0]:
            step, member = divmod(header, 16)
            number = number + step if step else _value(data, I16, depth)
            # A truth value in a struct is all in its header.
            fields[number] = member not in (TRUE, FALSE) and _value(data, member, depth + 1)
        return fields
    length = _varint(data) if kind == BINARY else {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}[kind]
    if len(data.read(length)) < length:
        raise ValueError
    return None


def _varint(data: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = data.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError
