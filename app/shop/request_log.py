"""The request log. Lines are written behind the requests, and a busy server writes only so many."""

import logging
from collections import deque
from typing import NamedTuple

log = logging.getLogger("app.requests")

# Between two flushes, which are a second apart.
MOST_LINES = 50
SLOW_SECONDS = 1


class Entry(NamedTuple):
    request_id: bytes
    method: str
    # The route's pattern: a path or a query would hold ids and keys.
    route: str
    status: int
    seconds: float


class RequestLog:
    """Server errors and slow requests have an allowance of their own, so that no flood hides them."""

    def __init__(self) -> None:
        self._routine: deque[Entry] = deque()
        self._notable: deque[Entry] = deque()
        self._left_out = self._reported = 0

    def add(self, request_id: bytes, method: str, route: str, status: int, seconds: float) -> None:
        waiting = self._notable if status >= 500 or seconds >= SLOW_SECONDS else self._routine
        if len(waiting) < MOST_LINES:
            waiting.append(Entry(request_id, method, route, status, seconds))
        else:
            self._left_out += 1

    def flush(self) -> None:
        for waiting, level in ((self._routine, logging.INFO), (self._notable, logging.WARNING)):
            for entry in [waiting.popleft() for _ in range(len(waiting))]:
                facts = entry._asdict() | {
                    "request_id": entry.request_id.decode(),
                    "seconds": round(entry.seconds, 6),
                }
                log.log(level, "Request", extra={"facts": facts})
        if count := self._left_out - self._reported:
            self._reported += count
            log.info("More requests than the log takes", extra={"facts": {"left_out": count}})
