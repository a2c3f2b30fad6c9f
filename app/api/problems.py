"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.errors import InvalidInputError, NextpickError

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS = 10
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_PLAINER = {
    "extra_forbidden": "There is no such field. Check its spelling against /docs",
    "missing": "This field is required",
}


class Fault(TypedDict):
    # The place in the request's list, counted from 0.
    row: int | None
    field: str | None
    detail: str


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    row: NotRequired[int]
    field: NotRequired[str]
    errors: NotRequired[list[Fault]]


class InvalidRequestError(InvalidInputError):
    """What pydantic found, without the values: they may be card numbers or customers' ids."""

    def __init__(self, errors: Sequence[Mapping[str, Any]]) -> None:
        self.faults = [_fault(error) for error in errors[:MOST_FAULTS]]
        first = self.faults[0]
        place = f"{first['field']}: " if first["field"] else ""
        super().__init__(f"{place}{first['detail']}.", row=first["row"], field=first["field"])


def _fault(error: Mapping[str, Any]) -> Fault:
    path = list(error["loc"])
    row = path.pop(0) if path and isinstance(path[0], int) else None
    detail = _PLAINER.get(error["type"], error["msg"].removeprefix("Value error, ")).rstrip(".")
    if error["type"] == "extra_forbidden" and path in (["item_id"], ["item_ids"]):
        detail += ". A list takes `item_id`, repeated, in a URL, and `item_ids` in a body"
    return {"row": row, "field": ".".join(str(step)[:80] for step in path) or None, "detail": detail}


def problem_response(error: NextpickError) -> Response:
    detail = error.detail if error.row is None else f"Row {error.row}: {error.detail}"
    extras = {"row": error.row, "field": error.field, "errors": getattr(error, "faults", None)}
    wait = getattr(error, "retry_after", None)
    headers = {"Retry-After": str(wait)} if wait else _HEADERS.get(error.status)
    return _response(error.status, detail, headers, extras)


def _response(
    status: int, detail: str, headers: Mapping[str, str] | None, extras: Mapping[str, Any]
) -> Response:
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    problem |= {name: value for name, value in extras.items() if value is not None}
    return Response(orjson.dumps(problem), status, headers, MEDIA_TYPE)


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(NextpickError)
    async def domain_error(_request: Request, error: NextpickError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid_request(_request: Request, error: RequestValidationError) -> Response:
        # The first step says only whether it was the body, the query or the path.
        faults = [{**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()]
        return problem_response(InvalidRequestError(faults))

    @app.exception_handler(HTTPException)
    async def routing_error(_request: Request, error: HTTPException) -> Response:
        return _response(error.status_code, f"{error.detail}. /docs lists every route.", error.headers, {})


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}
