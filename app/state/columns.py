"""One field of every item, laid out so that a filter costs microseconds and an update touches one item."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from app.algorithms.kernel import Ints, Longs, Mask
from app.state.arrays import with_room

Scalar = bool | int | float | str
# A value that more than one item in this many has is kept as a mask, which is then quicker than a list.
SPARSE_FROM = 64
# Larger whole numbers, which are ids rather than amounts, would collide as floats.
LARGEST_EXACT = 2**53


def scalars(value: Any) -> list[Scalar]:
    """A field's distinct values: none, one, or the members of a list."""
    return [] if value is None else list(dict.fromkeys(value)) if isinstance(value, list) else [value]


def kind_of(value: Scalar) -> str:
    return "text" if isinstance(value, str) else "true or false" if isinstance(value, bool) else "numbers"


def _is_amount(value: Scalar) -> bool:
    return type(value) is float or (type(value) is int and abs(value) <= LARGEST_EXACT)


class _Order(NamedTuple):
    """A column's texts in order. Those who have the i-th are items[starts[i]:starts[i + 1]]."""

    edits: int
    texts: list[str]
    starts: Longs
    items: Ints


class Column:
    """One thread changes it while others read. Arrays may end before the newest items, which have no value."""

    def __init__(self, values: list[Any]) -> None:
        amounts: list[int] = []
        holders: defaultdict[Scalar, list[int]] = defaultdict(list)
        for item, value in enumerate(values):
            for each in scalars(value):
                (amounts if _is_amount(each) else holders[each]).append(item)
        self.kinds = Counter(numbers=len(amounts))
        for value, items in holders.items():
            self.kinds[kind_of(value)] += len(items)
        self._present = np.zeros(len(values), np.bool_)
        self._present[[*amounts, *chain.from_iterable(holders.values())]] = True
        amounts += [item for value, items in holders.items() if kind_of(value) == "numbers" for item in items]
        self._numbers = np.full(len(values) if amounts else 0, np.nan)
        self._numbers[amounts] = [values[item] for item in amounts]
        # The items that have each text, truth value or outsized number.
        self._holders = {value: self._packed(np.array(items, np.int32)) for value, items in holders.items()}
        self._edits = 0
        self._order: _Order | None = None

    @property
    def unordered(self) -> int:
        """How many values the next comparison with text has to sort."""
        return 0 if self._order and self._order.edits == self._edits else len(self._holders)

    def replace(self, item: int, before: Any, after: Any) -> None:
        old, new = scalars(before), scalars(after)
        self.kinds.subtract(map(kind_of, old))
        self._present = with_room(self._present, item + 1)
        self._present[item] = bool(new)
        self.kinds.update(map(kind_of, new))
        if new and kind_of(new[0]) == "numbers":
            self._numbers = with_room(self._numbers, len(self._present), np.nan)
            self._numbers[item] = new[0]
        elif item < len(self._numbers):
            self._numbers[item] = np.nan
        # A value that stays is never taken out, or a reader could miss it.
        left, entered = ({value for value in values if not _is_amount(value)} for values in (old, new))
        for value in entered - left:
            self._hold(item, value)
        for value in left - entered:
            self._release(item, value)
        self._edits += left != entered

    def present(self, count: int) -> Mask:
        return _fitted(self._present[:count].copy(), count)

    def among(self, values: Iterable[Scalar], count: int) -> Mask:
        """The first `count` items, and which of them have one of the values."""
        found, amounts = np.zeros(count, np.bool_), []
        for value in values:
            if _is_amount(value):
                amounts.append(value)
            elif (holders := self._holders.get(value)) is None:
                continue
            elif holders.dtype == np.bool_:
                found[: len(holders)] |= holders[:count]
            else:
                found[holders[holders < count]] = True
        if amounts:
            numbers = self._numbers[:count]
            found[: len(numbers)] |= numbers == amounts[0] if len(amounts) == 1 else np.isin(numbers, amounts)
        return found

    def compared(self, comparison: Any, bound: Scalar, count: int) -> Mask:
        """Numbers compare with a number, and text (such as ISO dates) with text."""
        if not isinstance(bound, str):
            return _fitted(comparison(self._numbers[:count], float(bound)), count)
        _, texts, starts, items = self._ordered()
        keeps_later = comparison(1, 0)
        cut = starts[bisect_left(texts, True, key=lambda text: comparison(text, bound) == keeps_later)]
        found = np.zeros(max(count, len(self._present)), np.bool_)
        found[items[cut:] if keeps_later else items[:cut]] = True
        return found[:count]

    def _ordered(self) -> _Order:
        edits, order = self._edits, self._order
        if order is None or order.edits != edits:
            holders = self._holders.copy()
            texts = sorted(value for value in holders if isinstance(value, str))
            lists = [np.flatnonzero(h) if h.dtype == np.bool_ else h for h in map(holders.__getitem__, texts)]
            items = np.concatenate([np.empty(0, np.int32), *lists], dtype=np.int32)
            self._order = order = _Order(edits, texts, np.cumsum([0, *map(len, lists)]), items)
        return order

    def _hold(self, item: int, value: Scalar) -> None:
        holders = self._holders.get(value, np.empty(0, np.int32))
        if holders.dtype == np.bool_:
            holders = with_room(holders, item + 1)
            holders[item] = True
        else:
            holders = self._packed(np.append(holders, np.int32(item)))
        self._holders[value] = holders

    def _release(self, item: int, value: Scalar) -> None:
        holders = self._holders[value]
        if holders.dtype == np.bool_:
            holders[item] = False
        else:
            self._holders[value] = holders = holders[holders != item]
        if not (holders.any() if holders.dtype == np.bool_ else len(holders)):
            del self._holders[value]

    def _packed(self, items: Ints) -> Any:
        if len(items) * SPARSE_FROM <= len(self._present):
            return items
        mask = np.zeros(len(self._present), np.bool_)
        mask[items] = True
        return mask


def _fitted(mask: Mask, count: int) -> Mask:
    return mask if len(mask) == count else np.concatenate([mask, np.zeros(count - len(mask), np.bool_)])
