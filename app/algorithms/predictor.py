"""The rating predictor of `auto`: the best of a few candidates on held-out ratings, sized to the data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from app.algorithms.context import Context
from app.algorithms.contract import Model
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles
from app.algorithms.least_squares import solving_work
from app.algorithms.metrics import mean_interval
from app.algorithms.mf_als import USUAL_PENALTY, MfAls, MfAlsParams
from app.algorithms.mf_bayes import MfBayes, MfBayesParams
from app.algorithms.popular import Popular, PopularParams
from app.algorithms.rating_validation import judging_split, squared_errors

FEWEST_RATINGS = 20
# Past either limit a random part of the customers is learned from. Models hold items, so all are served.
MOST_RATINGS, MOST_CUSTOMERS = 4_000_000, 200_000
# The multiplications that the final sampling may take, and the passes that it makes whatever they cost.
SAMPLING_WORK, FEWEST_PASSES, MOST_PASSES = 6e11, 40, 120
TRIAL_PASSES = 25


def fit_best_predictor(data: Dataset, context: Context) -> Model | None:
    """None with too few ratings. Bayesian factorization is chosen unless another is clearly better."""
    if data.ratings.nnz < FEWEST_RATINGS:
        return None
    data = _within_limits(data)
    factors, passes = _size(data)

    def candidates(passes: int) -> dict[str, Callable[[Dataset, Context], Model]]:
        bayes = MfBayesParams(factors=factors, iterations=passes, samples=min(passes // 3, 32))
        als = MfAlsParams(factors=min(factors, 15), iterations=passes // 5, regularization=USUAL_PENALTY)
        return {
            MfBayes.name: lambda data, context: MfBayes.fit(data, bayes, context),
            MfAls.name: lambda data, context: MfAls.fit(data, als, context),
            Popular.name: lambda data, _: Popular.fit(data, PopularParams(by="rating")),
        }

    held = judging_split(data)
    errors: dict[str, Doubles] = {}
    if len(held.ratings):
        for place, (name, fit) in enumerate(candidates(TRIAL_PASSES).items()):
            model = fit(held.rest, context.stage(place / 10, (place + 1) / 10))
            errors[name] = squared_errors(model, held)
    # With one rating a customer there is nothing to hold out, and no taste to learn.
    chosen = min(errors, key=lambda name: errors[name].mean(), default=Popular.name)
    if errors and mean_interval(errors[MfBayes.name] - errors[chosen]).low <= 0:
        chosen = MfBayes.name
    model = candidates(passes)[chosen](data, context.stage(0.3, 1))
    report: dict[str, Any] = {
        "algorithm": chosen,
        "held_out_ratings": len(held.ratings),
        "compared": [{"algorithm": name, "rmse": float(errors[name].mean() ** 0.5)} for name in errors],
    }
    return replace(model, report=report | model.report)


def _within_limits(data: Dataset) -> Dataset:
    counts = np.diff(data.ratings.indptr)
    raters = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    fitting = min(int(np.searchsorted(counts[raters].cumsum(), MOST_RATINGS)) + 1, MOST_CUSTOMERS)
    kept = np.zeros(len(counts), np.bool_)
    kept[raters[:fitting]] = True
    return data if kept.all() else data.subset(kept[data.actions["user"]])


def _size(data: Dataset) -> tuple[int, int]:
    """Factors, which with the bias fill whole registers, by the ratings that each vector has; and passes."""
    ratings = data.ratings
    rows = np.count_nonzero(np.diff(ratings.indptr)) + np.count_nonzero(np.bincount(ratings.indices))
    width = 32 if ratings.nnz >= 50 * rows else 16 if ratings.nnz >= 10 * rows else 8
    affordable = SAMPLING_WORK / solving_work(ratings.nnz, int(rows), width)
    return width - 1, int(np.clip(min(affordable, ratings.nnz / 500), FEWEST_PASSES, MOST_PASSES))
