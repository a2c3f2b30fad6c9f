"""User neighbours, found per request: similarities between customers go stale too quickly to store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.baselines import OWN_MEAN, Baseline
from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Floats, Ints, Longs, kernel
from app.algorithms.nearest_users import (
    READ_FIRST,
    Raters,
    Search,
    alike_by_interest,
    histories_of,
    nearest_by_rating,
)
from app.algorithms.neighbourhood import (
    MOST_NEIGHBOURS,
    Ballot,
    Combination,
    NeighbourParams,
    neighbour_reason,
)
from app.algorithms.rated import latest_ratings
from app.algorithms.rating_similarity import unpacked
from app.algorithms.reasons import Explainer
from app.algorithms.selection import NO_SCORE, Ranking, best_positive
from app.algorithms.similarity import Rows, Similarity
from app.algorithms.spans import places_in


class UserKnnParams(NeighbourParams):
    k_for_interest = 100

    similarity: Similarity = Field(
        "auto",
        description="How customers are compared. `auto` is `cosine` for interest, `pearson` for ratings.",
    )
    combine: Combination = Field(
        "baseline",
        description="A rating is the neighbours' `mean` or `weighted` mean, or their weighted deviations "
        "added to the customer's own mean (`adjusted`) or to both biases (`baseline`). For interest, `mean` "
        "counts each neighbour the same and the others weigh them.",
    )
    candidates: int = Field(
        300, ge=1, le=MOST_NEIGHBOURS, description="How many customers' histories are read for a list."
    )
    history_items: int = Field(
        300, ge=1, le=10_000, description="How many of the customer's latest items are compared."
    )
    max_events: int = Field(
        100_000,
        ge=1,
        le=10**7,
        description="About how many events a list may read, which bounds its time. Past that it starts from "
        "fewer items and reads fewer candidates.",
    )


@dataclass(eq=False, kw_only=True)
class UserKnn(Model):
    """What the most similar customers chose or rated well, found in live data.

    An item's interest is the share of the k nearest customers who want it, weighted by similarity. Its rating
    is expected + Σ similarity · (rating − expected of them) / Σ similarity over the k nearest who rated it.
    """

    name = "user_knn"
    params_type = UserKnnParams
    abilities = frozenset({"recommend", "predict", "similar_users"})

    params: UserKnnParams
    baseline: Baseline = OWN_MEAN

    @classmethod
    def fit(cls, data: Dataset, params: UserKnnParams, context: Context) -> Self:
        baseline = Baseline.fit(data.ratings) if params.combine == "baseline" else OWN_MEAN
        return cls(params=params, baseline=baseline)

    def scores(self, query: Query, live: Live) -> Floats:
        if self._ranks_by_rating(query):
            items, ballot, support = self._list_ballot(query, live)
            ratings = ballot.predictions(support)
            scores = np.full(live.item_count, NO_SCORE)
            scores[items] = np.where(np.isnan(ratings), NO_SCORE, ratings)
            return scores
        _, _, items, shares = self._interest_votes(query, live)
        totals = np.bincount(items, shares, live.item_count).astype(np.float32)
        return np.where(totals > 0, totals, NO_SCORE)

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        return self.predict_many([query], live, [items])[0]

    def predict_many(self, queries: Sequence[Query], live: Live, items: Sequence[Ints]) -> list[Floats]:
        return [ballot.predictions() for ballot in self._rating_ballots(queries, live, items)]

    def explainer(self, query: Query, live: Live) -> Explainer:
        if self._ranks_by_rating(query):
            rated, ballot, _ = self._list_ballot(query, live)
            return lambda item: ballot.reasons("user", int(rated.searchsorted(item))) if item in rated else []
        users, similarities, items, shares = self._interest_votes(query, live)
        return lambda item: [
            neighbour_reason("user", shares[vote], users[vote], similarities[vote])
            for vote in np.flatnonzero(items == item)
        ]

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        return lambda item: next(self._rating_ballots([query], live, [np.array([item], np.int32)])).reasons(
            "user"
        )

    def similar_users(self, query: Query, live: Live, k: int) -> Ranking:
        """Those who rate alike if the customer mostly rates, and else those who choose alike."""
        if self.params.ranks_by_rating("pearson", query.history):
            nearest = nearest_by_rating(query, live, self._search(ratings=True), k)
            if len(nearest.items) or self._ranks_by_rating(query):
                return nearest
        search = self._search(ratings=False)
        # Whoever asks for more customers than a list needs is willing to wait for them.
        events = search.events * max(1, k / READ_FIRST)
        alike = alike_by_interest(
            query, live, search._replace(candidates=max(search.candidates, k), events=events)
        )
        places, similarities = best_positive(alike.similarities, k)
        return Ranking(alike.users[places], similarities)

    def _ranks_by_rating(self, query: Query) -> bool:
        return self.params.ranks_by_rating(self.params.similarity, query.history)

    def _search(self, *, ratings: bool) -> Search:
        params = self.params
        usual = "pearson" if ratings else "cosine"
        measure = params.measure(usual if params.similarity == "auto" else params.similarity, ratings=ratings)
        candidates, events = max(params.candidates, params.k or 0), params.max_events / 2
        return Search(
            measure, params.variance_weighting, params.history_items, candidates, events, self.baseline
        )

    def _interest_votes(self, query: Query, live: Live) -> tuple[Ints, Floats, Ints, Doubles]:
        """For each interest of each neighbour: who, how similar, the item and its share."""
        users, interests, similarities = alike_by_interest(query, live, self._search(ratings=False))
        rows, nearest = best_positive(
            similarities, self.params.neighbour_count(ratings=False, most=len(users))
        )
        sizes = np.diff(interests.offsets)[rows]
        cells = places_in(interests.offsets[rows], sizes)
        weights = self.params.influence(nearest, self.params.combine).astype(np.float64)
        shares: Doubles = (weights / max(weights.sum(), 1e-300)).repeat(sizes) * interests.values[cells] ** 2
        return users[rows].repeat(sizes), nearest.repeat(sizes), interests.columns[cells], shares

    def _list_ballot(self, query: Query, live: Live) -> tuple[Ints, Ballot, int]:
        """The items that the nearest customers rated, their ballot, and the votes one needs."""
        search = self._search(ratings=True)
        nearest = nearest_by_rating(query, live, search, search.candidates)
        rated = histories_of(live, nearest.items, search.events, ratings=True)
        counts = np.bincount(rated.columns)
        items = np.flatnonzero(counts).astype(np.int32)
        place_of = np.full(len(counts), -1, np.int32)
        place_of[items] = np.arange(len(items))
        k = self.params.neighbour_count(ratings=True, most=MOST_NEIGHBOURS)
        ranks, cells = _first_votes(rated, place_of, len(items), k)
        votes = rated.values[cells]
        if self._adds_deviations:
            votes -= self.baseline.offsets(rated)[ranks]
        voters = Ranking(nearest.items[ranks], nearest.scores[ranks])
        ballot = self._ballot(query, items, place_of[rated.columns[cells]], voters, votes)
        return items, ballot, min(self.params.needed_support(len(rated.offsets) - 1), k)

    def _rating_ballots(
        self, queries: Sequence[Query], live: Live, items: Sequence[Ints]
    ) -> Iterator[Ballot]:
        """For each customer, the ratings of each of their items by the k nearest who rated it."""
        search, k = (
            self._search(ratings=True),
            self.params.neighbour_count(ratings=True, most=MOST_NEIGHBOURS),
        )
        owns = [search.latest_ratings(query, live) for query in queries]
        raters = Raters(live, search, [*items, *(own.items for own in owns)])
        key_of = np.zeros(len(raters.users), np.int64)
        for query, own, wanted in zip(queries, owns, items, strict=True):
            places, keys, votes = _nearest_votes(
                raters.like(query.user, own), raters.rows(wanted), *raters.by_item, k, key_of
            )
            neighbours, similarities = unpacked(keys)
            if self._adds_deviations:
                votes -= raters.offsets(neighbours)
            yield self._ballot(query, wanted, places, Ranking(raters.users[neighbours], similarities), votes)

    def _ballot(self, query: Query, items: Ints, places: Ints, voters: Ranking, votes: Floats) -> Ballot:
        """The votes are already less their voters' offsets."""
        params, levels = self.params, self.baseline.of_items(items)
        offset = self.baseline.offset(latest_ratings(query.history)) if self._adds_deviations else 0
        weights, doubt = params.influence(voters.scores, params.combine), params.doubt(params.combine)
        return Ballot(levels + offset, places, *voters, weights, votes - levels[places], doubt)

    @property
    def _adds_deviations(self) -> bool:
        return self.params.combine in {"adjusted", "baseline"}


