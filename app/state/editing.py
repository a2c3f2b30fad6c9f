"""Changing what is stored: items, the config, deletions, erasure and merges."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import orjson

from app.records import Item, Kind
from app.state import erasures, rows
from app.state.catalogue import Document
from app.state.config import Config
from app.state.numbers import number
from app.state.recording import Receipt, store_events, store_ratings
from app.state.replica import Draft
from app.storage import documents, history, impressions

# The fields that a document leaves out when they have these values.
_DEFAULTS: Mapping[str, Any] = {"available": True, "ignored": False, "attributes": {}}


def upsert_items(draft: Draft, items: Sequence[Item], *, only_missing: bool = False) -> Receipt:
    """An item that this leaves as it was counts as a duplicate."""
    catalogue = draft.state.catalogue
    numbers = number([item["item_id"] for item in items], catalogue, draft.change.new_items).tolist()
    edited: dict[int, Document] = {}
    accepted = 0
    for item, fields in zip(numbers, items, strict=True):
        is_new = item >= len(catalogue) and item not in edited
        before = edited[item] if item in edited else {} if is_new else catalogue.document(item)
        if not only_missing:
            after = _patched(before, fields)
        else:
            after = before if "deleted" in before else _patched(_patched({}, fields), before)
        # As JSON, because Python holds 1, 1.0 and True to be equal.
        if is_new or _canonical(after) != _canonical(before):
            edited[item] = after
            accepted += 1
    draft.change.documents.extend(edited.items())
    return Receipt(accepted, len(items) - accepted)


def _patched(document: Document, fields: Mapping[str, Any]) -> Document:
    merged = {**document, **fields}
    if fields.get("attributes") is not None:
        attributes = document.get("attributes", {}) | fields["attributes"]
        merged["attributes"] = {name: value for name, value in attributes.items() if value is not None}
    return {
        name: value
        for name, value in merged.items()
        if name not in {"item_id", "deleted"} and value is not None and value != _DEFAULTS.get(name)
    }


def _canonical(document: Document) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SORT_KEYS)


def set_config(draft: Draft, config: Config) -> None:
    draft.change.config = asdict(config)
    documents.put(draft.connection, "config", "shop", draft.change.config)


def remove(draft: Draft, user: int | None, item: int | None, *, ratings: bool) -> int:
    live = draft.state.index.of_pair(user, item, ratings=ratings)
    if not len(live):
        return 0
    (draft.change.removed_ratings if ratings else draft.change.removed_events).append((user, item))
    return history.remove(draft.connection, history.ratings if ratings else history.events, live, item)


def erase(draft: Draft, user: int) -> None:
    """Removes a customer's events, ratings, impressions and id, and the visitors who became them."""
    for ratings in (False, True):
        remove(draft, user, None, ratings=ratings)
    customers = draft.state.customers
    erased = [*customers.aliases(user), user]
    draft.change.erased_users.extend(erased)
    user_ids = [customers.ids[each] for each in erased]
    impressions.forget(draft.connection, user_ids)
    erasures.note(draft, user_ids)


def merge(draft: Draft, targets: Mapping[int, int]) -> None:
    """Gives each source's events, ratings and ids to its target. No target is also a source."""
    state = draft.state
    live = state.index.of_users(np.array(list(targets), np.int32))
    for table, ratings in ((history.events, False), (history.ratings, True)):
        moving = live[(live["kind"] == Kind.RATING) == ratings]
        stored = sorted(history.page(draft.connection, table, live=moving), key=lambda row: row.arrival)
        for source in {row.user_number for row in stored}:
            remove(draft, source, None, ratings=ratings)
        columns = history.as_columns(table, stored) | {
            "user_number": [targets[row.user_number] for row in stored]
        }
        if stored and ratings:
            store_ratings(draft, columns)
        elif stored:
            store_events(draft, columns, rows.as_events(columns))
    for source, target in targets.items():
        draft.change.merged_users.extend(
            (each, target) for each in [*state.customers.aliases(source), source]
        )
