"""A customer's nearest customers, found in live data among those who share their latest items."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from app.algorithms.baselines import Baseline
from app.algorithms.contract import Live, Query
from app.algorithms.feedback import RATING, Actions
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, Longs, kernel
from app.algorithms.rated import Rated, latest_ratings, shortened
from app.algorithms.rating_similarity import Workspace, compare_ratings, unpacked
from app.algorithms.selection import Ranking, best_positive
from app.algorithms.similarity import (
    JACCARD,
    Measure,
    Rows,
    compare_interests,
    interest_profiles,
    interest_values,
    rarity,
    row_sums,
    variances,
)

# Audiences and histories are read this many at a time, since they shrink to a quarter once gathered.
READ_AT_ONCE = 512
# A limited reading starts with this many, to learn how large they are.
READ_FIRST = 32


class Search(NamedTuple):
    measure: Measure
    # Whether items are weighted by their variance or rarity.
    weighted: bool
    # How many of the customer's latest items the search starts from.
    history_items: int
    # How many of those found may have their histories read.
    candidates: int
    # About how many events a list reads to find customers, and again of their histories.
    events: float
    # What ratings are measured from.
    baseline: Baseline

    def latest_ratings(self, query: Query, live: Live) -> Rated:
        return latest_ratings(shortened(query.history, self.history_items), live.item_count)


class Alike(NamedTuple):
    """Customers with their interests, one row each, and their similarities, 0 for those who do not count."""

    users: Ints
    interests: Rows
    similarities: Floats


def alike_by_interest(query: Query, live: Live, search: Search) -> Alike:
    """Those who share the most, and the rarest, of the latest items for their activity are compared in full."""
    items, weights = summed_interests(query.history, live.item_count)
    users, sharers = _audience(live, items[: search.history_items], search.events, ratings=False)
    sizes = np.diff(sharers.offsets)
    overlaps = np.bincount(sharers.columns, (1 / np.sqrt(sizes + 1)).repeat(sizes), len(users))
    overlaps[users == query.user] = 0
    least = np.maximum(np.bincount(sharers.columns, minlength=len(users)), live.activity(users))
    closeness = overlaps / np.sqrt(least + search.measure.shrinkage)
    users = users[best_positive(closeness.astype(np.float32), search.candidates).items]
    interests = histories_of(live, users, search.events, ratings=False)
    users = users[: len(interests.offsets) - 1]
    interests = interests._replace(values=interest_values(interests.values))

    # The customer is one more row, after the others.
    offsets = np.append(interests.offsets, np.int32(len(interests.columns) + len(items)))
    columns = np.concatenate((interests.columns, items))
    values = np.concatenate((interests.values, interest_values(weights)))
    if search.weighted:
        values *= np.sqrt(rarity(np.bincount(columns).astype(np.int32)))[columns]
    own = np.zeros(max(live.item_count, int(columns.max(initial=0)) + 1), np.float32)
    own[items] = values[offsets[-2] :]
    lengths, centres = interest_profiles(Rows(offsets, columns, values), search.measure.kind, live.item_count)
    similarities = row_sums(interests.offsets, values * own.take(columns))
    compare_interests(similarities, lengths[-1], centres[-1], lengths, centres, search.measure)
    return Alike(users, interests, similarities)


class Raters:
    """Who rated some items, read once for all the customers of a request. A rater is known by their place.

    `items` holds those that were read: the first ones, until there were `most_events`.
    """

    def __init__(
        self, live: Live, search: Search, items: Iterable[Ints], most_events: float = np.inf
    ) -> None:
        self.live, self.search = live, search
        named = np.concatenate(list(items), dtype=np.int32)
        distinct = named[np.sort(np.unique(named, return_index=True)[1])]
        self.users, self.by_item = _audience(live, distinct, most_events, ratings=True)
        self.items = distinct[: len(self.by_item.offsets) - 1]
        self._row_of = _places(self.items)
        self._room = Workspace.for_rows(len(self.users))
        # Each rater's count of ratings and offset, once their history has been read.
        self._counts, self._offsets = np.zeros((2, len(self.users)), np.float32)
        self._variances = np.ones(len(self.items), np.float32)
        if search.weighted:
            self._variances = variances(self.by_item.offsets, self.by_item.values)

    def rows(self, items: Ints) -> Ints:
        return self._row_of[items]

    def like(self, user: int, own: Rated) -> Longs:
        """The other raters with a positive similarity to these ratings, as keys (see `unpacked`)."""
        rows, measure = self.rows(own.items), self.search.measure

        def compared(counts: Floats, measure: Measure = measure) -> Longs:
            weights = self._variances[rows]
            return compare_ratings(rows, own.ratings, weights, self.by_item, counts, measure, self._room)

        counts = self._counts
        if measure.kind == JACCARD:
            # Only Jaccard looks past the shared items. It is measured for those who share the most, who come
            # first if all counts are equal, and an endless count makes it 0 for the others.
            equal = np.full(len(self.users), len(rows), np.float32)
            sharing = np.sort(compared(equal, measure._replace(floor=0.0)))
            places = unpacked(sharing[: self.search.candidates + 1])[0]
            self._read_histories(places)
            counts = np.full(len(self.users), np.inf, np.float32)
            counts[places] = self._counts[places]
        keys, place = compared(counts), self.users.searchsorted(np.int32(user))
        is_rater = place < len(self.users) and self.users[place] == user
        return keys[keys.astype(np.int32) != place] if is_rater else keys

    def offsets(self, places: Ints) -> Floats:
        self._read_histories(places)
        return self._offsets[places]

    def _read_histories(self, places: Ints) -> None:
        unread = places[self._counts[places] == 0]
        if len(unread):
            unread = np.unique(unread)
            rated = histories_of(self.live, self.users[unread], ratings=True)
            self._counts[unread] = np.maximum(np.diff(rated.offsets), 1)
            self._offsets[unread] = self.search.baseline.offsets(rated)


def nearest_by_rating(query: Query, live: Live, search: Search, k: int) -> Ranking:
    own = search.latest_ratings(query, live)
    newest_first = query.history["item"][query.history["kind"] == RATING][::-1]
    raters = Raters(live, search, [newest_first[np.isin(newest_first, own.items)]], search.events)
    read = np.isin(own.items, raters.items)
    own = Rated(own.items[read], own.ratings[read])
    places, similarities = unpacked(np.sort(raters.like(query.user, own))[:k])
    return Ranking(raters.users[places], similarities)


def histories_of(live: Live, users: Ints, most_events: float = np.inf, *, ratings: bool) -> Rows:
    """A row for each customer that is read, of their latest ratings or of their summed interests."""
    return _read(live.histories, users, most_events, by_item=False, ratings=ratings)


def _audience(live: Live, items: Ints, most_events: float, *, ratings: bool) -> tuple[Ints, Rows]:
    """The customers of these items in rising order, and a row for each item whose columns are their places."""
    rows = _read(live.audience, items, most_events, by_item=True, ratings=ratings)
    return _renumber(rows.columns), rows


def _read(
    source: Callable[[Ints], Actions], keys: Ints, most_events: float, *, by_item: bool, ratings: bool
) -> Rows:
    """A row for each of the first keys, until about `most_events` have been read."""
    parts, done, events = [], 0, 0
    count = READ_FIRST if most_events < np.inf else READ_AT_ONCE
    while True:
        some = keys[done : done + count]
        actions = source(some)
        parts.append(Rows(*_gather(actions, _places(some), len(some), by_item, ratings)))
        done, events = done + len(some), events + len(actions)
        # The rest are taken to be as large as those so far.
        count = int(min((most_events - events) * max(done, 1) / max(events, 1), READ_AT_ONCE))
        if done == len(keys) or count < 1:
            return _stacked(parts)


def _stacked(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    _, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return Rows(sizes.cumsum(dtype=np.int32), columns, values)


def _places(keys: Ints) -> Ints:
    """Where each number stands among the keys, or -1."""
    places = np.full(keys.max(initial=-1) + 1, -1, np.int32)
    places[keys] = np.arange(len(keys))
    return places


@kernel
def _renumber(users: Ints) -> Ints:
    """Replaces each user by their place among the distinct ones, which it returns."""
    highest = -1
    for user in users:
        highest = max(highest, user)
    places, distinct, count = np.zeros(highest + 1, np.int32), np.empty(len(users) + 1, np.int32), 0
    for user in users:
        places[np.uint32(user)] = 1
    for user in range(len(places)):
        distinct[count], is_present, places[user] = user, places[user], count
        count += is_present
    for cell in range(len(users)):
        users[cell] = places[np.uint32(users[cell])]
    return distinct[:count].copy()


@kernel
def _gather(
    actions: Actions, row_of: Ints, row_count: int, by_item: bool, ratings: bool
) -> tuple[Ints, Ints, Floats]:
    # Each row's actions are chained, since an audience comes in no order.
    first, following = np.full(row_count, -1, np.int32), np.full(len(actions), -1, np.int32)
    width = 0
    for place in range(len(actions) - 1, -1, -1):
        action = actions[place]
        key = action["item"] if by_item else action["user"]
        wanted = action["kind"] == RATING if ratings else action["weight"] > 0
        if wanted and key < len(row_of) and row_of[key] >= 0:
            following[place], first[row_of[key]] = first[row_of[key]], place
            width = max(width, 1 + (action["user"] if by_item else action["item"]))
    offsets, columns = np.zeros(row_count + 1, np.int32), np.empty(len(actions), np.int32)
    values, times = np.empty(len(actions), np.float32), np.empty(len(actions), np.int64)
    cell_of, count = np.full(width, -1, np.int32), 0
    for row in range(row_count):
        place = first[row]
        while place >= 0:
            action = actions[place]
            column = action["user"] if by_item else action["item"]
            cell = cell_of[column]
            if cell < offsets[row]:
                cell_of[column], columns[count], times[count] = count, column, action["time"]
                values[count] = action["rating"] if ratings else action["weight"]
                count += 1
            elif not ratings:
                values[cell] += action["weight"]
            elif action["time"] >= times[cell]:
                values[cell], times[cell] = action["rating"], action["time"]
            place = following[place]
        offsets[row + 1] = count
    return offsets, columns[:count], values[:count]
