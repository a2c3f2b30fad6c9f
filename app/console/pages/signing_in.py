"""Signing in with a key, and out again."""

from starlette.responses import RedirectResponse, Response

from app.console import sessions
from app.console.visit import Pages, Visit, go_to
from app.errors import ForbiddenError, UnauthorizedError

pages = Pages()


@pages.get("/sign-in", is_open=True)
def ask_for_key(visit: Visit) -> Response:
    return visit.page("sign_in.html", error=None)


@pages.post("/sign-in", is_open=True)
def sign_in(visit: Visit) -> Response:
    try:
        caller = visit.shop.keys.caller(visit.text("key").strip().encode())
        caller.require("admin")
    except UnauthorizedError:
        return visit.page("sign_in.html", 401, error="This is not a key of this shop.")
    except ForbiddenError as error:
        return visit.page("sign_in.html", 403, error=error.detail)
    response = RedirectResponse(sessions.page_within(visit.text("next")), 303)
    sessions.begin(visit.shop, visit.request, response, caller.key_id)
    return response


@pages.post("/sign-out")
def sign_out(_visit: Visit) -> Response:
    response = go_to("/sign-in")
    sessions.end(response)
    return response
