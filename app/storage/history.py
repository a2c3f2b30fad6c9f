"""Queries on the events and ratings tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, Table, delete, select, tuple_

from app.records import Events
from app.storage.bulk import Columns, among, insert_new, read_columns
from app.storage.tables import events, ratings

__all__ = ["Row", "Table", "events", "ratings"]

StoredRow = Row[*tuple[Any, ...]]


def insert(connection: Connection, table: Table, columns: Columns) -> list[bool] | None:
    """Inserts the rows that are new and says which those were, or None if they all were."""
    inserted = insert_new(connection, table, columns)
    arrivals = columns["arrival"]
    if inserted == len(arrivals):
        return None
    if inserted == 0:
        return [False] * len(arrivals)
    query = select(table.c.arrival).where(_same_keys(connection, table, columns))
    stored = set(connection.execute(query).scalars())
    return [arrival in stored for arrival in arrivals]


def find(connection: Connection, table: Table, keys: Columns) -> Sequence[StoredRow]:
    return connection.execute(select(table).where(among(connection, table, keys))).all()


def remove_keys(connection: Connection, table: Table, keys: Columns) -> None:
    connection.execute(delete(table).where(among(connection, table, keys)))


def remove(connection: Connection, table: Table, live: Events, item: int | None) -> int:
    """Deletes the rows of these live events, which are all those of a user, an item or a pair."""
    return connection.execute(delete(table).where(*_rows_of(connection, table, live, item))).rowcount


def page(
    connection: Connection,
    table: Table,
    *,
    live: Events | None,
    item: int | None = None,
    after: tuple[int, ...] | None = None,
    limit: int | None = None,
) -> Sequence[StoredRow]:
    """The rows of these live events, or all rows, in the order of `position`."""
    order = [table.c[name] for name in _order(table)]
    query = select(table).order_by(*order).limit(limit)
    if after is not None:
        query = query.where(order[0] >= after[0], tuple_(*order) > tuple_(*after))
    if live is not None:
        if limit is not None:
            live = _leading(live, "time" if table is events else "user", after, limit)
        query = query.where(*_rows_of(connection, table, live, item))
    return connection.execute(query).all()


def position(table: Table, row: StoredRow) -> tuple[int, int]:
    first, second = _order(table)
    return getattr(row, first), getattr(row, second)


def stream(connection: Connection, table: Table, *, in_order: bool, size: int = 20_000) -> Iterator[Columns]:
    query = select(table).order_by(table.c.time, table.c.arrival) if in_order else select(table)
    return read_columns(connection, query, size)


def as_columns(table: Table, rows: Sequence[StoredRow]) -> dict[str, Sequence[Any]]:
    columns = list(zip(*rows, strict=True)) or [()] * len(table.c)
    return dict(zip(table.c.keys(), columns, strict=True))


def _order(table: Table) -> tuple[str, str]:
    return ("time", "arrival") if table is events else ("user_number", "item_number")


def _leading(live: Events, field: str, after: tuple[int, ...] | None, limit: int) -> Events:
    """Enough of the events to fill a page: each value has a row, except perhaps the cursor's own."""
    if after is not None:
        live = live[live[field] >= after[0]]
    values = np.unique(live[field])
    return live[live[field] <= values[limit]] if len(values) > limit else live


def _same_keys(connection: Connection, table: Table, columns: Columns) -> ColumnElement[bool]:
    return among(connection, table, {column.name: columns[column.name] for column in table.primary_key})


def _rows_of(
    connection: Connection, table: Table, live: Events, item: int | None
) -> list[ColumnElement[bool]]:
    if table is events:
        keys = {"time": live["time"].tolist(), "user_number": live["user"].tolist()}
    else:
        keys = {"user_number": live["user"].tolist(), "item_number": live["item"].tolist()}
    return [among(connection, table, keys), *([] if item is None else [table.c.item_number == item])]
