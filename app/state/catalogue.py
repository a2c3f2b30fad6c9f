"""Items: their ids and documents, which may be listed, and which are variants of one product."""

from bisect import insort
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from app.algorithms.data import ItemText
from app.algorithms.kernel import Ints, Longs, Mask, atomic_kernel
from app.algorithms.packing import Arrays
from app.records import ItemFields
from app.state.arrays import pack_ids, unpack_ids, with_room
from app.state.fields import Document, Fields
from app.storage.changes import Change

__all__ = ["IGNORED", "Catalogue", "Document"]

IGNORED = -1

# Each per-item array with its type and a new item's value.
_COLUMNS = {
    "listable": (np.bool_, True),
    "exists": (np.bool_, True),
    "products": (np.int32, 0),
    "revisions": (np.int64, 0),
    "text_revisions": (np.int64, 0),
}


class Catalogue:
    # Available, not ignored and not deleted.
    listable: Mask
    exists: Mask
    # The item that each is learned as: the first of its variants, itself, or IGNORED.
    products: Ints
    # The last change to each item's document, and to its text.
    revisions: Longs
    text_revisions: Longs

    def __init__(self, arrays: Arrays | None = None, groups: dict[str, list[int]] | None = None) -> None:
        arrays = arrays or {}
        self.ids = unpack_ids(arrays["item_ids"]) if arrays else []
        self.numbers = dict(zip(self.ids, range(len(self.ids)), strict=True))
        # Even a deleted item keeps its number.
        self.renumberings = 0
        # The variants of each group that are not ignored, in order of number.
        self.groups = groups or {}
        self.variants = {members[0]: members for members in self.groups.values() if len(members) > 1}
        # Plain buffers, which are several times quicker to index than arrays.
        self._stored = arrays.get("documents", np.empty(0, np.uint8)).data
        self._stored_ends = arrays.get("document_ends", np.empty(0, np.int64)).data
        self._edited: dict[int, bytes] = {}
        self._buffers = {name: arrays.get(name, np.empty(0, dtype)) for name, (dtype, _) in _COLUMNS.items()}
        self.fields = Fields()
        # What is derived from the arrays is kept with the count of the changes that it has seen.
        self._edits = self._regroupings = 0
        self._offered = -1, np.empty(0, np.bool_)
        self._later_variants = -1, np.empty(0, np.int32), np.empty(0, np.int32)
        self._expose(len(self.ids))
        self.revision = int(self.revisions.max(initial=0))
        self.text_revision = int(self.text_revisions.max(initial=0))

    def __len__(self) -> int:
        """How many numbers were given out, deleted items included."""
        return len(self.products)

    def document(self, item: int) -> Document:
        document: Document = orjson.loads(self._encoded(item, self._edited))
        return document

    def documents(self) -> Iterator[Document]:
        """Every item's, as they are now, however late they are read."""
        edited = self._edited.copy()
        return (orjson.loads(self._encoded(item, edited)) for item in range(len(self)))

    def offered(self) -> Mask:
        """The products that have a listable variant. The caller must not change it."""
        if not self.variants:
            return self.listable
        edits = self._edits
        if self._offered[0] != edits:
            self._offered = edits, self.products_among(self.listable)
        return self._offered[1]

    def products_among(self, items: Mask) -> Mask:
        """The products that have one of these items as a variant. It may be `items` itself."""
        if not self.variants:
            return items
        regroupings = self._regroupings
        if self._later_variants[0] != regroupings:
            products = self.products.copy()
            later = np.flatnonzero((products != np.arange(len(products))) & (products != IGNORED))
            self._later_variants = regroupings, later.astype(np.int32), products[later]
        _fold(folded := items.copy(), *self._later_variants[1:])
        return folded

    def described(self, item: int) -> dict[str, Any]:
        """The item with every field, as the API shows it."""
        blank: dict[str, Any] = dict.fromkeys(ItemFields.__annotations__)
        defaults = {"categories": [], "attributes": {}, "available": True, "ignored": False}
        return {"item_id": self.ids[item]} | blank | defaults | self.document(item)

    def tombstone(self, item: int) -> Document:
        """What stays of a deleted item, so that its events keep their meaning: its group, and being ignored."""
        return {"deleted": _grouping(self.document(item)) or True}

    def text(self, item: int) -> ItemText:
        return _text_of(self.document(item))

    def apply(self, change: Change) -> bool:
        """Returns whether models should learn again; a change of stock or price alone is no reason."""
        if change.new_items:
            self.add(change.new_items)
        matters = [self.put(item, document, change.revision) for item, document in change.documents]
        if change.new_items or change.documents:
            self.revision = change.revision
        return any(matters)

    def add(self, ids: list[str]) -> None:
        first, count = len(self.ids), len(self.ids) + len(ids)
        self.ids.extend(ids)
        for name, (_, fill) in _COLUMNS.items():
            self._buffers[name] = with_room(self._buffers[name], count, fill)
        self._buffers["products"][first:count] = np.arange(first, count)
        self._expose(count)
        self._edits += 1
        # Last, so that a reader who finds an id also finds its entries.
        self.numbers.update(zip(ids, range(first, count), strict=True))

    def put(self, item: int, document: Document, revision: int) -> bool:
        before = self.document(item)
        with self.fields.changing:
            # orjson's own buffer is far larger.
            self._edited[item] = bytes(memoryview(orjson.dumps(document)))
            self.fields.update(item, before, document)
        self.exists[item] = "deleted" not in document
        self.listable[item] = (
            self.exists[item] and document.get("available", True) and "ignored" not in document
        )
        self.revisions[item] = revision
        text_changed = _wording(before) != _wording(document)
        if text_changed:
            self.text_revisions[item] = revision
            self.text_revision = max(self.text_revision, revision)
        regrouped = _grouping(before) != _grouping(document)
        if regrouped:
            self._regroup(item, _grouping(before), _grouping(document))
            self._regroupings += 1
        self._edits += 1
        return text_changed or regrouped

    def arrays(self) -> Arrays:
        encoded = [self._encoded(item, self._edited) for item in range(len(self))]
        return {name: getattr(self, name).copy() for name in _COLUMNS} | {
            "item_ids": pack_ids(self.ids),
            "documents": np.frombuffer(b"".join(encoded), np.uint8),
            "document_ends": np.cumsum([len(document) for document in encoded], dtype=np.int64),
        }

    def known(self, ids: Iterable[str]) -> list[int]:
        return [number for item_id in ids if (number := self.numbers.get(item_id)) is not None]

    def _expose(self, count: int) -> None:
        for name, buffer in self._buffers.items():
            setattr(self, name, buffer[:count])

    def _encoded(self, item: int, edited: dict[int, bytes]) -> bytes | memoryview:
        if item in edited or item >= len(self._stored_ends):
            return edited.get(item, b"{}")
        return self._stored[self._stored_ends[item - 1] if item else 0 : self._stored_ends[item]]

    def _regroup(self, item: int, before: Document, after: Document) -> None:
        if "group_id" in before and "ignored" not in before:
            self._set_members(before["group_id"], [m for m in self.groups[before["group_id"]] if m != item])
        self.products[item] = IGNORED if "ignored" in after else item
        if "group_id" in after and "ignored" not in after:
            members = list(self.groups.get(after["group_id"], ()))
            insort(members, item)
            self._set_members(after["group_id"], members)

    def _set_members(self, group_id: str, members: list[int]) -> None:
        former = self.groups.pop(group_id, None)
        if len(members) > 1:
            self.variants[members[0]] = members
        if former and (len(members) < 2 or former[0] != members[0]):
            self.variants.pop(former[0], None)
        if members:
            self.groups[group_id] = members
            self.products[members] = members[0]


def _grouping(document: Document) -> Document:
    fields = kept if isinstance(kept := document.get("deleted"), dict) else document
    return {name: fields[name] for name in ("group_id", "ignored") if name in fields}


def _text_of(document: Document) -> ItemText:
    return ItemText(**{name: document[name] for name in ItemText._fields if name in document})


def _wording(document: Document) -> tuple[Any, ...]:
    """Its text without the values of numbers and flags, which change all day and can wait for a training."""
    *texts, attributes = _text_of(document)
    return texts, {name: isinstance(value, int | float) or value for name, value in attributes.items()}


@atomic_kernel
def _fold(items: Mask, variants: Ints, products: Ints) -> None:
    for at in range(np.searchsorted(variants, len(items))):
        variant = np.uint32(variants[at])
        items[np.uint32(products[at])] |= items[variant]
        items[variant] = False
