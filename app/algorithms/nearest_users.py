"""A customer's nearest customers, found in live data with a bounded amount of reading."""

from typing import NamedTuple

import numpy as np

from app.algorithms.contract import Live, Query
from app.algorithms.feedback import RATING, Actions
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, kernel
from app.algorithms.rated import latest_ratings
from app.algorithms.selection import Ranking, best
from app.algorithms.similarity import (
    JACCARD,
    Measure,
    Rows,
    compare_interests,
    compare_ratings,
    interest_profiles,
    interest_values,
    rarity,
    row_sums,
    variances,
)

# The search starts from the customer's latest items: one for this many actions of its reach.
ACTIONS_AN_ITEM = 1000
# Another customer's history is read up to this share of the reach.
HISTORY_SHARE = 100


class Search(NamedTuple):
    measure: Measure
    # Whether items are weighted by their variance or rarity.
    weighted: bool
    # How many actions may be read to find who shares the customer's items.
    reach: int
    # How many of those found may have their histories read.
    candidates: int

    def histories(self, live: Live, users: Ints) -> Actions:
        return live.histories(users)


class Alike(NamedTuple):
    """Customers with their interests, one row each, and their similarities, 0 for those who do not count."""

    users: Ints
    interests: Rows
    similarities: Floats


def alike_by_interest(query: Query, live: Live, search: Search) -> Alike:
    """Those who share the most, and the rarest, of the latest items are compared in full."""
    items, weights = summed_interests(query.history, live.item_count)
    latest = items[: search.reach // ACTIONS_AN_ITEM]
    users, sharers = _audience(query, live, latest, search.reach // 2, ratings=False)
    sizes = np.diff(sharers.offsets)
    overlaps = np.bincount(sharers.columns, (1 / np.sqrt(sizes + 1)).repeat(sizes), len(users))
    users = users[np.sort(positive_best(overlaps.astype(np.float32), search.candidates).items)]
    interests = gather(search.histories(live, users), users, False, False)
    interests = interests._replace(values=interest_values(interests.values))

    # The customer is one more row, after the others.
    offsets = np.append(interests.offsets, np.int32(len(interests.columns) + len(items)))
    columns = np.concatenate((interests.columns, items))
    values = np.concatenate((interests.values, interest_values(weights)))
    if search.weighted:
        values *= np.sqrt(rarity(np.bincount(columns).astype(np.int32)))[columns]
    own = np.zeros(live.item_count, np.float32)
    own[items] = values[offsets[-2] :]
    lengths, centres = interest_profiles(Rows(offsets, columns, values), search.measure.kind, live.item_count)
    similarities = row_sums(interests.offsets, values * own.take(columns))
    compare_interests(similarities, lengths[-1], centres[-1], lengths, centres, search.measure)
    return Alike(users, interests, similarities)


def nearest_by_rating(query: Query, live: Live, search: Search) -> tuple[Ints, Floats]:
    """Customers who rated the same items, in ascending order, with their similarities."""
    ratings = query.history[query.history["kind"] == RATING]
    own = latest_ratings(ratings[-(search.reach // ACTIONS_AN_ITEM) :], live.item_count)
    users, raters = _audience(query, live, own.items, search.reach, ratings=True)
    weights = np.ones(len(own.items), np.float32)
    if search.weighted:
        with_own = np.insert(raters.values, raters.offsets[:-1], own.ratings)
        weights = variances(raters.offsets + np.arange(len(raters.offsets), dtype=np.int32), with_own)
    # Only Jaccard looks past the shared items, and an endless count makes it 0.
    counts = np.full(len(users), np.inf, np.float32)
    if search.measure.kind == JACCARD:
        chosen = positive_best(np.bincount(raters.columns).astype(np.float32), search.candidates).items
        rated = gather(search.histories(live, users[chosen]), users[chosen], False, True)
        counts[chosen] = np.maximum(np.diff(rated.offsets), np.bincount(raters.columns)[chosen])
    places = np.arange(len(own.items), dtype=np.int32)
    return users, compare_ratings(places, own.ratings, raters, weights, counts, search.measure)


def audience_of(live: Live, items: Ints, most: int) -> Actions:
    return live.audience(items)


def positive_best(scores: Floats, k: int) -> Ranking:
    return best(scores, scores > 0, k)


def _audience(query: Query, live: Live, items: Ints, reach: int, *, ratings: bool) -> tuple[Ints, Rows]:
    """The other customers of these items, and a row for each item whose columns are their places."""
    rows = gather(audience_of(live, items, reach // max(len(items), 1)), items, True, ratings, query.user)
    present = np.zeros(rows.columns.max(initial=-1) + 1, np.bool_)
    present[rows.columns] = True
    users, places = np.flatnonzero(present).astype(np.int32), np.empty(len(present), np.int32)
    places[users] = np.arange(len(users))
    return users, rows._replace(columns=places.take(rows.columns))


def gather(actions: Actions, keys: Ints, by_item: bool, ratings: bool, skipped_user: int = -1) -> Rows:
    """A row for each of the distinct `keys`, which are items or users: latest ratings, or summed interest."""
    row_of = np.full(keys.max(initial=-1) + 1, -1, np.int32)
    row_of[keys] = np.arange(len(keys))
    return Rows(*_gather(actions, row_of, len(keys), by_item, ratings, skipped_user))


@kernel
def _gather(
    actions: Actions, row_of: Ints, row_count: int, by_item: bool, ratings: bool, skipped_user: int
) -> tuple[Ints, Ints, Floats]:
    # Each row's actions are chained, since an audience comes in no order.
    first, following = np.full(row_count, -1, np.int32), np.full(len(actions), -1, np.int32)
    width = 0
    for place in range(len(actions) - 1, -1, -1):
        action = actions[place]
        key = action["item"] if by_item else action["user"]
        wanted = action["kind"] == RATING if ratings else action["weight"] > 0
        if wanted and action["user"] != skipped_user and key < len(row_of) and row_of[key] >= 0:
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
