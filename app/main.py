"""Builds the application from settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.types import ASGIApp

from app.api import feedback, files, health, items, jobs, lists, models, overview, users
from app.api.gate import Gate
from app.api.openapi import Api
from app.api.problems import answer_with_problems
from app.settings import Settings
from app.shop.shop import Shop

ROUTERS = [
    lists.direct,
    feedback.direct,
    feedback.router,
    items.direct,
    items.router,
    users.router,
    files.router,
    models.router,
    jobs.router,
    overview.router,
    health.router,
]


def create_app(settings: Settings | None = None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Shop]]:
        with Shop(settings or Settings()) as shop, shop.serving():
            yield {"shop": shop}

    api = Api(
        title="nextpick",
        summary="Post what customers do; ask what to show next.",
        version=version("nextpick"),
        lifespan=lifespan,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    answer_with_problems(api)
    for router in ROUTERS:
        api.include_router(router)
    return Gate(api, [route for router in ROUTERS for route in router.routes])
