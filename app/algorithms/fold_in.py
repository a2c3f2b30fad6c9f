"""Fitting a customer to fixed item vectors on request, so that a rating posted a moment ago counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.algorithms.contract import Live, Query, Reason
from app.algorithms.factor_training import Trained
from app.algorithms.factorization import Factorization, with_unit_bias
from app.algorithms.kernel import Floats
from app.algorithms.least_squares import ONCE_EACH, Rows, solve
from app.algorithms.rated import Rated, shortened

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
        return self._solved(own, np.tile(own.ratings, len(self.pulls)), traits @ self.pulls)

    def reasons(self, query: Query, slot: int) -> list[Reason]:
        """The system is symmetric, so the estimate is linear in the ratings, with weights z · A⁻¹ z_item."""
        own, spread = self._own(query), self.rated.spread
        traits, theirs = self.traits(query, own), self.vectors[own.items]
        biases = theirs[:, :, -1]
        reach = self._solved(own, biases.T.flatten(), with_unit_bias(self.vectors[slot]))
        weights = np.einsum("imf,mf->im", with_unit_bias(theirs), reach)
        shares = (weights * (own.ratings[:, None] - biases)).mean(axis=1)
        reasons = [
            Reason("baseline", self.rated.mean, label="global_mean"),
            Reason("baseline", float(self.vectors[slot, :, -1].mean()) * spread, label="item_bias"),
        ]
        if traits is not None and self.pulls.any():
            share = float(np.vdot(traits @ self.pulls, reach)) / len(reach) * spread
            reasons.append(Reason("signal", share, label="customers_like_this"))
        return reasons + self.rating_reasons(own, shares)

    def effort(self, query: Query, live: Live) -> float:
        _, members, width = self.vectors.shape
        solving = members * (width**2 + 300) * (min(len(query.history), MOST_RATINGS) + 4 * width) / 25_000
        return super().effort(query, live) + float(solving)

    def _own(self, query: Query) -> Rated:
        return self.rated.ratings_in(shortened(query.history, MOST_RATINGS))

    def _solved(self, own: Rated, values: Floats, pulls: Floats) -> Floats:
        """Each decomposition is a row of one problem, whose columns are all the vectors of all items."""
        (_, members, width), count = self.vectors.shape, len(own.items)
        member = np.arange(members + 1, dtype=np.int32)
        columns = (own.items * members + member[:-1, None]).ravel()
        firmness, zeros = np.full(members, self.firmness(count), np.float32), np.zeros_like(pulls)
        rows = Rows(member * count, columns, values, firmness, pulls, zeros, zeros)
        return solve(rows, self.vectors.reshape(-1, width), ONCE_EACH, self.precisions).vectors
