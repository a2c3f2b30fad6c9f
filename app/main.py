"""Builds the application from settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.types import ASGIApp

from app.api import (
    evaluations,
    feedback,
    files,
    health,
    items,
    jobs,
    keys,
    lists,
    models,
    overview,
    predictions,
    scenarios,
    users,
    validity,
)
from app.api.gate import Gate
from app.api.observation import observed
from app.api.openapi import Api
from app.api.problems import answer_with_problems
from app.console import site
from app.settings import Settings
from app.shop.shop import Shop

ROUTERS = [
    lists.direct,
    predictions.direct,
    scenarios.router,
    feedback.direct,
    feedback.router,
    items.direct,
    items.router,
    users.router,
    files.router,
    models.router,
    evaluations.router,
    jobs.router,
    validity.router,
    keys.router,
    overview.router,
    health.router,
]


def create_app(settings: Settings | None = None, *, when_ready: Callable[[], None] = lambda: None) -> ASGIApp:
    settings = settings or Settings()

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Shop]]:
        with Shop(settings) as shop, shop.serving():
            when_ready()
            yield {"shop": shop}

    api = Api(
        title="nextpick",
        summary="Post what customers do; ask what to show next.",
        version=version("nextpick"),
        servers=[{"url": "/"}],
        lifespan=lifespan,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    answer_with_problems(api)
    api.add_route("/openapi.json", api.send_document, include_in_schema=False)
    for router in ROUTERS:
        api.include_router(router)
    api.router.routes += site.routes
    routes = [route for router in ROUTERS for route in router.routes]
    return observed(Gate(api, routes, settings), routes)
