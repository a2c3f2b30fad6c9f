"""Predicted ratings and similar customers, both from the live history."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.algorithms.contract import Query
from app.algorithms.kernel import Ints
from app.algorithms.prediction import Predictions, explain_ratings, predict_for_each
from app.algorithms.user_knn import UserKnn, UserKnnParams
from app.records import Id, Name
from app.serving.explanations import Explanation, explanations
from app.serving.options import ListOptions
from app.serving.pipeline import capable, query_of
from app.serving.registry import AUTO
from app.serving.view import View

UNKNOWN_ITEM = -1
# Their histories are in memory together.
CUSTOMERS_AT_ONCE = 2000
# With no fit to say whose history is worth reading, a search for similar customers reads more.
UNGUIDED_EVENTS = 400_000


class Pair(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    user_id: Id
    item_id: Id


class PredictionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Name = Field(AUTO, description="The model that predicts.")
    pairs: list[Pair] = Field(description="Whose rating of what. Unknown ids get a fallback.")
    explain: bool = Field(False, description="Adds the parts of each rating.")


class SimilarUsersRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    user_id: Id = Field(description="The customer. An unknown one is like nobody.")
    n: int = Field(10, ge=1, description="The most customers to return.")
    model: Name = Field(AUTO, description="A `user_knn` model, to compare customers in its way.")


class Prediction(TypedDict):
    user_id: str
    item_id: str
    rating: float
    # The model's name, or the fallback: "item_mean", "user_mean", "global_mean" or "scale_middle".
    source: str
    fallback: bool
    # Why the model did not answer.
    reason: str | None
    explanation: NotRequired[list[Explanation]]


class SimilarUser(TypedDict):
    user_id: str
    score: float


def predict(view: View, request: PredictionRequest) -> list[Prediction]:
    """In the order of the pairs. Each customer is fitted once, however many pairs name them."""
    state, model = view.state, capable(view.served, "predict")
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for row, pair in enumerate(request.pairs):
        rows_of[pair.user_id].append(row)
    item_ids = [pair.item_id for pair in request.pairs]
    number_of = {item_id: _product(view, item_id) for item_id in set(item_ids)}
    products = np.array([number_of[item_id] for item_id in item_ids], np.int32)
    predicted = ratings_for(view, list(rows_of), [products[rows] for rows in rows_of.values()])
    answers: dict[int, Prediction] = {}
    for (user_id, rows), predictions in zip(rows_of.items(), predicted, strict=True):
        for row, rating, source, cause in zip(rows, *predictions, strict=True):
            answers[row] = {
                "user_id": user_id,
                "item_id": item_ids[row],
                # The shortest decimal that is this float32, so that the end of a scale stays on it.
                "rating": float(str(rating)),
                "source": view.served.name if source == "model" else source,
                "fallback": source != "model",
                "reason": cause,
            }
        if request.explain:
            explained = explain_ratings(model, _query(view, user_id), state, products[rows], predictions)
            for row, reasons in zip(rows, explained, strict=True):
                answers[row]["explanation"] = explanations(state, reasons)
    return [answers[row] for row in range(len(answers))]


def ratings_for(view: View, user_ids: Sequence[str], products: Sequence[Ints]) -> list[Predictions]:
    """For each customer, the ratings of their own list of products."""
    baseline, predicted = view.bestsellers.of(view.state), []
    for first in range(0, len(user_ids), CUSTOMERS_AT_ONCE):
        some = slice(first, first + CUSTOMERS_AT_ONCE)
        queries = [_query(view, user_id) for user_id in user_ids[some]]
        predicted += predict_for_each(view.served.model, baseline, queries, view.state, products[some])
    return predicted


def similar_users(view: View, request: SimilarUsersRequest) -> list[SimilarUser]:
    """Neighbours need no training, so `auto` and an untrained model answer with the default comparison."""
    model = None if view.served.name == AUTO else capable(view.served, "similar_users")
    finder = (
        model if isinstance(model, UserKnn) else UserKnn(params=UserKnnParams(max_events=UNGUIDED_EVENTS))
    )
    users, scores = finder.similar_users(_query(view, request.user_id), view.state, request.n)
    ids = view.state.customers.ids
    return [
        {"user_id": ids[user], "score": score}
        for user, score in zip(users.tolist(), scores.tolist(), strict=True)
    ]


def _query(view: View, user_id: str) -> Query:
    return query_of(view, ListOptions(user_id=user_id), ())


def _product(view: View, item_id: str) -> int:
    """An ignored or deleted item is as good as unknown."""
    catalogue = view.state.catalogue
    item = catalogue.numbers.get(item_id)
    return UNKNOWN_ITEM if item is None or not catalogue.exists[item] else int(catalogue.products[item])
