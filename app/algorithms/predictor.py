"""The rating predictor of `auto`."""

from app.algorithms.context import Context
from app.algorithms.contract import Model
from app.algorithms.data import Dataset
from app.algorithms.popular import Popular, PopularParams

FEWEST_RATINGS = 20


def fit_best_predictor(data: Dataset, context: Context) -> Model | None:
    return Popular.fit(data, PopularParams(by="rating")) if data.ratings.nnz >= FEWEST_RATINGS else None
