"""Request ids, the request log and request metrics."""

from starlette.types import ASGIApp


def observed(app: ASGIApp) -> ASGIApp:
    return app
