"""Console sessions: a signed cookie that names a key, and what keeps other sites from using it."""

import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from app.errors import ForbiddenError
from app.records import SECOND, now
from app.shop.shop import Shop

COOKIE = "nextpick_session"
COOKIE_PATH = "/console"
LIFETIME_SECONDS = 12 * 3600


class Session(NamedTuple):
    key_id: str
    # Goes into every form. Another site can neither read it nor work it out.
    form_token: str

    def require_token(self, given: str) -> None:
        if not secrets.compare_digest(given.encode(), self.form_token.encode()):
            raise ForbiddenError("This form is from another session. Load the page again.")


def begin(shop: Shop, request: Request, response: Response, key_id: str) -> None:
    claim = f"{key_id}.{now() // SECOND + LIFETIME_SECONDS}.{secrets.token_hex(8)}"
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    cookie = f"{claim}.{shop.secret.sign('console', claim)}"
    response.set_cookie(
        COOKIE, cookie, LIFETIME_SECONDS, path=COOKIE_PATH, secure=is_secure, httponly=True, samesite="lax"
    )


def end(response: Response) -> None:
    response.delete_cookie(COOKIE, COOKIE_PATH, httponly=True)


def session_of(shop: Shop, request: Request) -> Session | None:
    """None unless the cookie is this shop's, is in date, and names a key that is still an admin's."""
    claim, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
    if not shop.secret.verifies("console", claim, signature):
        return None
    key_id, expires, _ = claim.split(".")
    caller = shop.keys.by_id(key_id)
    if caller is None or caller.role != "admin" or int(expires) < now() // SECOND:
        return None
    return Session(key_id, shop.secret.sign("console form", claim))


def refuse_other_sites(request: Request) -> None:
    """Browsers send Sec-Fetch-Site only over HTTPS or to localhost, and otherwise Origin must do."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    elif origin := headers.get("origin"):
        is_own = origin.partition("://")[2] in (headers.get("host"), headers.get("x-forwarded-host"))
    else:
        is_own = True
    if not is_own:
        raise ForbiddenError(
            "This request came from another site, so it was refused. "
            "If a proxy stands in front, have it pass on the Host header."
        )


def page_within(target: str) -> str:
    """Where to go after signing in, which is never another site."""
    is_within = target.startswith(f"{COOKIE_PATH}/") and ".." not in urlsplit(target).path
    return target if is_within else COOKIE_PATH
