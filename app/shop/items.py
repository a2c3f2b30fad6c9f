"""The catalogue."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.errors import NotFoundError
from app.records import Item, ItemFields
from app.shop import paging
from app.shop.shop import Shop
from app.state import editing
from app.state.catalogue import Catalogue
from app.state.recording import Receipt


def upsert(shop: Shop, items: Sequence[Item]) -> Receipt:
    with shop.replica.write() as draft:
        return editing.upsert_items(draft, items)


def patch(shop: Shop, item_id: str, fields: ItemFields) -> dict[str, Any]:
    with shop.replica.write() as draft:
        _existing(draft.state.catalogue, item_id)
        editing.upsert_items(draft, [{"item_id": item_id, **fields}])
    return get(shop, item_id)


def delete(shop: Shop, item_id: str) -> None:
    """Its events stay and are still learned from. Only posting the item again brings it back."""
    with shop.replica.write() as draft:
        item = _existing(draft.state.catalogue, item_id)
        draft.change.documents.append((item, draft.state.catalogue.tombstone(item)))


def get(shop: Shop, item_id: str) -> dict[str, Any]:
    catalogue = shop.state.catalogue
    return catalogue.described(_existing(catalogue, item_id))


def listing(shop: Shop, page: paging.Page) -> tuple[list[dict[str, Any]], str | None]:
    catalogue = shop.state.catalogue
    (last,) = page.numbers(1) or (-1,)
    numbers = np.flatnonzero(catalogue.exists)
    items, cursor = paging.take(
        shop.settings, page, lambda limit: numbers[numbers > last][:limit].tolist(), paging.cursor_at
    )
    return [catalogue.described(item) for item in items], cursor


def search(shop: Shop, text: str, limit: int = 20) -> list[dict[str, Any]]:
    catalogue = shop.state.catalogue
    return [catalogue.described(item) for item in shop.storefront.search.find(catalogue, text, limit)]


def _existing(catalogue: Catalogue, item_id: str) -> int:
    item = catalogue.numbers.get(item_id)
    if item is None or not catalogue.exists[item]:
        raise NotFoundError(f"There is no item {item_id!r}. Create it with POST /v1/items.", field="item_id")
    return item
