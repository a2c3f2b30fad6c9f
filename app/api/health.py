"""/healthz and /readyz, which need no key."""

from fastapi import APIRouter
from typing_extensions import TypedDict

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
