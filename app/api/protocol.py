"""How uvicorn speaks HTTP for nextpick: a limit on a request's head, no upgrades, and refusals as problems."""

from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.problems import problem_response
from app.errors import MalformedRequestError, NextpickError, TooLargeError

# The most that httptools parses.
LONGEST_URL = 65_535
# uvicorn sets none. It counts whole reads, which may also hold 256 KB of the request before.
LARGEST_HEAD = 512 * 1024
_TOO_LONG = (
    f"The URL or the headers are too long. A URL may have {LONGEST_URL:,} bytes; use POST for long lists."
)
_NOT_HTTP = "This is not valid HTTP. Percent-encode the ids in a URL, and send one Host header."


class Protocol(HttpToolsProtocol):
    _head_bytes = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            is_too_long = len(getattr(self, "url", b"")) > LONGEST_URL
            self._refuse(TooLargeError(_TOO_LONG) if is_too_long else MalformedRequestError(_NOT_HTTP))
        else:
            is_head_complete = self.cycle is not None and self.cycle.scope is self.scope
            self._head_bytes = 0 if is_head_complete else self._head_bytes + len(data)
            if self._head_bytes > LARGEST_HEAD:
                self._refuse(TooLargeError(_TOO_LONG))

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request whose body the parser is about to skip."""
        return True

    def _decline_upgrade(self, rest: bytes | memoryview) -> None:
        """Java's client offers HTTP/2 with every request. Read again without the offer, it keeps its body."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            self._refuse(MalformedRequestError("nextpick is not a proxy."))
            return
        headers = (b": ".join(header) for header in self.headers if header[0] != b"upgrade")
        start = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([start, *headers, b"", rest]))

    def _refuse(self, error: NextpickError) -> None:
        response = problem_response(error)
        status = f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}".encode()
        headers = map(b": ".join, [*response.raw_headers, (b"connection", b"close")])
        self.transport.write(b"\r\n".join([status, *headers, b"", response.body]))
        self.transport.close()


SERVER_OPTIONS: dict[str, Any] = {
    "http": Protocol,
    "lifespan": "on",
    # uvicorn's access log and its WebSocket log print query strings, which hold ids and keys.
    "access_log": False,
    "ws": "none",
    # NEXTPICK_PROXY_HOPS says whom to believe.
    "proxy_headers": False,
    "server_header": False,
}
