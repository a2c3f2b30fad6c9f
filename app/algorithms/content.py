"""Items whose text is like that of the items a customer likes."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Query
from app.algorithms.data import Dataset
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.profiles import Blend, Edits, ProfileParams, Profiles
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.selection import NO_SCORE, Ranking, best


class ContentParams(ProfileParams):
    similarity: Literal["cosine", "jaccard"] = Field(
        "cosine", description="The cosine of TF-IDF weights, or the Jaccard overlap of the sets of terms."
    )
    history_items: int = Field(
        100, ge=1, le=2000, description="How many of the latest liked items make a customer's profile."
    )


@dataclass(eq=False, kw_only=True)
class Content(Model):
    """Items whose words, categories and attributes are closest to the mean of what a customer likes.

    cosine = taste · item / |taste|, and Jaccard = Σ min(taste, item) / Σ max(taste, item) over sets of terms.
    """

    name = "content"
    params_type = ContentParams
    abilities = frozenset({"recommend", "similar_items"})

    params: ContentParams
    profiles: Profiles

    @classmethod
    def fit(cls, data: Dataset, params: ContentParams, context: Context) -> Self:
        profiles = Profiles.fit(data, params, context, binary=params.similarity == "jaccard")
        return cls(params=params, profiles=profiles, report=profiles.summary())

    def scores(self, query: Query, live: Live) -> Floats:
        edits = self.profiles.edits(live)
        return self._scores(self._taste(query, edits), edits)

    def edited_scores(self, query: Query, live: Live) -> tuple[Ints, Floats]:
        """The items created or reworded since the fit, in rising order, and their closeness (0 for none)."""
        edits = self.profiles.edits(live)
        if not len(edits.items):
            return edits.items, np.empty(0, np.float32)
        taste = self._taste(query, edits)
        dots = self.profiles.edited_dots(taste.terms, edits)
        return edits.items, self._closeness(taste, dots, edits.ends - edits.starts)

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        edits = self.profiles.edits(live)
        return best(self._scores(self.profiles.of_item(item, edits), edits), allowed, k)

    def explainer(self, query: Query, live: Live) -> Explainer:
        taste = self._taste(query, edits := self.profiles.edits(live))

        def explain(item: int) -> list[Reason]:
            row = self.profiles.rows(np.array([item], np.int32), edits)
            dot = row @ taste.terms
            if dot[0] <= 0:
                return []
            scale = float((self._closeness(taste, dot, np.diff(row.indptr)) / dot)[0])
            terms = self.profiles.reasons(item, taste.terms, live, edits)
            return [term._replace(share=term.share * scale) for term in terms]

        return explain

    def effort(self, query: Query, live: Live) -> float:
        return self.profiles.effort(live)

    def _taste(self, query: Query, edits: Edits) -> Blend:
        items, weights = summed_interests(query.history, self.profiles.item_count(edits))
        latest = slice(self.params.history_items)
        # Views add up to a like at most, and an item bought weekly is liked once.
        weights = np.minimum(weights[latest], query.history["weight"].max(initial=0))
        return self.profiles.blend(items[latest], weights / weights.sum(), edits)

    def _scores(self, taste: Blend, edits: Edits) -> Floats:
        dots = self.profiles.dots(taste.terms, edits)
        closeness = self._closeness(taste, dots, self.profiles.sizes(edits))
        return np.where(closeness > 0, closeness, NO_SCORE)

    def _closeness(self, taste: Blend, dots: Floats, sizes: Ints) -> Floats:
        if taste.length == 0:
            return dots
        if self.params.similarity == "cosine":
            return dots / np.float32(taste.length)
        union: Floats = sizes.astype(np.float32) + taste.terms.sum() - dots
        return dots / union
