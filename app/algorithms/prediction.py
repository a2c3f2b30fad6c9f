"""Predicted ratings as a caller sees them: always a number on the shop's scale, and where it came from."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from app.algorithms.contract import Live, Model, Query
from app.algorithms.kernel import Floats, Ints
from app.algorithms.popular import RATING_COUNT, RATING_SUM, Popular
from app.algorithms.rated import latest_ratings
from app.algorithms.reasons import Reason

Source = Literal["model", "item_mean", "user_mean", "global_mean", "scale_middle"]


class Predictions(NamedTuple):
    """One entry per item asked about. A reason says why the model did not answer, and is None if it did."""

    ratings: Floats
    sources: list[Source]
    reasons: list[str | None]


def predict_for_each(
    model: Model | None, baseline: Popular, queries: Sequence[Query], live: Live, items: Sequence[Ints]
) -> list[Predictions]:
    """The model's rating, or else the item's shrunk mean, the customer's, the shop's, or mid-scale.

    An item of -1 is one that the shop does not know.
    """
    known = [wanted[wanted >= 0] for wanted in items]
    estimates: Sequence[ArrayLike] = (
        model.predict_many(queries, live, known) if model and queries else [np.nan] * len(queries)
    )
    return [
        _completed(model, baseline, live, *asked) for asked in zip(queries, items, estimates, strict=True)
    ]


def _completed(
    model: Model | None, baseline: Popular, live: Live, query: Query, items: Ints, estimates: ArrayLike
) -> Predictions:
    known = items >= 0
    ratings = np.full(len(items), np.nan, np.float32)
    ratings[known] = estimates
    sources: list[Source] = ["model"] * len(items)
    reasons: list[str | None] = [None] * len(items)
    missing = np.flatnonzero(~np.isfinite(ratings))
    if len(missing):
        own_ratings = latest_ratings(query.history).ratings
        item_means = np.full(len(items), np.nan, np.float32)
        item_means[known] = baseline.predict(query, live, items[known])
        has_mean = np.isfinite(item_means)
        last_source, last_rating = _last_resort(own_ratings, baseline, live)
        ratings[missing] = np.where(has_mean, item_means, last_rating)[missing]
        for row in missing.tolist():
            sources[row] = "item_mean" if has_mean[row] else last_source
            reasons[row] = _cause(model, known[row], has_mean[row], len(own_ratings))
    scale = live.feedback
    return Predictions(ratings.clip(scale.lowest_rating, scale.highest_rating), sources, reasons)


def explain_ratings(
    model: Model | None, query: Query, live: Live, items: Ints, predictions: Predictions
) -> list[list[Reason]]:
    """What produced each of one customer's predictions. The shares add up to it."""
    answers = zip(predictions.ratings.tolist(), predictions.sources, strict=True)
    explained = [[Reason("baseline", rating, label=source)] for rating, source in answers]
    rows = [row for row, source in enumerate(predictions.sources) if source == "model"]
    if model and rows:
        explain, estimates = model.rating_explainer(query, live), model.predict(query, live, items[rows])
        cuts = estimates.clip(live.feedback.lowest_rating, live.feedback.highest_rating) - estimates
        for row, cut in zip(rows, cuts.tolist(), strict=True):
            clipping = [Reason("baseline", cut, label="clipped_to_scale")] if cut else []
            explained[row] = explain(int(items[row])) + clipping
    return explained


def _last_resort(own_ratings: Floats, baseline: Popular, live: Live) -> tuple[Source, float]:
    if len(own_ratings):
        return "user_mean", float(own_ratings.mean())
    if count := baseline.tallies[:, RATING_COUNT].sum():
        return "global_mean", float(baseline.tallies[:, RATING_SUM].sum() / count)
    return "scale_middle", (live.feedback.lowest_rating + live.feedback.highest_rating) / 2


def _cause(model: Model | None, item_is_known: bool, item_is_rated: bool, own_count: int) -> str:
    if not item_is_known:
        return "The item is unknown."
    if not item_is_rated:
        return "Nobody has rated the item."
    if model is None:
        return "No rating model is trained yet."
    if not own_count:
        return "The customer has rated nothing."
    return "The model has no evidence for this customer and item."
