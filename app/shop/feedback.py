"""Recording, listing and deleting events and ratings."""

from collections.abc import Sequence
from typing import Any

from app.errors import InvalidInputError
from app.records import Event, Id, Rating, format_time
from app.shop import batches, paging
from app.shop.shop import Shop
from app.state import editing, rows
from app.state.live import LiveState
from app.state.recording import Receipt
from app.storage import history


class PairPage(paging.Page):
    user_id: Id | None = None
    item_id: Id | None = None


async def record_events(shop: Shop, events: Sequence[Event]) -> Receipt:
    return await shop.commits.add(batches.of_events(events, shop.commits.stamp()))


async def record_ratings(shop: Shop, ratings: Sequence[Rating]) -> Receipt:
    return await shop.commits.add(batches.of_ratings(ratings, shop.commits.stamp()))


def listing(shop: Shop, page: PairPage, *, ratings: bool) -> tuple[list[dict[str, Any]], str | None]:
    """Events come oldest first, and ratings by customer."""
    table, after = history.ratings if ratings else history.events, page.numbers(2)
    if (pair := _numbers(shop.state, page.user_id, page.item_id)) is None:
        return [], None
    live = None if pair == (None, None) else shop.state.index.of_pair(*pair, ratings=ratings)
    with shop.database.read() as connection:
        stored, cursor = paging.take(
            shop.settings,
            page,
            lambda limit: history.page(connection, table, live=live, item=pair[1], after=after, limit=limit),
            lambda row: paging.cursor_at(*history.position(table, row)),
        )
    return _entries(shop, table, stored), cursor


def of_customer(shop: Shop, user_id: str, *, ratings: bool) -> list[dict[str, Any]]:
    """The whole of the customer's listing."""
    table, user = history.ratings if ratings else history.events, shop.state.customers.numbers.get(user_id)
    if user is None:
        return []
    live = shop.state.index.of_pair(user, None, ratings=ratings)
    with shop.database.read() as connection:
        stored = history.page(connection, table, live=live)
    return _entries(shop, table, stored)


def delete(shop: Shop, *, user_id: str | None, item_id: str | None, ratings: bool) -> int:
    if user_id is None and item_id is None:
        raise InvalidInputError(
            "Name a user_id, an item_id or both, so that nothing goes by accident.", field="user_id"
        )
    with shop.replica.write() as draft:
        pair = _numbers(draft.state, user_id, item_id)
        return 0 if pair is None else editing.remove(draft, *pair, ratings=ratings)


def _numbers(
    state: LiveState, user_id: str | None, item_id: str | None
) -> tuple[int | None, int | None] | None:
    """None if an id is given and unknown."""
    user, item = state.customers.numbers.get(user_id or ""), state.catalogue.numbers.get(item_id or "")
    return None if (user_id and user is None) or (item_id and item is None) else (user, item)


def _entries(shop: Shop, table: history.Table, stored: Sequence[history.StoredRow]) -> list[dict[str, Any]]:
    # The rows may name users and items that this process has not heard of yet.
    batch = rows.as_batch(shop.replica.catch_up(), history.as_columns(table, stored))
    columns: dict[str, Any] = {"user_id": batch.user_ids, "item_id": batch.item_ids}
    columns["timestamp"] = map(format_time, batch.times)
    if batch.holds_ratings:
        columns["rating"] = batch.values
    else:
        columns |= {
            "type": batch.types,
            "value": batch.values,
            "price": batch.prices,
            "basket_id": batch.basket_ids,
        }
        columns |= {"event_id": batch.event_ids, "recommendation_id": batch.recommendation_ids}
    present = [column or () for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*present, strict=True)]
