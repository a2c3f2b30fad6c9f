"""Fitting a customer to fixed item vectors on request, so that a rating posted a moment ago counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.algorithms.contract import Live, Query
from app.algorithms.factor_training import Trained
from app.algorithms.factorization import Factorization, with_unit_bias
from app.algorithms.kernel import Floats
from app.algorithms.least_squares import ONCE_EACH, Rows, solve
from app.algorithms.rated import Rated, shortened
from app.algorithms.reasons import Explainer, Reason, no_reasons

# A customer is fitted to this many ratings at most, the newest, so that a bot is as quick as anyone.
MOST_RATINGS = 3000


@dataclass(eq=False, kw_only=True)
class FoldedFactorization(Factorization):
    """The customer is the ridge regression of their ratings on the item vectors, under a prior."""

    # One of each per decomposition.
    precisions: Floats
    pulls: Floats

    @classmethod
    def fields_from(cls, trained: Trained) -> dict[str, Any]:
        return super().fields_from(trained) | {
            "precisions": np.array([member.precision for member in trained.members], np.float32),
            "pulls": np.array([member.pulls for member in trained.members], np.float32),
        }

    def traits(self, query: Query, own: Rated) -> Floats | None:
        """What the prior's mean depends on, or None if the history says nothing."""
        return np.ones(1, np.float32) if len(own.items) else None

    def firmness(self, count: int) -> float:
        """How many times the prior counts for a customer with this many ratings."""
        return 1.0

    def customer(self, query: Query) -> Floats | None:
        own = self._own(query)
        traits = self.traits(query, own)
        if traits is None:
            return None
        # Each decomposition is a row of one problem, whose columns are all the vectors of all items.
        (_, members, width), count, pulls = self.vectors.shape, len(own.items), traits @ self.pulls
        member = np.arange(members + 1, dtype=np.int32)
        columns = (own.items * members + member[:-1, None]).ravel()
        firmness, zeros = np.full(members, self.firmness(count), np.float32), np.zeros_like(pulls)
        rows = Rows(member * count, columns, np.tile(own.ratings, members), firmness, pulls, zeros, zeros)
        return solve(rows, self.vectors.reshape(-1, width), ONCE_EACH, self.precisions).vectors

    def slot_explainer(self, query: Query) -> Explainer:
        """The system is symmetric, so the estimate is linear in the ratings, with weights z · A⁻¹ z_item."""
        own, spread = self._own(query), self.rated.spread
        if (traits := self.traits(query, own)) is None:
            return no_reasons
        theirs, (members, width) = self.vectors[own.items], self.vectors.shape[1:]
        design = with_unit_bias(theirs)
        gramians = design.transpose(1, 2, 0) @ design.transpose(1, 0, 2)
        inverses = np.linalg.inv(gramians + self.firmness(len(theirs)) * self.precisions.astype(np.float64))
        design *= (own.ratings[:, None] - theirs[:, :, -1])[:, :, None]
        evidence, prior = design.reshape(-1, members * width), (traits @ self.pulls).ravel()

        def explain(slot: int) -> list[Reason]:
            reach = (inverses @ with_unit_bias(self.vectors[slot])[:, :, None]).ravel() / members
            reasons = [
                Reason("baseline", self.rated.mean, label="global_mean"),
                Reason("baseline", float(self.vectors[slot, :, -1].mean()) * spread, label="item_bias"),
            ]
            if prior.any():
                reasons.append(Reason("signal", float(prior @ reach) * spread, label="customers_like_this"))
            return reasons + self.rating_reasons(own, evidence @ reach.astype(np.float32))

        return explain

    def effort(self, query: Query, live: Live) -> float:
        _, members, width = self.vectors.shape
        solving = members * (width**2 + 300) * (min(len(query.history), MOST_RATINGS) + 4 * width) / 25_000
        return super().effort(query, live) + float(solving)

    def _own(self, query: Query) -> Rated:
        return self.rated.ratings_in(shortened(query.history, MOST_RATINGS))
