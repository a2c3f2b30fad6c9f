"""A small model of one customer over the items' text, fitted for each request."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import RATING
from app.algorithms.kernel import Doubles, Floats, Ints, Mask
from app.algorithms.profiles import Edits, ProfileParams, Profiles
from app.algorithms.reasons import Explainer, Reason, no_reasons
from app.algorithms.selection import NO_SCORE

NEWTON_STEPS, NEWTON_TOLERANCE = 20, 1e-4


class UserModelParams(ProfileParams):
    method: Literal["ridge", "classifier"] = Field(
        "ridge",
        description="Ridge regression on ratings and weights, or logistic regression on like or dislike.",
    )
    regularization: float = Field(0.25, ge=0.01, le=1e6, description="The penalty on term weights.")
    history_items: int = Field(
        200, ge=1, le=500, description="How many of the latest items a customer's model is fitted on."
    )


class Fit(NamedTuple):
    """One customer's weight for each term, and for ratings the range that their sum is mapped to."""

    terms: Floats
    intercept: float = 0.0
    disliked: float = 0.0
    liked: float = 0.0


@dataclass(eq=False, kw_only=True)
class UserModel(Model):
    """A ridge regression or a like/dislike classifier over item text, fitted to each customer on request.

    A customer has far fewer items than there are terms, so both are solved for one weight per item:
    terms = Xᵀa, where ridge has a = (XXᵀ + λI)⁻¹y.
    """

    name = "user_model"
    params_type = UserModelParams
    abilities = frozenset({"recommend", "predict"})

    params: UserModelParams
    profiles: Profiles

    @classmethod
    def fit(cls, data: Dataset, params: UserModelParams, context: Context) -> Self:
        profiles = Profiles.fit(data, params, context)
        return cls(params=params, profiles=profiles, report=profiles.summary())

    def scores(self, query: Query, live: Live) -> Floats:
        edits = self.profiles.edits(live)
        scores = self.profiles.dots(self._taste(query, live, edits), edits)
        return np.where(scores > 0, scores, NO_SCORE)

    def explainer(self, query: Query, live: Live) -> Explainer:
        taste = self._taste(query, live, edits := self.profiles.edits(live))
        return lambda item: self.profiles.reasons(item, taste, live, edits)

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        edits = self.profiles.edits(live)
        fit = self._rating_fit(query, live, edits)
        if fit is None:
            return super().predict(query, live, items)
        rows = self.profiles.rows(items, edits)
        ratings = self._ratings(fit, (rows @ fit.terms).astype(np.float64))
        return np.where(np.diff(rows.indptr) > 0, ratings, np.nan).astype(np.float32)

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        edits = self.profiles.edits(live)
        fit = self._rating_fit(query, live, edits)
        if fit is None:
            return no_reasons

        def explain(item: int) -> list[Reason]:
            reasons = self.profiles.reasons(item, fit.terms, live, edits)
            total = sum(reason.share for reason in reasons)
            usual, rating = self._ratings(fit, np.array([0, total])).tolist()
            # The classifier adds up log-odds, so its terms divide the change in rating in that proportion.
            scale = (rating - usual) / total if total else 0.0
            terms = [reason._replace(share=reason.share * scale) for reason in reasons]
            return [Reason("baseline", usual, label="intercept"), *terms]

        return explain

    def effort(self, query: Query, live: Live) -> float:
        items = min(len(query.history), self.params.history_items)
        solving = items**2 / (40 if self.params.method == "ridge" else 20)
        return 500 + len(query.history) / 10 + solving + self.profiles.effort(live)

    def _taste(self, query: Query, live: Live, edits: Edits) -> Floats:
        """Fitted with no intercept, so that a customer who only ever buys still teaches it something."""
        history, feedback = query.history, live.feedback
        neutral, reach = feedback.table[-1], (feedback.highest_rating - feedback.lowest_rating) / 2 or 1.0
        rated = history["kind"] == RATING
        targets = np.where(rated, (history["rating"] - neutral) / reach, history["weight"])
        # A rating or a rejection says more than the last purchase, and that more than a later view.
        order = np.argsort(np.where(rated | (targets < 0), np.inf, targets), kind="stable")[::-1]
        items, strongest = np.unique(history["item"][order], return_index=True)
        rows = np.sort(order[strongest])[-self.params.history_items :]
        items, targets = history["item"][rows], targets[rows].astype(np.float64)
        products = self.profiles.products(items, edits)
        if self.params.method == "ridge":
            weights = _ridge(products, targets, self.params.regularization)
        else:
            verdicts = history["weight"][rows].astype(np.float64)
            weights = _logistic(products, verdicts > 0, np.abs(verdicts), self.params.regularization)
        return self.profiles.blend(items, weights.astype(np.float32), edits).terms

    def _rating_fit(self, query: Query, live: Live, edits: Edits) -> Fit | None:
        rated = query.history[query.history["kind"] == RATING][::-1]
        rated = rated[np.sort(np.unique(rated["item"], return_index=True)[1])[: self.params.history_items]]
        if not len(rated):
            return None
        items, ratings = np.ascontiguousarray(rated["item"]), rated["rating"].astype(np.float64)
        products, liked = self.profiles.products(items, edits), rated["weight"] > 0
        if self.params.method == "ridge":
            targets = np.column_stack((ratings, np.ones(len(items))))
            weights, per_point = _ridge(products, targets, self.params.regularization).T
            # The intercept has no penalty, so at the optimum the weights add up to zero.
            intercept = weights.sum() / per_point.sum()
            weights, figures = weights - intercept * per_point, [intercept]
        elif liked.all() or not liked.any():
            weights, figures = np.zeros(len(items)), [0, ratings.mean(), ratings.mean()]
        else:
            odds = np.log(liked.sum() / (~liked).sum())
            weights = _logistic(products, liked, np.ones(len(items)), self.params.regularization, odds)
            figures = [odds, ratings[~liked].mean(), ratings[liked].mean()]
        return Fit(self.profiles.blend(items, weights.astype(np.float32), edits).terms, *figures)

    def _ratings(self, fit: Fit, sums: Doubles) -> Doubles:
        if self.params.method == "ridge":
            return fit.intercept + sums
        return fit.disliked + _chance(fit.intercept + sums) * (fit.liked - fit.disliked)


def _chance(log_odds: Doubles) -> Doubles:
    chance: Doubles = (1 + np.tanh(log_odds / 2)) / 2
    return chance


def _ridge(products: Doubles, targets: Doubles, penalty: float) -> Doubles:
    return np.linalg.solve(products + penalty * np.eye(len(targets)), targets).astype(np.float64)


def _logistic(
    products: Doubles, liked: Mask, counts: Doubles, penalty: float, intercept: float = 0.0
) -> Doubles:
    """Newton's method on penalty · a = counts · (liked − chance), where the gradient is zero."""
    weights = np.zeros(len(liked))
    for _ in range(NEWTON_STEPS):
        chance = _chance(intercept + products @ weights)
        error = counts * (liked - chance) - penalty * weights
        if np.abs(error).max(initial=0) < NEWTON_TOLERANCE:
            break
        step = _ridge((counts * chance * (1 - chance))[:, None] * products, error, penalty)
        # A full step from a lopsided start can overshoot, so no log-odds moves by more than 2.
        weights += step / max(np.abs(products @ step).max() / 2, 1)
    return weights
