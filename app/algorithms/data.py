"""The data that models are fitted on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from app.algorithms.feedback import Actions, Feedback
from app.algorithms.kernel import Floats, Ints, Longs, Mask, kernel
from app.algorithms.spans import places_in
from app.records import UNKNOWN_TIME, Kind

Matrix = csr_array[np.float32]

# The clock ignores this share of the newest and oldest baskets, so that stray timestamps cannot move it.
STRAY_SHARE = 0.002


class ItemText(NamedTuple):
    title: str = ""
    description: str = ""
    categories: Sequence[str] = ()
    attributes: Mapping[str, str | float | bool | list[str]] = {}


class Clock(NamedTuple):
    """When the data begins and ends. Both are UNKNOWN_TIME for data with no timestamps."""

    start: int
    end: int

    @property
    def span(self) -> int:
        return self.end - self.start


def _no_text(_item: int) -> ItemText:
    return ItemText()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every customer's actions, sorted by customer and then by time. It also serves as a `Live` view.

    Users from `customer_count` up are guest baskets.
    """

    actions: Actions
    customer_count: int
    item_count: int
    feedback: Feedback = field(default_factory=Feedback)
    text: Callable[[int], ItemText] = _no_text
    text_revision: int = 0

    @cached_property
    def user_count(self) -> int:
        return max(self.customer_count, int(self.actions["user"][-1]) + 1 if len(self.actions) else 0)

    @cached_property
    def offsets(self) -> Longs:
        """User u's actions are the rows from offsets[u] to offsets[u + 1]."""
        return _offsets(self.actions, self.user_count)

    @cached_property
    def clock(self) -> Clock:
        times = _basket_times(self.actions)
        if not len(times):
            return Clock(UNKNOWN_TIME, UNKNOWN_TIME)
        stray = int(len(times) * STRAY_SHARE) + min(2, len(times) // 50)
        times.partition([stray, len(times) - 1 - stray])
        start, end = int(times[stray]), int(times[len(times) - 1 - stray])
        # The newest baskets are not strays if they follow on closely.
        newest = times[len(times) - 1 - stray :]
        return Clock(start, int(newest[newest <= end + (end - start) // 20].max()))

    @cached_property
    def interactions(self) -> Matrix:
        """users × items: the summed weight of each pair's positive actions."""
        return self.pair_sums(self.actions["weight"])

    @cached_property
    def ratings(self) -> Matrix:
        """users × items: each pair's latest rating. A stored 0 is a rating."""
        return self._matrix(self.actions["rating"], self.actions["kind"] == Kind.RATING, latest=True)

    def pair_sums(self, weights: Floats) -> Matrix:
        """users × items: the sum of the positive `weights`, which has one entry per action."""
        return self._matrix(weights, weights > 0, latest=False)

    def _matrix(self, values: Floats, wanted: Mask, *, latest: bool) -> Matrix:
        values = np.ascontiguousarray(values, np.float32)
        arrays = _pairs(self.actions, self.offsets, values, wanted, latest, self.item_count)
        matrix: Matrix = csr_array(arrays, shape=(self.user_count, self.item_count))
        matrix.sort_indices()
        return matrix

    def subset(self, keep: Mask) -> Self:
        return replace(self, actions=self.actions[keep])

    def history(self, user: int) -> Actions:
        return self.actions[self.offsets[user] : self.offsets[user + 1]]

    def histories(self, users: Ints) -> Actions:
        return np.take(self.actions, _ranges(self.offsets, users))

    def activity(self, users: Ints) -> Longs:
        return self.offsets[users + 1] - self.offsets[users]

    def audience(self, items: Ints) -> Actions:
        offsets, rows = self._by_item
        return np.take(self.actions, rows[_ranges(offsets, items)])

    def texts_changed_since(self, revision: int) -> Ints:
        return np.arange(self.item_count if revision < self.text_revision else 0, dtype=np.int32)

    @cached_property
    def _by_item(self) -> tuple[Longs, Longs]:
        items = self.actions["item"][: self.offsets[self.customer_count]]
        counts = np.bincount(items, minlength=self.item_count)
        return np.concatenate(([0], counts.cumsum())), np.argsort(items, kind="stable")


def _ranges(offsets: Longs, groups: Ints) -> Longs:
    groups = groups[groups < len(offsets) - 1]
    return places_in(offsets[groups], offsets[groups + 1] - offsets[groups])


@kernel
def _offsets(actions: Actions, user_count: int) -> Longs:
    offsets = np.zeros(user_count + 1, np.int64)
    for row in range(len(actions)):
        offsets[actions[row]["user"] + 1] += 1
    for user in range(user_count):
        offsets[user + 1] += offsets[user]
    return offsets


@kernel
def _basket_times(actions: Actions) -> Longs:
    times = np.empty(len(actions), np.int64)
    count, user, basket = 0, -1, -1
    for row in range(len(actions)):
        action = actions[row]
        if action["time"] != UNKNOWN_TIME and (action["user"] != user or action["basket"] != basket):
            times[count] = action["time"]
            count += 1
        user, basket = action["user"], action["basket"]
    return times[:count]


@kernel
def _pairs(
    actions: Actions, offsets: Longs, values: Floats, wanted: Mask, latest: bool, item_count: int
) -> tuple[Floats, Ints, Ints]:
    cells, columns = np.empty(len(actions), np.float32), np.empty(len(actions), np.int32)
    starts = np.zeros(len(offsets), np.int32)
    cell_of = np.full(item_count, -1, np.int64)
    count = 0
    for user in range(len(offsets) - 1):
        for row in range(offsets[user], offsets[user + 1]):
            if not wanted[row]:
                continue
            item = actions[row]["item"]
            if cell_of[item] < starts[user]:
                cell_of[item], columns[count], cells[count] = count, item, 0
                count += 1
            cell = cell_of[item]
            cells[cell] = values[row] if latest else cells[cell] + values[row]
        starts[user + 1] = count
    return cells[:count], columns[:count], starts


def without_empty_columns(matrix: Matrix) -> tuple[Matrix, Mask]:
    """It shares the matrix's values. The mask is of the columns kept: much of a vast catalogue never sells."""
    kept = np.zeros(matrix.shape[1], np.bool_)
    kept[matrix.indices] = True
    columns = matrix.indices if kept.all() else (kept.cumsum(dtype=np.int32) - 1)[matrix.indices]
    return csr_array((matrix.data, columns, matrix.indptr), (matrix.shape[0], int(kept.sum()))), kept
