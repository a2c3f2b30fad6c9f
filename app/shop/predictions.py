"""Predicted ratings and similar customers, as the API, the console and the command ask for them."""

from typing import TypedDict

from app.errors import TooLargeError
from app.serving import predictions
from app.serving.predictions import Prediction, PredictionRequest, SimilarUser, SimilarUsersRequest
from app.shop.lists import view_of
from app.shop.paging import check_length
from app.shop.shop import Shop


class PredictionList(TypedDict):
    model: str
    version: int | None
    # The lowest and the highest rating, to which predictions are clipped.
    scale: list[float]
    predictions: list[Prediction]


class SimilarUsers(TypedDict):
    users: list[SimilarUser]


def predict(shop: Shop, request: PredictionRequest) -> PredictionList:
    """The caller has refreshed the shop."""
    most = shop.settings.max_n if request.explain else shop.settings.max_rows
    if len(request.pairs) > most:
        manner = " with `explain`" if request.explain else ""
        raise TooLargeError(f"A request{manner} may have {most:,} pairs. Split it.", field="pairs")
    view = view_of(shop, request.model)
    return {
        "model": view.served.name,
        "version": view.served.version,
        "scale": [view.state.feedback.lowest_rating, view.state.feedback.highest_rating],
        "predictions": predictions.predict(view, request),
    }


def similar_users(shop: Shop, request: SimilarUsersRequest) -> SimilarUsers:
    check_length(shop.settings, request.n, "n")
    return {"users": predictions.similar_users(view_of(shop, request.model), request)}
