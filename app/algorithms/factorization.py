"""Models that rate an item by the product of its vector with the customer's."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from app.algorithms.contract import Live, Query
from app.algorithms.factor_training import Trained
from app.algorithms.kernel import Floats, Mask
from app.algorithms.rated import Rated
from app.algorithms.rating_model import RatingModel, Slots
from app.algorithms.reasons import Reason, largest
from app.algorithms.selection import NO_SCORE, Ranking, best, empty_ranking


@dataclass(eq=False, kw_only=True)
class Factorization(RatingModel):
    """The mean over one or more decompositions of user bias + item bias + user factors · item factors."""

    abilities = frozenset({"recommend", "predict", "similar_items", "map"})

    # slots × decompositions × (factors and a bias)
    vectors: Floats
    # slots × factors: the decompositions turned to the same axes, and averaged.
    positions: Floats

    @classmethod
    def fields_from(cls, trained: Trained) -> dict[str, Any]:
        members = [member.vectors for member in trained.members] or [np.zeros((0, 2), np.float32)]
        return {
            "rated": trained.rated,
            "report": trained.report,
            "vectors": np.stack(members, axis=1),
            "positions": _consensus([vectors[:, :-1] for vectors in members]),
        }

    @abstractmethod
    def customer(self, query: Query) -> Floats | None:
        """The customer's vector in each decomposition, or None if the history says nothing."""

    def estimates(self, query: Query, slots: Slots) -> Floats | None:
        customer = self.customer(query)
        if customer is None:
            return None
        products = self.vectors.reshape(len(self.vectors), -1)[slots] @ with_unit_bias(customer).ravel()
        return np.asarray((products + customer[:, -1].sum()) / len(customer), np.float32)

    def rating_reasons(self, own: Rated, shares: Floats) -> list[Reason]:
        """The customer's ratings, given each one's share in standard units, with the largest first."""
        mean, spread = self.rated.mean, self.rated.spread

        def reason_at(place: int) -> Reason:
            figures = {"rating": round(float(own.ratings[place]) * spread + mean, 4)}
            item = int(self.rated.items[own.items[place]])
            return Reason("item", float(shares[place]) * spread, (item,), figures=figures)

        return largest(shares * spread, reason_at)

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        """By the cosine of the factors."""
        slot = self.slot(item)
        if slot < 0 or not self._directions[slot].any():
            return empty_ranking()
        scores = np.full(self.rated.item_count, NO_SCORE, np.float32)
        cosines = self._directions @ self._directions[slot]
        scores[self.rated.items] = np.where(self.listable & (cosines > 0), cosines, NO_SCORE)
        return best(scores, allowed, k)

    def item_vectors(self) -> Floats:
        vectors = np.zeros((self.rated.item_count, self.positions.shape[1]), np.float32)
        vectors[self.rated.items] = self.positions
        return vectors

    def effort(self, query: Query, live: Live) -> float:
        return 60 + self.vectors.size / 5000 + self.rated.item_count / 300 + len(query.history) / 10

    @cached_property
    def _directions(self) -> Floats:
        directions: Floats = self.positions / (np.linalg.norm(self.positions, axis=1, keepdims=True) + 1e-20)
        return directions


def with_unit_bias(vectors: Floats) -> Floats:
    """A copy whose product with a vector of the other side includes that side's bias."""
    copy = vectors.copy()
    copy[..., -1] = 1
    return copy


def _consensus(members: list[Floats]) -> Floats:
    """The mean, after turning each as close to the last as a rotation can (orthogonal Procrustes)."""
    total = members[-1].copy()
    for factors in members[:-1]:
        left, _, right = np.linalg.svd(factors.T @ members[-1])
        total += factors @ (left @ right)
    return total / np.float32(len(members))
