"""User neighbours, found per request: similarities between customers go stale too quickly to store."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Query, Reason
from app.algorithms.data import Dataset
from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Doubles, Floats, Ints, kernel
from app.algorithms.nearest_users import (
    Search,
    alike_by_interest,
    audience_of,
    gather,
    nearest_by_rating,
    positive_best,
)
from app.algorithms.neighbourhood import (
    MOST_NEIGHBOURS,
    Ballot,
    Combination,
    NeighbourParams,
    neighbour_reason,
)
from app.algorithms.rated import latest_ratings
from app.algorithms.selection import NO_SCORE, Ranking
from app.algorithms.similarity import Rows, Similarity, row_means

# An item's raters are read up to this share of the reach.
RATERS_SHARE = 50


class UserKnnParams(NeighbourParams):
    k_for_interest = 100

    similarity: Similarity = Field(
        "auto",
        description="How customers are compared. `auto` is `cosine` for interest, `pearson` for ratings.",
    )
    combine: Combination = Field(
        "adjusted",
        description="A rating is the neighbours' `mean` or `weighted` mean, or their weighted deviations "
        "added to the customer's own mean (`adjusted`). For interest, `mean` counts each neighbour the same "
        "and the others weigh them.",
    )
    candidates: int = Field(
        300, ge=1, le=MOST_NEIGHBOURS, description="How many customers' histories are read for a list."
    )
    reach: int = Field(
        300_000,
        ge=10_000,
        le=20_000_000,
        description="How many actions a request may read to find neighbours. A thousandth of it is how many "
        "of the customer's latest items it starts from.",
    )


@dataclass(eq=False, kw_only=True)
class UserKnn(Model):
    """What the most similar customers chose or rated well, found in live data with no training.

    An item's interest is the share of the k nearest customers who want it, weighted by similarity. Its rating
    is own mean + Σ similarity · (rating − their mean) / Σ similarity over the k nearest who rated it.
    """

    name = "user_knn"
    params_type = UserKnnParams
    abilities = frozenset({"recommend", "predict", "similar_users"})

    params: UserKnnParams

    @classmethod
    def fit(cls, data: Dataset, params: UserKnnParams, context: Context) -> Self:
        return cls(params=params)

    def scores(self, query: Query, live: Live) -> Floats:
        scores = np.full(live.item_count, NO_SCORE)
        if self._ranks_by_rating(query):
            items, ballot, support = self._list_ballot(query, live)
            ratings = ballot.predictions(support)
            scores[items] = np.where(np.isnan(ratings), NO_SCORE, ratings)
        else:
            _, _, items, shares = self._interest_votes(query, live)
            totals = np.bincount(items, shares, len(scores))
            np.copyto(scores, totals, where=totals > 0)
        return scores

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        distinct, places = np.unique(items, return_inverse=True)
        return self._rating_ballot(query, live, distinct.astype(np.int32)).predictions()[places]

    def explain(self, query: Query, live: Live, item: int) -> list[Reason]:
        if self._ranks_by_rating(query):
            return self._list_ballot(query, live, item)[1].reasons("user")
        users, similarities, items, shares = self._interest_votes(query, live)
        votes = np.flatnonzero(items == item)
        return [neighbour_reason("user", shares[vote], users[vote], similarities[vote]) for vote in votes]

    def explain_prediction(self, query: Query, live: Live, item: int) -> list[Reason]:
        return self._rating_ballot(query, live, np.array([item], np.int32)).reasons("user")

    def similar_users(self, query: Query, live: Live, k: int) -> Ranking:
        """Those who rate alike if the customer mostly rates, and else those who choose alike."""
        if self.params.ranks_by_rating("pearson", query.history):
            nearest = _nearest(*nearest_by_rating(query, live, self._search(ratings=True)), k)
            if len(nearest.items) or self._ranks_by_rating(query):
                return nearest
        search = self._search(ratings=False)
        alike = alike_by_interest(query, live, search._replace(candidates=max(search.candidates, k)))
        return _nearest(alike.users, alike.similarities, k)

    def _ranks_by_rating(self, query: Query) -> bool:
        return self.params.ranks_by_rating(self.params.similarity, query.history)

    def _search(self, *, ratings: bool) -> Search:
        params = self.params
        usual = "pearson" if ratings else "cosine"
        measure = params.measure(usual if params.similarity == "auto" else params.similarity, ratings=ratings)
        return Search(measure, params.variance_weighting, params.reach, max(params.candidates, params.k or 0))

    def _interest_votes(self, query: Query, live: Live) -> tuple[Ints, Floats, Ints, Doubles]:
        """For each interest of each neighbour: who, how similar, the item and its share."""
        users, interests, similarities = alike_by_interest(query, live, self._search(ratings=False))
        rows, nearest = positive_best(
            similarities, self.params.neighbour_count(ratings=False, most=len(users))
        )
        sizes = np.diff(interests.offsets)[rows]
        cells = (interests.offsets[rows] - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum())
        weights = self.params.influence(nearest, self.params.combine).astype(np.float64)
        shares = (weights / max(weights.sum(), 1e-300)).repeat(sizes) * interests.values[cells] ** 2
        return users[rows].repeat(sizes), nearest.repeat(sizes), interests.columns[cells], shares

    def _list_ballot(self, query: Query, live: Live, item: int | None = None) -> tuple[Ints, Ballot, int]:
        """The items that the nearest customers rated, or one item, their ballot, and the votes one needs."""
        search = self._search(ratings=True)
        nearest = _nearest(*nearest_by_rating(query, live, search), search.candidates)
        actions = search.histories(live, nearest.items)
        rated = np.flatnonzero(np.bincount(actions["item"][actions["kind"] == RATING]))
        items = np.array(rated if item is None else [item], np.int32)
        k = self.params.neighbour_count(ratings=True, most=MOST_NEIGHBOURS)
        support = min(self.params.needed_support(len(nearest.items)), k)
        return items, self._ballot(query, live, items, nearest, actions, whole_histories=True), support

    def _rating_ballot(self, query: Query, live: Live, items: Ints) -> Ballot:
        users, similarities = nearest_by_rating(query, live, self._search(ratings=True))
        order = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities)]
        actions = audience_of(live, items if len(order) else items[:0], self.params.reach // RATERS_SHARE)
        nearest = Ranking(users[order], similarities[order])
        return self._ballot(query, live, items, nearest, actions, whole_histories=False)

    def _ballot(
        self,
        query: Query,
        live: Live,
        items: Ints,
        nearest: Ranking,
        actions: Actions,
        *,
        whole_histories: bool,
    ) -> Ballot:
        """Each item's first k ratings by the `nearest` among `actions`."""
        params, rated = self.params, gather(actions, nearest.items, False, True)
        place_of = np.full(max(rated.columns.max(initial=0), items.max(initial=0)) + 1, -1, np.int32)
        place_of[items] = np.arange(len(items))
        k = params.neighbour_count(ratings=True, most=MOST_NEIGHBOURS)
        ranks, cells = _first_votes(rated, place_of, len(items), k)
        votes, bases = rated.values[cells], np.zeros(len(items), np.float32)
        if params.combine == "adjusted" and len(cells):
            means = row_means(rated.offsets, rated.values)
            if not whole_histories:
                voters = np.unique(ranks)
                users = nearest.items[voters]
                theirs = gather(self._search(ratings=True).histories(live, users), users, False, True)
                means[voters] = np.where(
                    np.diff(theirs.offsets), row_means(theirs.offsets, theirs.values), means[voters]
                )
            votes -= means[ranks]
            bases += latest_ratings(query.history).ratings.mean()
        similarities = nearest.scores[ranks]
        weights = params.influence(similarities, params.combine)
        return Ballot(
            bases, place_of[rated.columns[cells]], nearest.items[ranks], similarities, weights, votes
        )


def _nearest(users: Ints, similarities: Floats, k: int) -> Ranking:
    places, scores = positive_best(similarities, k)
    return Ranking(users[places], scores)


@kernel
def _first_votes(rated: Rows, place_of: Ints, item_count: int, k: int) -> tuple[Ints, Ints]:
    """The row and cell of the first k ratings of each item that has a place."""
    rows, cells = np.empty(len(rated.columns), np.int32), np.empty(len(rated.columns), np.int32)
    votes, count = np.zeros(item_count, np.int32), 0
    for row in range(len(rated.offsets) - 1):
        for cell in range(rated.offsets[row], rated.offsets[row + 1]):
            place = place_of[rated.columns[cell]]
            if place >= 0 and votes[place] < k:
                votes[place] += 1
                rows[count], cells[count] = row, cell
                count += 1
    return rows[:count], cells[:count]
