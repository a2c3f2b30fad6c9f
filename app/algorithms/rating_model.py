"""What the rating predictors share: from estimates in standard units to ratings, lists and reasons."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.rating_table import RatedItems
from app.algorithms.reasons import Explainer, no_reasons
from app.algorithms.selection import NO_SCORE

USUAL_MIN_SUPPORT = 20
Slots = Ints | slice


class RatingParams(Params):
    min_support: int | None = Field(
        None,
        ge=0,
        le=10**9,
        description="The fewest ratings of an item in a list. By default 20, or fewer in sparse data.",
    )


@dataclass(eq=False, kw_only=True)
class RatingModel(Model):
    abilities = frozenset({"recommend", "predict"})

    params: RatingParams
    rated: RatedItems

    @abstractmethod
    def estimates(self, query: Query, slots: Slots) -> Floats | None:
        """Ratings in standard units, or None if the history says nothing to this model."""

    @abstractmethod
    def slot_explainer(self, query: Query) -> Explainer:
        """The parts of each slot's estimate, on the shop's scale."""

    def scores(self, query: Query, live: Live) -> Floats:
        scores = np.full(self.rated.item_count, NO_SCORE, np.float32)
        ratings = self._ratings(query, slice(None))
        if ratings is not None:
            scores[self.rated.items] = np.where(self.listable & ~np.isnan(ratings), ratings, NO_SCORE)
        return scores

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        predictions, slots = np.full(len(items), np.nan, np.float32), self.rated.slots(items)
        ratings = self._ratings(query, slots[slots >= 0]) if (slots >= 0).any() else None
        if ratings is not None:
            predictions[slots >= 0] = ratings
        return predictions

    def explainer(self, query: Query, live: Live) -> Explainer:
        explain = self.rating_explainer(query, live)
        return lambda item: explain(item) if (slot := self.slot(item)) >= 0 and self.listable[slot] else []

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        explain = self.slot_explainer(query) if len(self.rated.items) else no_reasons
        return lambda item: explain(slot) if (slot := self.slot(item)) >= 0 else []

    def slot(self, item: int) -> int:
        return int(self.rated.slots(np.array([item], np.int32))[0])

    @cached_property
    def listable(self) -> Mask:
        """By default, the items that are left out hold at most a quarter of the ratings."""
        support = self.rated.support
        if self.params.min_support is not None or not len(support):
            return support >= (self.params.min_support or 0)
        quartile = np.quantile(support, 0.25, weights=support, method="inverted_cdf")
        return support >= min(USUAL_MIN_SUPPORT, int(quartile))

    def _ratings(self, query: Query, slots: Slots) -> Floats | None:
        estimates = self.estimates(query, slots) if len(self.rated.items) else None
        if estimates is None:
            return None
        return estimates * np.float32(self.rated.spread) + np.float32(self.rated.mean)