@kernel
def _nearest_votes(
    alike: Longs, rows: Ints, offsets: Ints, raters: Ints, ratings: Floats, k: int, key_of: Longs
) -> tuple[Ints, Longs, Floats]:
    """For the k nearest raters in each row, in no order: the row's place, the rater's key and their rating.

    `key_of` has a zero for each rater, and is left that way.
    """
    for key in alike:
        key_of[np.uint32(key)] = key
    room = longest = count = 0
    for row in rows:
        size = offsets[row + 1] - offsets[row]
        room, longest = room + min(size, k), max(longest, size)
    places, keys, votes = np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.float32)
    theirs = np.empty(longest, np.int64)
    for place in range(len(rows)):
        first, size = offsets[rows[place]], offsets[rows[place] + 1] - offsets[rows[place]]
        for cell in range(size):
            theirs[cell] = key_of[np.uint32(raters[np.uint32(first + cell)])]
        limit = _limit_for(theirs[:size], k)
        for cell in range(size):
            if theirs[cell] < limit:
                places[count], keys[count], votes[count] = place, theirs[cell], ratings[first + cell]
                count += 1
    for key in alike:
        key_of[np.uint32(key)] = 0
    return places[:count], keys[:count], votes[:count]


@kernel
def _limit_for(keys: Longs, k: int) -> int:
    """A number that k of the distinct negative keys lie below, or all if they are fewer.

    Bisection only counts, which vectorises, while a heap mispredicts a branch at every step.
    """
    low, high, limit = 1 - (1 << 63), 0, 0
    while True:
        below = 0
        for place in range(len(keys)):
            below += keys[place] < limit
        if below == k or (below < k and limit == 0):
            return limit
        low, high = (limit, high) if below < k else (low, limit)
        limit = low + (high - low) // 2


@kernel
def _first_votes(rated: Rows, place_of: Ints, item_count: int, k: int) -> tuple[Ints, Ints]:
    """The row and cell of the first k ratings of each item."""
    rows, cells = np.empty(len(rated.columns), np.int32), np.empty(len(rated.columns), np.int32)
    votes, count = np.zeros(item_count, np.int32), 0
    for row in range(len(rated.offsets) - 1):
        for cell in range(rated.offsets[row], rated.offsets[row + 1]):
            place = place_of[rated.columns[cell]]
            if votes[place] < k:
                votes[place] += 1
                rows[count], cells[count] = row, cell
                count += 1
    return rows[:count], cells[:count]
