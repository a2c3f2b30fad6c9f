"""The way in to /console and /docs. Their code is loaded by the first visit, so a server starts without it."""

import asyncio

from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send


class Site:
    def __init__(self) -> None:
        self._router: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._router = self._router or await asyncio.to_thread(_loaded)
        await self._router(scope, receive, send)


def _loaded() -> ASGIApp:
    from app.console.sections import router

    return router


routes: list[BaseRoute] = [
    Route("/", RedirectResponse("/console", 303)),
    *(Route(path, Site()) for path in ("/console", "/console/{page:path}", "/docs")),
]
