"""Request ids, the request log, request metrics and the limit on open requests.

Every request passes through here, so this only adds to plain lists; others read them later.
"""

import itertools
import logging
import re
import secrets
from bisect import bisect_left
from collections.abc import Awaitable, Iterable
from http import HTTPMethod
from time import perf_counter

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.problems import problem_response
from app.errors import NextpickError, UnavailableError
from app.shop.counts import BOUNDS
from app.shop.shop import Shop

log = logging.getLogger(__name__)

OTHER = "other"
# Always answered, and not logged.
PROBES = frozenset({"/healthz", "/readyz", "/metrics"})
# Counted for a caller who left before the answer, as nginx does.
CALLER_LEFT = 499
_ID_HEADER = b"x-request-id"
_is_usable_id = re.compile(rb"[\w.:-]{1,64}").fullmatch
_METHODS = frozenset(method.value for method in HTTPMethod)


def observed(app: ASGIApp, routes: Iterable[BaseRoute]) -> ASGIApp:
    paths = {getattr(route, "path", OTHER) for route in routes}
    id_pattern, numbers = secrets.token_hex(6).encode() + b"-%x", itertools.count(1)

    async def observe(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await _live(app, scope, receive, send)
        started, status, path = perf_counter(), CALLER_LEFT, scope["path"]
        shop: Shop = scope["state"]["shop"]
        metrics = shop.metrics
        for name, request_id in scope["headers"]:
            if name == _ID_HEADER and _is_usable_id(request_id):
                break
        else:
            request_id = id_pattern % next(numbers)
        logs.request_id.set(request_id)

        # Unannotated and not a coroutine itself: either would cost every request a microsecond.
        def send_with_id(message):  # type: ignore[no-untyped-def]
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_ID_HEADER, request_id)]
            return send(message)

        metrics.open_requests += 1
        try:
            if metrics.open_requests > shop.settings.max_open_requests and path not in PROBES:
                await _turn_away(scope, receive, send_with_id)
            else:
                await app(scope, receive, send_with_id)
        except Exception:
            status = 500
            raise
        finally:
            seconds = perf_counter() - started
            metrics.open_requests -= 1
            route = path if path in paths else getattr(scope.get("route"), "path", None) or OTHER
            method = scope["method"] if scope["method"] in _METHODS else OTHER
            series = metrics.requests[method, route, status]
            series[bisect_left(BOUNDS, seconds)] += 1
            series[-1] += seconds
            if path not in PROBES:
                metrics.request_log.add(request_id, method, route, status, seconds)

    return observe


def _turn_away(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    error = UnavailableError("More requests are under way than this server takes. Try again shortly.")
    return problem_response(error)(scope, receive, send)


async def _live(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Logs a failed start or stop itself, since Starlette would hand uvicorn the whole traceback as text."""

    async def send_without_traceback(message: Message) -> None:
        await send({"type": message["type"]})

    try:
        await app(scope, receive, send_without_traceback)
    except NextpickError as error:
        log.error(error.detail)
        raise
    except Exception:
        log.exception("The application could not start or stop.")
        raise
