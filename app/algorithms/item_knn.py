"""Item neighbours: found in training, so that a request is a look-up and a weighted sum."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.baselines import BIAS_SHRINKAGE, Baseline
from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Query
from app.algorithms.data import Dataset, Matrix
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, Mask, kernel
from app.algorithms.links import Links
from app.algorithms.nearest_items import nearest_by_interest, nearest_by_rating
from app.algorithms.neighbourhood import (
    MOST_NEIGHBOURS,
    Ballot,
    Combination,
    NeighbourParams,
    neighbour_reason,
)
from app.algorithms.rated import latest_ratings
from app.algorithms.reasons import Explainer, Reason, largest
from app.algorithms.selection import NO_SCORE, Ranking, empty_ranking
from app.algorithms.similarity import (
    ItemSimilarity,
    Rows,
    centred,
    interest_values,
    rarity,
    rows_of,
    variances,
)

# A longer history is a robot's. It is left out, since its cost grows with its square.
LONGEST_HISTORY = 5000


class ItemKnnParams(NeighbourParams):
    k_for_interest = 200

    similarity: ItemSimilarity = Field(
        "auto",
        description="How items are compared. `auto` is a cosine: of interest, in which very active customers "
        "count less, and of ratings less what the customer's and the item's biases explain.",
    )
    combine: Combination = Field(
        "baseline",
        description="A rating is the neighbours' `mean` or `weighted` mean, or their weighted deviations "
        "added to the item's mean (`adjusted`) or to both biases (`baseline`). For interest, `mean` counts "
        "each neighbour the same and the others weigh it.",
    )
    candidates: int = Field(
        400,
        ge=1,
        le=MOST_NEIGHBOURS,
        description="How many neighbours an item keeps for ratings. The nearest k that were rated count.",
    )


class RatedItems(NamedTuple):
    # Each item's neighbours, the nearest first.
    neighbours: Rows
    # What each item's ratings are measured from, and how many it has.
    levels: Floats
    counts: Ints
    raters: int


@dataclass(eq=False, kw_only=True)
class ItemKnn(Model):
    """Items like those that the customer chose or rated well, from neighbours found in training.

    An item's interest is Σ weight · similarity over the customer's items that have it as a neighbour. Its
    rating is level + Σ similarity · (rating − level) / Σ similarity over its k nearest rated neighbours.
    """

    name = "item_knn"
    params_type = ItemKnnParams
    abilities = frozenset({"recommend", "predict", "similar_items"})

    params: ItemKnnParams
    # Each item's neighbours by interest, in no order, or None if lists go by rating.
    alike: Rows | None
    rated: RatedItems

    @classmethod
    def fit(cls, data: Dataset, params: ItemKnnParams, context: Context) -> Self:
        by_rating = params.ranks_by_rating(params.similarity, data.actions)
        alike = None if by_rating else _fit_interest(data.interactions, params, context.stage(0, 0.3))
        rated = _fit_ratings(data.ratings, params, context.stage(0.3, 1))
        report = {"rank_by": "rating" if by_rating else "interest"}
        return cls(params=params, alike=alike, rated=rated, report=report)

    def scores(self, query: Query, live: Live) -> Floats:
        scores = np.full(len(self.rated.counts), NO_SCORE)
        if self.alike is None:
            ratings = self.predict(query, live, self._supported)
            scores[self._supported] = np.where(np.isnan(ratings), NO_SCORE, ratings)
        else:
            _add_neighbours(
                *self._wanted(query), self.alike.offsets, self.alike.columns, self._influences, scores
            )
        return scores

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        return self._ballot(query, items).predictions()

    def explainer(self, query: Query, live: Live) -> Explainer:
        if self.alike is None:
            return self.rating_explainer(query, live)
        alike, (sources, weights) = Links(*self.alike), self._wanted(query)

        def explain(item: int) -> list[Reason]:
            shares = weights * alike._replace(weights=self._influences).toward(sources, item)

            def reason_at(place: int) -> Reason:
                (similarity,) = alike.toward(sources[place : place + 1], item)
                return neighbour_reason("item", shares[place], sources[place], similarity)

            return largest(shares, reason_at)

        return explain

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        return lambda item: self._ballot(query, np.array([item], np.int32)).reasons("item")

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        offsets, neighbours, similarities = self.alike or self.rated.neighbours
        if item >= len(offsets) - 1:
            return empty_ranking()
        cells = np.arange(offsets[item], offsets[item + 1])
        cells = cells[neighbours[cells] < len(allowed)]
        cells = cells[allowed[neighbours[cells]]]
        cells = cells[np.lexsort((neighbours[cells], -similarities[cells]))[:k]]
        return Ranking(neighbours[cells], similarities[cells])

    def effort(self, query: Query, live: Live) -> float:
        if self.alike is None:
            return 100 + len(self.rated.neighbours.columns) / 200
        item_count = len(self.rated.counts)
        return (
            10 + (item_count + 2 * len(query.history) * len(self.alike.columns) / max(item_count, 1)) / 1000
        )

    def _wanted(self, query: Query) -> tuple[Ints, Floats]:
        items, weights = summed_interests(query.history, len(self.rated.counts))
        return items, np.log2(1 + weights)

    def _ballot(self, query: Query, items: Ints) -> Ballot:
        params, levels = self.params, self.rated.levels
        own = latest_ratings(query.history, len(levels))
        bias = Baseline(levels, BIAS_SHRINKAGE).offset(own) if params.combine == "baseline" else 0
        by_item = np.full(len(levels), np.nan, np.float32)
        by_item[own.items] = own.ratings - levels[own.items] - bias
        k = min(params.neighbour_count(ratings=True, most=params.candidates), len(own.items))
        items = np.ascontiguousarray(items, np.int32)
        bases, places, cells = _nearest_rated(items, self.rated.neighbours, levels, by_item, k)
        neighbours, similarities = self.rated.neighbours.columns[cells], self.rated.neighbours.values[cells]
        weights = params.influence(similarities, params.combine)
        doubt = params.doubt(params.combine)
        return Ballot(bases + bias, places, neighbours, similarities, weights, by_item[neighbours], doubt)

    @cached_property
    def _influences(self) -> Floats:
        # Many faint similarities to a long history would add up to the bestsellers.
        power = 2 if self.params.similarity == "auto" else 1
        return self.params.influence((self.alike or self.rated.neighbours).values, self.params.combine, power)

    @cached_property
    def _supported(self) -> Ints:
        return np.flatnonzero(self.rated.counts >= self.params.needed_support(self.rated.raters)).astype(
            np.int32
        )


def _with_values(matrix: Matrix, values: Floats) -> Matrix:
    """The matrix with other values, and without the robots."""
    changed: Matrix = csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    human = np.diff(matrix.indptr) <= LONGEST_HISTORY
    return changed if human.all() else changed[human]


def _fit_interest(weights: Matrix, params: ItemKnnParams, context: Context) -> Rows:
    values = interest_values(weights.data)
    if params.variance_weighting or params.similarity == "auto":
        lengths = np.diff(weights.indptr)
        values *= np.sqrt(rarity(lengths)).repeat(lengths)
    measure = params.measure("cosine" if params.similarity == "auto" else params.similarity, ratings=False)
    k = params.neighbour_count(ratings=False, most=params.candidates)
    return nearest_by_interest(_with_values(weights, values), measure, k, context)


def _fit_ratings(ratings: Matrix, params: ItemKnnParams, context: Context) -> RatedItems:
    lengths, item_count = np.diff(ratings.indptr), ratings.shape[1]
    counts = np.bincount(ratings.indices, minlength=item_count).astype(np.int32)
    baseline, values = Baseline.fit(ratings), ratings.data
    if params.similarity == "auto":
        offsets = baseline.offsets(rows_of(ratings))
        values = values - baseline.of_items(ratings.indices) - offsets.repeat(lengths)
    elif params.similarity == "adjusted_cosine":
        values = centred(ratings.indptr, values)
    weights = (
        variances(ratings.indptr, ratings.data)
        if params.variance_weighting
        else np.ones(len(lengths), np.float32)
    )
    # Centred ratings have only a plain cosine left to take.
    measure = params.measure("cosine" if params.similarity == "auto" else params.similarity, ratings=True)
    kept = max(params.candidates, params.k or 0)
    neighbours = nearest_by_rating(
        _with_values(ratings, values), weights[lengths <= LONGEST_HISTORY], measure, kept, context
    )
    means = (np.bincount(ratings.indices, ratings.data, item_count) / np.maximum(counts, 1)).astype(
        np.float32
    )
    levels = {"baseline": baseline.levels[:-1], "adjusted": means}.get(params.combine, np.zeros_like(means))
    return RatedItems(neighbours, levels, counts, int(np.count_nonzero(lengths)))


@kernel
def _add_neighbours(
    items: Ints, weights: Floats, offsets: Ints, neighbours: Ints, influences: Floats, scores: Floats
) -> None:
    for place in range(len(items)):
        for cell in range(offsets[items[place]], offsets[items[place] + 1]):
            scores[neighbours[cell]] = max(scores[neighbours[cell]], 0) + weights[place] * influences[cell]


@kernel
def _nearest_rated(
    items: Ints, neighbours: Rows, levels: Floats, votes: Floats, k: int
) -> tuple[Floats, Ints, Ints]:
    """The items' levels, and the place and cell of each one's first k neighbours that have a vote."""
    offsets, columns, bases = neighbours.offsets, neighbours.columns, np.zeros(len(items), np.float32)
    room = count = 0
    for item in items:
        room += min(k, offsets[item + 1] - offsets[item]) if item < len(levels) else 0
    places, cells = np.empty(room, np.int32), np.empty(room, np.int32)
    for place in range(len(items)):
        if items[place] < len(levels):
            bases[place], full = levels[items[place]], count + k
            for cell in range(np.uint32(offsets[items[place]]), np.uint32(offsets[items[place] + 1])):
                if count == full:
                    break
                places[np.uint32(count)], cells[np.uint32(count)] = place, cell
                count += not np.isnan(votes[np.uint32(columns[cell])])
    return bases, places[:count], cells[:count]
