"""Every event, by customer and by item: a sorted, memory-mapped base, and a tail of later events in chains."""

from typing import NamedTuple, Self

import numpy as np

from app.algorithms.kernel import Ints, Longs, atomic_kernel, kernel
from app.algorithms.spans import places_in
from app.records import EVENT, GUEST, UNKNOWN_TIME, Events, Kind
from app.state.arrays import with_room
from app.storage.changes import Change

REMOVED = -1
NO_ROW = -1
# The two ways to look events up. A key's slot is one more than the key, so that guests have slot 0.
BY_USER, BY_ITEM = 0, 1


class Base(NamedTuple):
    """Events sorted by user and time, and the rows of each item."""

    events: Events
    user_offsets: Longs
    item_offsets: Longs
    item_rows: Ints

    @classmethod
    def of(cls, events: Events, user_count: int, item_count: int) -> Self:
        return cls(events, *_index(events, user_count, item_count))

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, EVENT), np.zeros(1, np.int64), np.zeros(1, np.int64), np.empty(0, np.int32))


class Tail(NamedTuple):
    """Events in order of arrival. Each links to the one before it of the same user and of the same item."""

    events: Events
    user_links: Ints
    item_links: Ints
    user_heads: Ints
    item_heads: Ints


class Histories:
    """One thread changes it while others read: the kernels are atomic, and the tail is replaced whole."""

    def __init__(self, base: Base) -> None:
        self.base = base
        self.tail_size = 0
        self._tail = Tail(np.empty(0, EVENT), *(np.empty(0, np.int32) for _ in range(4)))
        self._no_rows = np.empty(0, np.int32)

    @property
    def recent(self) -> Events:
        """The events after the base, in order of arrival."""
        size = self.tail_size
        events = self._tail.events[:size]
        return np.compress(events["kind"] != REMOVED, events)

    def of_users(self, users: Ints) -> Events:
        """Each user's events in turn, oldest first; ties keep their order of arrival."""
        events, _, unsorted = self._gather(BY_USER, users, with_rows=False)
        return _in_time_order(events, unsorted)

    def of_user(self, user: int) -> Events:
        return self.of_users(np.array([user], np.int32))

    def of_items(self, items: Ints) -> Events:
        return self._gather(BY_ITEM, items, with_rows=False)[0]

    def of_pair(self, user: int | None, item: int | None, *, ratings: bool) -> Events:
        return self._find([(user, item)], ratings=ratings)[0]

    def everything(self, user_count: int) -> Events:
        """Customers' events as `of_users` gives them, then the guests' basket by basket."""
        events = self._of_everyone(user_count, guests_last=True)
        guests = events[len(events) - np.count_nonzero(events["user"] == GUEST) :]
        guests[:] = guests[np.argsort(guests["basket"], kind="stable")]
        return events

    def compacted(self, user_count: int, item_count: int) -> Base:
        return Base.of(self._of_everyone(user_count, guests_last=False), user_count, item_count)

    def apply(self, change: Change) -> list[Events]:
        """Returns the events that it removed."""
        removed = [
            self._remove(pairs, ratings=ratings)
            for pairs, ratings in ((change.removed_events, False), (change.removed_ratings, True))
            if pairs
        ]
        if change.expired_users:
            removed.append(self._expire(change.expired_users, change.expired_before))
        if len(change.events):
            self.append(change.events)
        return removed

    def append(self, events: Events) -> None:
        size = self.tail_size + len(events)
        if not _append(events, self.tail_size, *self._tail):
            tail = self._tail
            # The heads are copied even if they have room: a reader of the old tail must not meet new rows.
            tail = Tail(
                with_room(tail.events, size),
                with_room(tail.user_links, size),
                with_room(tail.item_links, size),
                with_room(tail.user_heads.copy(), int(events["user"].max()) + 2, NO_ROW),
                with_room(tail.item_heads.copy(), int(events["item"].max()) + 2, NO_ROW),
            )
            _append(events, self.tail_size, *tail)
            self._tail = tail
        self.tail_size = size

    def _of_everyone(self, user_count: int, *, guests_last: bool) -> Events:
        """As `of_users`, but reading the tail from end to end: following its chains waits for memory at every step."""
        size = self.tail_size
        return _in_time_order(
            *_by_user((self.base.events, self._tail.events[:size]), user_count, guests_last)
        )

    def _gather(self, way: int, keys: Ints, *, with_rows: bool) -> tuple[Events, Longs, Longs]:
        base, tail = self.base, self._tail
        if way == BY_USER:
            index = base.user_offsets, self._no_rows, tail.user_heads, tail.user_links
        else:
            index = base.item_offsets, base.item_rows, tail.item_heads, tail.item_links
        return _gather(keys, base.events, tail.events, *index, with_rows)

    def _find(self, pairs: list[tuple[int | None, int | None]], *, ratings: bool) -> tuple[Events, Longs]:
        """The pairs all leave out the same side, or none."""
        users, items = zip(*pairs, strict=True)
        way, keys = (BY_ITEM, items) if users[0] is None else (BY_USER, users)
        events, rows, _ = self._gather(way, np.unique(np.array(keys, np.int32)), with_rows=True)
        wanted = (events["kind"] == Kind.RATING) == ratings
        if users[0] is not None and items[0] is not None:
            codes = np.array(users, np.int64) << 32 | np.array(items, np.int64)
            wanted &= np.isin(events["user"].astype(np.int64) << 32 | events["item"], codes)
        return events[wanted], rows[wanted]

    def _remove(self, pairs: list[tuple[int | None, int | None]], *, ratings: bool) -> Events:
        whole = [pair for pair in pairs if None in pair]
        exact = [pair for pair in pairs if None not in pair]
        removed = []
        for group in filter(None, [*([pair] for pair in whole), exact]):
            events, rows = self._find(group, ratings=ratings)
            self._strike(rows)
            removed.append(events)
        return np.concatenate(removed)

    def _expire(self, users: list[int], before: int) -> Events:
        """Ratings and undated events never expire."""
        events, rows, _ = self._gather(BY_USER, np.array(users, np.int32), with_rows=True)
        old = (events["time"] < before) & (events["time"] != UNKNOWN_TIME) & (events["kind"] != Kind.RATING)
        self._strike(rows[old])
        return np.compress(old, events)

    def _strike(self, rows: Longs) -> None:
        in_base = rows < len(self.base.events)
        self.base.events["kind"][rows[in_base]] = REMOVED
        self._tail.events["kind"][rows[~in_base] - len(self.base.events)] = REMOVED


