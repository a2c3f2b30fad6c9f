"""The way in for every /v1 request: freshness, key, rate and size, and then its route."""

import asyncio
import logging
import re
from collections.abc import Iterable

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bodies import LARGEST_BODY_ON_LOOP, parse_json, read_body, replaying
from app.api.credentials import Credentials
from app.api.direct import DirectCall
from app.api.problems import problem_response
from app.api.routing import DirectRoute
from app.errors import ForbiddenError, InvalidInputError, NextpickError
from app.settings import Settings
from app.shop import public
from app.shop.shop import Shop

log = logging.getLogger(__name__)

GUARDED_PATHS = ("/v1/", "/metrics")
# The one route whose body is a file, which it streams and limits itself.
UPLOAD_PATH = "/v1/imports"
# What browsers allow a beacon.
LARGEST_PUBLIC_BODY = 64 * 1024
_JSON = (b"content-type", b"application/json")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Gate:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute], settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._credentials = Credentials(settings)
        self._direct = {
            (method, route.path): DirectCall(route)
            for route in routes
            if isinstance(route, DirectRoute)
            for method in route.methods or ()
        }
        self._guarded: ASGIApp = self._admit
        if self._credentials.origins:
            self._guarded = CORSMiddleware(
                self._admit,
                allow_origins=self._credentials.origins,
                allow_methods=["*"],
                allow_headers=["Authorization", "X-API-Key", "X-Request-ID"],
                # A beacon always asks for this. It opens nothing, as no guarded route reads a cookie.
                allow_credentials=True,
                expose_headers=["Retry-After", "X-Request-ID"],
                max_age=7200,
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"].startswith(GUARDED_PATHS)
        await (self._guarded if is_guarded else self._app)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        shop: Shop = scope["state"]["shop"]
        path, headers, limit = scope["path"], dict(scope["headers"]), self._settings.max_body_bytes
        try:
            # First, so that a key which was revoked a moment ago is refused.
            if shop.is_stale:
                await shop.refreshed()
            caller = self._credentials.caller(shop, scope, headers)
            direct = self._direct.get((scope["method"], path))
            if caller.role == "public" and direct and direct.is_public:
                limit = min(limit, LARGEST_PUBLIC_BODY)
            elif direct:
                caller.require(direct.role)
            elif caller.role == "public":
                raise ForbiddenError("A public key may only ask for item lists and post events.")
            has_json = scope["method"] != "GET" and path != UPLOAD_PATH
            body = await read_body(receive, headers, limit) if has_json else b""
            if caller.role == "public":
                public.charge_for_size(shop, caller, len(body) + len(scope["query_string"]))
            if direct:
                answer = await direct(shop, caller, scope["query_string"], body)
                length = (b"content-length", b"%d" % len(answer))
                await send({"type": "http.response.start", "status": 200, "headers": [_JSON, length]})
                return await send({"type": "http.response.body", "body": answer})
            if _CONTROL_CHARACTER.search(path):
                raise InvalidInputError("The path has a control character, which no id or name has.")
            # FastAPI's own parser lets NaN, broken Unicode and any size through.
            if len(body) > LARGEST_BODY_ON_LOOP:
                await asyncio.to_thread(parse_json, body, self._settings)
            elif body:
                parse_json(body, self._settings)
        except ClientDisconnect:
            return None
        except Exception as error:
            return await problem_response(_as_known(error))(scope, receive, send)
        scope["state"]["caller"] = caller
        if has_json:
            # Keys never travel in cookies, so a body is JSON whatever it is labelled.
            scope["headers"] = [_JSON, *(header for header in scope["headers"] if header[0] != _JSON[0])]
            receive = replaying(body, receive)
        return await self._app(scope, receive, send)


def _as_known(error: Exception) -> NextpickError:
    if isinstance(error, NextpickError):
        return error
    log.error("A request failed unexpectedly.", exc_info=error)
    return NextpickError("Something went wrong in nextpick. Its log has the details.")
