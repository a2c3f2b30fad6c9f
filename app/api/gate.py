"""The way in for every /v1 request: key, size and freshness, and then its route."""

import logging
import re
from collections.abc import Iterable

from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.direct import DirectCall, parse_json
from app.api.problems import problem_response
from app.api.routing import DirectRoute
from app.errors import InvalidInputError, NextpickError, TooLargeError
from app.shop.shop import Shop

log = logging.getLogger(__name__)

# The one route whose body is a file, which it streams and limits itself.
UPLOAD_PATH = "/v1/imports"
_JSON = (b"content-type", b"application/json")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Gate:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._direct = {
            (method, route.path): DirectCall(route)
            for route in routes
            if isinstance(route, DirectRoute)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            return await self._app(scope, receive, send)
        shop: Shop = scope["state"]["shop"]
        path, headers = scope["path"], dict(scope["headers"])
        try:
            caller = shop.keys.caller(_key(headers))
            direct = self._direct.get((scope["method"], path))
            if direct:
                caller.require(direct.role)
            has_json = scope["method"] != "GET" and path != UPLOAD_PATH
            body = await _body(receive, headers, shop.settings.max_body_bytes) if has_json else b""
            if shop.is_stale:
                await shop.refreshed()
            if direct:
                answer = await direct(shop, caller, scope["query_string"], body)
                length = (b"content-length", b"%d" % len(answer))
                await send({"type": "http.response.start", "status": 200, "headers": [_JSON, length]})
                return await send({"type": "http.response.body", "body": answer})
            if _CONTROL_CHARACTER.search(path):
                raise InvalidInputError("The path has a control character, which no id or name has.")
            if body:
                parse_json(body)  # FastAPI's own parser lets NaN and broken Unicode through.
        except ClientDisconnect:
            return None
        except Exception as error:
            return await problem_response(_as_known(error))(scope, receive, send)
        scope["state"]["caller"] = caller
        if has_json:
            # Keys travel in headers and never in cookies, so a body is JSON whatever it is labelled.
            scope["headers"] = [_JSON, *(header for header in scope["headers"] if header[0] != _JSON[0])]
            receive = _replaying(body, receive)
        return await self._app(scope, receive, send)


def _key(headers: dict[bytes, bytes]) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key")


async def _body(receive: Receive, headers: dict[bytes, bytes], limit: int) -> bytes:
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


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _as_known(error: Exception) -> NextpickError:
    if isinstance(error, NextpickError):
        return error
    log.error("A request failed unexpectedly.", exc_info=error)
    return NextpickError("Something went wrong in nextpick. Its log has the details.")
