"""What every page shares: the session, the limits, a fresh shop, and errors as pages."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from app.api.bodies import read_body
from app.api.problems import MEDIA_TYPE, InvalidRequestError, problem_response
from app.console import forms, sessions
from app.console.rendering import link, render
from app.console.sessions import Session
from app.errors import InvalidInputError, NextpickError, TooLargeError, UnauthorizedError
from app.records import Name
from app.shop.shop import Shop

log = logging.getLogger(__name__)

MOST_FORM_BYTES = 256 << 10
TOKEN_HEADER = "x-form-token"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NAME = TypeAdapter[str](Name)


@dataclass
class Visit:
    shop: Shop
    request: Request
    # The query of a GET or an upload, or the form of a POST.
    given: ImmutableMultiDict[str, str]
    session: Session | None = None

    def text(self, name: str, default: str = "") -> str:
        return self.given.get(name) or default

    def name(self, field: str = "name") -> str:
        """The name of a model, a scenario, a job or a key, checked before it reaches the database."""
        try:
            return _NAME.validate_python(self.text(field))
        except ValidationError:
            raise InvalidInputError(
                f"{field}: Use up to 64 letters, digits, dots, dashes and underscores, beginning with a "
                "letter or a digit.",
                field=field,
            ) from None

    def values(self, fields: list[forms.Field], prefix: str = "") -> dict[str, Any]:
        return forms.values_of(fields, self.given, prefix, self.shop.settings)

    def paging(self, limit: int) -> dict[str, Any]:
        return {"limit": min(limit, self.shop.settings.max_n), "cursor": self.text("cursor") or None}

    def page(self, template: str, status: int = 200, /, **facts: Any) -> Response:
        return HTMLResponse(render(template, visit=self, **facts), status)


Page = Callable[[Visit], Response]


def go_to(path: str, /, **query: object) -> Response:
    return RedirectResponse(link(path, **query), 303)


def known_error(error: NextpickError | ValidationError) -> NextpickError:
    return InvalidRequestError(error.errors()) if isinstance(error, ValidationError) else error


def attempt(part: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """One part of a page, whose failure is told in its place as `error`."""
    try:
        return {"error": None} | part(*arguments)
    except (NextpickError, ValidationError) as error:
        return {"error": known_error(error).detail}


class Pages:
    """A page is a plain function of a visit. It runs in a thread, and for an admin unless it is `open`."""

    def __init__(self, prefix: str = "/console") -> None:
        self.routes: list[Route] = []
        self._prefix = prefix

    def get(self, path: str, *, is_open: bool = False) -> Callable[[Page], Page]:
        return self._adding("GET", path, is_open, is_form=False)

    def post(self, path: str, *, is_open: bool = False, is_form: bool = True) -> Callable[[Page], Page]:
        return self._adding("POST", path, is_open, is_form)

    def _adding(self, method: str, path: str, is_open: bool, is_form: bool) -> Callable[[Page], Page]:
        def add(page: Page) -> Page:
            async def endpoint(request: Request) -> Response:
                visit = Visit(request.state.shop, request, request.query_params)
                try:
                    await _admit(visit, is_open, is_form)
                    response = await run_in_threadpool(page, visit)
                except (NextpickError, ValidationError) as error:
                    response = await run_in_threadpool(_failure, visit, known_error(error))
                except Exception:
                    log.exception("A console page failed unexpectedly.")
                    unknown = NextpickError("This page failed. The log has the details.")
                    response = await run_in_threadpool(_failure, visit, unknown)
                response.headers.update(HEADERS)
                return response

            self.routes.append(Route(self._prefix + path, endpoint, methods=[method], name=page.__name__))
            return page

        return add


async def _admit(visit: Visit, is_open: bool, is_form: bool) -> None:
    request = visit.request
    if changes := request.method == "POST":
        sessions.refuse_other_sites(request)
    await visit.shop.refreshed()
    visit.session = sessions.session_of(visit.shop, request)
    if visit.session is None and not is_open:
        raise UnauthorizedError("The session has ended. Load the page again to sign in.")
    if is_form:
        visit.given = await _form(request)
    if changes and visit.session and not is_open:
        visit.session.require_token(request.headers.get(TOKEN_HEADER) or visit.text("form_token"))


async def _form(request: Request) -> ImmutableMultiDict[str, str]:
    try:
        body = await read_body(request.receive, dict(request.scope["headers"]), MOST_FORM_BYTES)
    except TooLargeError:
        raise TooLargeError(f"A form may have {MOST_FORM_BYTES:,} bytes. Use the API for more.") from None
    except ClientDisconnect:
        raise InvalidInputError("The form broke off before its end.") from None
    return ImmutableMultiDict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def _failure(visit: Visit, error: NextpickError) -> Response:
    request = visit.request
    if MEDIA_TYPE in request.headers.get("accept", ""):
        return problem_response(error)
    if isinstance(error, UnauthorizedError) and request.method != "POST":
        query = request.scope["query_string"].decode(errors="replace")
        return go_to("/sign-in", next=f"{request.scope['path']}?{query}".rstrip("?"))
    return visit.page("error.html", error.status, title=HTTPStatus(error.status).phrase, detail=error.detail)
