"""The rows of users and items. Their numbers come from the `shop` row, and are never given out again."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, update

from app.storage.bulk import among, insert_new
from app.storage.changes import Change
from app.storage.tables import items, shop, users

_ALLOCATE = (
    update(shop)
    .values(
        user_count=shop.c.user_count + bindparam("users"), item_count=shop.c.item_count + bindparam("items")
    )
    .returning(shop.c.user_count, shop.c.item_count)
)


def save(connection: Connection, change: Change) -> None:
    """Stores the change's new users and items, item documents, erasures and merges."""
    if change.new_users or change.new_items:
        counts = {"users": len(change.new_users), "items": len(change.new_items)}
        user_count, item_count = connection.execute(_ALLOCATE, counts).one()
        for table, column, ids, end in (
            (users, "user_id", change.new_users, user_count),
            (items, "item_id", change.new_items, item_count),
        ):
            if ids:
                insert_new(connection, table, {"number": range(end - len(ids), end), column: ids})
    if change.documents:
        connection.execute(
            update(items).where(items.c.number == bindparam("item")),
            [
                {"item": item, "document": body, "revision": change.revision}
                for item, body in change.documents
            ],
        )
    if change.erased_users:
        connection.execute(delete(users).where(among(connection, users, {"number": change.erased_users})))
    for source, target in change.merged_users:
        connection.execute(update(users).where(users.c.number == source).values(merged_into=target))


def all_users(connection: Connection) -> Iterator[Sequence[Any]]:
    """(number, user_id, merged_into)"""
    yield from connection.execute(select(users))


def all_items(connection: Connection) -> Iterator[Sequence[Any]]:
    """(number, item_id, document, revision), by number."""
    yield from connection.execute(select(items).order_by(items.c.number))
