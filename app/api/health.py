"""/healthz and /readyz, which need no key, and /metrics."""

from typing import TypedDict

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from app.api.problems import documented
from app.api.routing import CurrentShop, GuardedRoute, needs
from app.shop.exposition import MEDIA_TYPE, exposition

router = APIRouter(tags=["Operations"])


class Health(TypedDict):
    status: str


@router.get("/healthz", openapi_extra={"security": []})
async def health() -> Health:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def readiness() -> Health:
    """Reads can be served. The port opens only once they can, and they need no database after that."""
    return {"status": "ready"}


def metrics(shop: CurrentShop) -> PlainTextResponse:
    """For Prometheus, summed over this server's processes."""
    return PlainTextResponse(exposition(shop), media_type=MEDIA_TYPE)


router.add_api_route(
    "/metrics",
    metrics,
    response_class=PlainTextResponse,
    responses=documented(401, 403, 422, 429, 503),
    openapi_extra=needs("read"),
    route_class_override=GuardedRoute,
)