def _in_time_order(events: Events, unsorted: Longs) -> Events:
    if len(unsorted):
        sizes = unsorted[:, 1] - unsorted[:, 0]
        rows = places_in(unsorted[:, 0], sizes)
        order = np.lexsort((events["time"][rows], np.repeat(np.arange(len(sizes)), sizes)))
        events[rows] = events[rows[order]]
    return events


@atomic_kernel
def _by_user(parts: tuple[Events, Events], user_count: int, guests_last: bool) -> tuple[Events, Longs]:
    """A counting sort, and the spans that it leaves out of time order."""
    guests, first = (user_count, 0) if guests_last else (0, 1)
    starts = np.zeros(user_count + 2, np.int64)
    for part in parts:
        for event in part:
            if event["kind"] != REMOVED and event["user"] < user_count:
                starts[(guests if event["user"] == GUEST else first + event["user"]) + 1] += 1
    starts = starts.cumsum()
    events, ends = np.empty(starts[-1], EVENT), starts[:-1].copy()
    for part in parts:
        for event in part:
            if event["kind"] != REMOVED and event["user"] < user_count:
                slot = guests if event["user"] == GUEST else first + event["user"]
                events[ends[slot]] = event
                ends[slot] += 1
    unsorted, spans = np.empty((len(ends), 2), np.int64), 0
    for slot in range(len(ends)):
        for row in range(starts[slot] + 1, ends[slot]):
            if events[row]["time"] < events[row - 1]["time"]:
                unsorted[spans, 0], unsorted[spans, 1] = starts[slot], ends[slot]
                spans += 1
                break
    return events, unsorted[:spans]


