"""/v1/predictions and /v1/similar-users. Both may take milliseconds, so they run off the event loop."""

import asyncio

from app.api import routing
from app.api.routing import CurrentCaller, CurrentShop, InQuery, needs
from app.serving.predictions import PredictionRequest, SimilarUsersRequest
from app.shop import predictions
from app.shop.predictions import PredictionList, SimilarUsers

direct = routing.router("Predictions", direct=True)


@direct.post("/predictions", openapi_extra=needs("read"))
async def predict_ratings(
    shop: CurrentShop, caller: CurrentCaller, request: PredictionRequest
) -> PredictionList:
    """How customers would rate items, on the shop's scale. A fallback says which it is, and why."""
    return await asyncio.to_thread(predictions.predict, shop, request)


@direct.get("/similar-users", openapi_extra=needs("read"))
async def similar_users(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[SimilarUsersRequest]
) -> SimilarUsers:
    """The customers who choose or rate most like this one, found in live data."""
    return await asyncio.to_thread(predictions.similar_users, shop, request)
