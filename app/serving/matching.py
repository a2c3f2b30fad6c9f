"""Which items a filter keeps, and whether options name fields that items really have."""

import operator
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np

from app.algorithms.kernel import Mask
from app.errors import InvalidInputError
from app.serving.effort import ID_EFFORT
from app.serving.filters import Condition, Viewed
from app.serving.options import Shaping
from app.serving.view import View
from app.state.catalogue import Catalogue
from app.state.columns import Column, Scalar, kind_of, scalars
from app.state.fields import ALWAYS_THERE, BUILT_IN, Fields, canonical, value_of

_COMPARISONS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
# Rough microseconds: to test an item, and to look up a value.
TEST_EFFORT, VALUE_EFFORT = 0.0005, 5


def indexed(view: View, names: Collection[str]) -> Fields:
    """The catalogue's fields, with columns for these canonical names."""
    catalogue = view.state.catalogue
    if not catalogue.fields.is_indexed(names):
        view.afford(float("inf"))
        catalogue.fields.index(names, catalogue.documents)
    return catalogue.fields


def shown_value(catalogue: Catalogue, item: int, document: dict[str, Any], field: str) -> Any:
    if field == "item_id":
        return catalogue.ids[item]
    if field == "available":
        return document.get("available", True)
    if field in {"categories", "attributes"}:
        return document.get(field, [] if field == "categories" else {})
    return value_of(document, field)


def check_fields(view: View, options: Shaping) -> None:
    """A misspelt field, or text compared with numbers, would otherwise pass for an empty list."""
    read = [("filter", options.filter)] if options.filter else []
    read += [("boosts", boost.filter) for boost in options.boosts]
    named = [(option, name) for option, condition in read for name in condition.named_fields()]
    named += [("diversity", name) for name in options.diversity.max_per] if options.diversity else []
    shown = [("fields", name) for name in options.fields if name not in BUILT_IN and name != "attributes"]
    if not (named or shown):
        return
    fields = indexed(view, [canonical(name) for _, name in named])
    for option, name in named + shown:
        if not (name in ALWAYS_THERE or fields.has(canonical(name))) and view.state.catalogue.exists.any():
            raise InvalidInputError(f"No item has the field {name[:80]!r}. {_cure(name)}", field=option)
    for option, condition in read:
        for leaf in condition.leaves():
            _check_kinds(fields.column(canonical(str(leaf.field))), leaf, option)


def _cure(name: str) -> str:
    # No attribute is suggested, since a public key may not know of it.
    if name not in BUILT_IN and (meant := get_close_matches(name, BUILT_IN, 1, 0.75)):
        return f"Did you mean {meant[0]!r}?"
    return "Check its spelling, or set it with POST /v1/items."


def _check_kinds(column: Column, leaf: Condition, option: str) -> None:
    for name, operand in leaf.tests():
        if name == "exists" or isinstance(operand, Viewed):
            continue
        values = _as_stored(leaf.field, operand if isinstance(operand, tuple) else (operand,))
        if values and not any(column.kinds[kind_of(value)] for value in values) and (held := +column.kinds):
            raise InvalidInputError(
                f"The field {leaf.field!r} holds {' and '.join(held)}, and the filter compares it with "
                f"{kind_of(values[0])}. Give the value as it is stored.",
                field=option,
            )


def _as_stored(field: str | None, values: Sequence[Scalar]) -> Sequence[Scalar]:
    """In an id, a whole number means its decimal text."""
    if field not in {"item_id", "group_id"}:
        return values
    return [str(value) if type(value) is int else value for value in values]


class Matcher:
    """Gives masks over the first `count` items, each of which the caller may change."""

    def __init__(self, view: View, own_items: Sequence[str], count: int) -> None:
        self._view, self._own_items, self._count = view, own_items, count
        self._effort = 0.0

    def matching(self, condition: Condition) -> Mask:
        if condition.field is not None:
            return reduce(operator.iand, (self._tested(condition.field, *test) for test in condition.tests()))
        if condition.not_ is not None:
            return ~self.matching(condition.not_)
        is_and = condition.and_ is not None
        if not condition.parts:
            return np.full(self._count, is_and)
        return reduce(operator.iand if is_and else operator.ior, map(self.matching, condition.parts))

    def having(self, field: str, values: Sequence[Scalar]) -> Mask:
        """The items with one of the values."""
        self._spend(len(values) * VALUE_EFFORT + min(len(values), 50) * self._count * TEST_EFFORT)
        if field == "available":
            return np.full(self._count, any(value is True for value in values))
        if field != "item_id":
            return self._column(field).among(_as_stored(field, values), self._count)
        return self.with_ids([value for value in _as_stored(field, values) if isinstance(value, str)])

    def with_ids(self, ids: Sequence[str]) -> Mask:
        self._spend(len(ids) * ID_EFFORT)
        found = np.zeros(self._count, np.bool_)
        found[[item for item in self._view.state.catalogue.known(ids) if item < self._count]] = True
        return found

    def _tested(self, field: str, name: str, operand: Any) -> Mask:
        if name == "exists":
            self._spend(self._count * TEST_EFFORT)
            is_everywhere = field in ALWAYS_THERE
            present = (
                np.ones(self._count, np.bool_) if is_everywhere else self._column(field).present(self._count)
            )
            return present if operand else ~present
        values = (
            self._viewed(operand) if isinstance(operand, Viewed) else operand if name == "in_" else [operand]
        )
        if name not in _COMPARISONS:
            found = self.having(field, values)
            return ~found if name == "ne" else found
        if len(values) != 1 or isinstance(values[0], bool):
            return np.zeros(self._count, np.bool_)
        column = self._column(field)
        by_text = column.unordered + 4 * self._count * TEST_EFFORT if isinstance(values[0], str) else 0
        self._spend(self._count * TEST_EFFORT + by_text)
        return column.compared(_COMPARISONS[name], values[0], self._count)

    def _viewed(self, operand: Viewed) -> list[Scalar]:
        """No values if the item is unknown or lacks the field."""
        if not self._own_items:
            raise InvalidInputError(
                'A condition with "viewed" needs the item being viewed. Pass it as item_id.', field="item_id"
            )
        catalogue = self._view.state.catalogue
        if (item := catalogue.numbers.get(self._own_items[-1])) is None:
            return []
        value = shown_value(catalogue, item, catalogue.document(item), operand.viewed)
        values = [] if isinstance(value, dict) else scalars(value)
        if operand.times is None:
            return values
        return [float(value) * operand.times for value in values if kind_of(value) == "numbers"]

    def _column(self, field: str) -> Column:
        name = canonical(field)
        return indexed(self._view, (name,)).column(name)

    def _spend(self, effort: float) -> None:
        self._effort += effort + VALUE_EFFORT
        self._view.afford(self._effort)
