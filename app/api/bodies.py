"""Reading a JSON body, and refusing one that is too large or too deep before anything works on it."""

from itertools import chain
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from app.errors import InvalidInputError, TooLargeError
from app.settings import Settings

# A larger body takes some milliseconds to check, which the event loop cannot spare.
LARGEST_BODY_ON_LOOP = 256 * 1024
# Each level of a filter is an object and a list, and a filter lies at most this deep in a request.
_LEVELS_AROUND_A_FILTER = 16
# Lists such as `exclude` are not rows, so a low limit on rows does not shorten them.
_LONGEST_OPTION = 10_000
_CONTAINERS_PER_ROW = 50
# Validation spends microseconds on each fault, and any value may be one.
_VALUES_PER_ROW = 5
_TOO_MANY_PARTS = "The body has too many parts. Split it, or use POST /v1/imports."


async def read_body(receive: Receive, headers: dict[bytes, bytes], limit: int) -> bytes:
    chunks, size, more = [], 0, int(headers.get(b"content-length", 0)) <= limit
    while more and size <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
    if size > limit or not chunks:
        raise TooLargeError(f"A JSON request may have {limit:,} bytes. Split it, or use POST /v1/imports.")
    return b"".join(chunks)


def replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def parse_json(body: bytes, settings: Settings, *, holds_rows: bool = False) -> Any:
    """Whoever says that it `holds_rows` of a flat type must stop validating at the first bad one."""
    room = max(settings.max_rows, _LONGEST_OPTION)
    # Millions of empty lists would take seconds just to parse. Brackets in text count too, which is harmless.
    containers = body.count(b"{") + body.count(b"[")
    if containers > _CONTAINERS_PER_ROW * room:
        raise TooLargeError(_TOO_MANY_PARTS)
    try:
        given = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError(
            f"The body is not JSON in UTF-8: {error.msg}, at line {error.lineno}, column {error.colno}."
        ) from None
    if isinstance(given, list):
        check_length(given, settings.max_rows)
        if holds_rows:
            if len(body) > LARGEST_BODY_ON_LOOP:
                check_length(max((row for row in given if type(row) is dict), key=len, default=[]), room)
            return given
    if isinstance(given, list | dict):
        _check_shape(given, containers, room, settings.max_filter_depth)
    return given


def _check_shape(given: Any, most_containers: int, room: int, filter_depth: int) -> None:
    level, count = [given], 0
    for _ in range(2 * filter_depth + _LEVELS_AROUND_A_FILTER):
        check_length(max(level, key=len), room)
        count, most_containers = count + sum(map(len, level)), most_containers - len(level)
        if count > _VALUES_PER_ROW * room:
            raise TooLargeError(_TOO_MANY_PARTS)
        if not most_containers:
            return
        values = chain.from_iterable(each.values() if type(each) is dict else each for each in level)
        if not (level := [value for value in values if type(value) is dict or type(value) is list]):
            return
    raise InvalidInputError(f"The body nests too deeply. A filter may be {filter_depth} deep.")


def check_length(container: list[Any] | dict[str, Any], limit: int) -> None:
    if len(container) > limit:
        raise TooLargeError(
            f"A request may have {limit:,} rows or values in a list. Split it, or use POST /v1/imports."
        )
