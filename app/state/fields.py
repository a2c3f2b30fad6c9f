"""The fields that items have. One is indexed when a request first names it, and kept current from then on."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import batched, chain, repeat
from typing import Any

from app.state.columns import Column

# An item's fields, without those at their default. A deleted item keeps its number, as {"deleted": ...}.
Document = dict[str, Any]
# Any other name is an attribute's. An attribute with one of these names is reached as `attributes.NAME`.
BUILT_IN = ("item_id", "title", "description", "categories", "url", "image_url", "group_id", "available")
# Every item has these, and they have no column.
ALWAYS_THERE = frozenset({"item_id", "available"})
# Only their presence is indexed, since their text would be a second copy of the catalogue.
LONG_FIELDS = ("description", "url", "image_url")
_PREFIX = "attributes."
# Few enough to stay in the cache, and not to set off the garbage collector.
_READ_AT_ONCE = 200


def canonical(field: str) -> str:
    bare = field.removeprefix(_PREFIX)
    return field if _needs_prefix(bare) else bare


def value_of(document: Document, field: str) -> Any:
    if field in BUILT_IN:
        return document.get(field)
    return document.get("attributes", {}).get(field.removeprefix(_PREFIX))


def _needs_prefix(attribute: str) -> bool:
    return attribute in BUILT_IN or attribute.startswith(_PREFIX)


def _counted(documents: Sequence[Document]) -> dict[str, int]:
    """How many of these have each field."""
    attributes = Counter(chain.from_iterable([document.get("attributes", ()) for document in documents]))
    return {name: sum(map(bool, map(dict.get, documents, repeat(name)))) for name in BUILT_IN} | {
        _PREFIX + name if _needs_prefix(name) else name: count for name, count in attributes.items()
    }


def _indexed(documents: Sequence[Document], field: str) -> list[Any]:
    values = [value_of(document, field) for document in documents]
    return [bool(value) or None for value in values] if field in LONG_FIELDS else values


class Fields:
    def __init__(self) -> None:
        # Held from before a document changes until `update` has been told.
        self.changing = threading.Lock()
        self._indexing = threading.Lock()
        self._counts: Counter[str] | None = None
        self._columns: dict[str, Column] = {}
        # The changes that an indexing under way has not seen.
        self._missed: list[tuple[int, Document, Document]] | None = None
        self._absent = Column([])

    def update(self, item: int, before: Document, after: Document) -> None:
        if self._missed is not None:
            self._missed.append((item, before, after))
        if self._counts is not None:
            _update(self._counts, self._columns, item, before, after)

    def is_indexed(self, fields: Collection[str]) -> bool:
        """Whether `has` and these fields' columns are ready. The names are canonical."""
        counts = self._counts
        return counts is not None and all(field in self._columns or not counts[field] for field in fields)

    def has(self, field: str) -> bool:
        return self._counts is not None and self._counts[field] > 0

    def column(self, field: str) -> Column:
        return self._columns.get(field, self._absent)

    def index(self, fields: Collection[str], documents: Callable[[], Iterator[Document]]) -> None:
        """Reads `documents`, which stay as they were at the call, without holding up the writer."""
        with self._indexing:
            if self.is_indexed(fields):
                return
            with self.changing:
                unchanging, self._missed = documents(), []
            try:
                counts: Counter[str] = Counter()
                values: dict[str, list[Any]] = {field: [] for field in fields if field not in self._columns}
                for some in batched(unchanging, _READ_AT_ONCE, strict=False):
                    counts.update(_counted(some))
                    for field, column in values.items():
                        column += _indexed(some, field)
                columns = {field: Column(column) for field, column in values.items()}
                with self.changing:
                    for change in self._missed:
                        _update(counts, columns, *change)
                    self._columns = self._columns | {name: c for name, c in columns.items() if counts[name]}
                    self._counts = counts
            finally:
                with self.changing:
                    self._missed = None


def _update(
    counts: Counter[str], columns: dict[str, Column], item: int, before: Document, after: Document
) -> None:
    counts.update(_counted([after]))
    counts.subtract(_counted([before]))
    for field, column in columns.items():
        old, new = _indexed([before, after], field)
        # Python holds 1 and True to be equal.
        if old != new or type(old) is not type(new):
            column.replace(item, old, new)