@atomic_kernel
def _append(
    new: Events,
    size: int,
    events: Events,
    user_links: Ints,
    item_links: Ints,
    user_heads: Ints,
    item_heads: Ints,
) -> bool:
    """Changes nothing, and returns False, if an array is too short."""
    if size + len(new) > len(events):
        return False
    for event in new:
        if event["user"] + 1 >= len(user_heads) or event["item"] + 1 >= len(item_heads):
            return False
    for row in range(size, size + len(new)):
        event = new[row - size]
        events[row] = event
        user, item = event["user"] + 1, event["item"] + 1
        user_links[row], item_links[row] = user_heads[user], item_heads[item]
        user_heads[user] = item_heads[item] = row
    return True


@atomic_kernel
def _gather(
    keys: Ints,
    base: Events,
    tail: Events,
    offsets: Longs,
    base_rows: Ints,
    heads: Ints,
    links: Ints,
    with_rows: bool,
) -> tuple[Events, Longs, Longs]:
    """The keys' events, their rows (the tail's follow the base's), and the spans that are not in time order."""
    total = longest_chain = 0
    for key in keys:
        chain, row = 0, heads[key + 1] if key + 1 < len(heads) else NO_ROW
        while row != NO_ROW:
            chain, row = chain + 1, links[row]
        total += chain + (offsets[key + 2] - offsets[key + 1] if key + 2 < len(offsets) else 0)
        longest_chain = max(longest_chain, chain)
    events, rows = np.empty(total, EVENT), np.empty(total if with_rows else 0, np.int64)
    unsorted, chained = np.empty((len(keys), 2), np.int64), np.empty(longest_chain, np.int64)
    count = spans = 0
    for key in keys:
        chain, row = 0, heads[key + 1] if key + 1 < len(heads) else NO_ROW
        while row != NO_ROW:
            chained[chain] = row
            chain, row = chain + 1, links[row]
        first, end = (offsets[key + 1], offsets[key + 2]) if key + 2 < len(offsets) else (0, 0)
        start, in_order = count, True
        for at in range(first, end + chain):
            if at < end:
                source = np.int64(base_rows[at]) if len(base_rows) else at
                events[count] = base[source]
            else:
                events[count] = tail[chained[end + chain - 1 - at]]
                source = len(base) + chained[end + chain - 1 - at]
            if events[count]["kind"] != REMOVED:
                in_order &= count == start or events[count - 1]["time"] <= events[count]["time"]
                if with_rows:
                    rows[count] = source
                count += 1
        if not in_order:
            unsorted[spans, 0], unsorted[spans, 1] = start, count
            spans += 1
    return events[:count], rows[:count], unsorted[:spans]


@kernel
def _index(events: Events, user_count: int, item_count: int) -> tuple[Longs, Longs, Ints]:
    user_offsets, item_offsets = np.zeros(user_count + 2, np.int64), np.zeros(item_count + 3, np.int64)
    for event in events:
        user_offsets[event["user"] + 2] += 1
        item_offsets[event["item"] + 3] += 1
    for slot in range(1, len(user_offsets)):
        user_offsets[slot] += user_offsets[slot - 1]
    for slot in range(1, len(item_offsets)):
        item_offsets[slot] += item_offsets[slot - 1]
    # Each item's start stands one place late, and has become its end once its rows are placed.
    item_rows = np.empty(len(events), np.int32)
    for row in range(len(events)):
        slot = events[row]["item"] + 2
        item_rows[item_offsets[slot]] = row
        item_offsets[slot] += 1
    return user_offsets, item_offsets[:-1], item_rows
