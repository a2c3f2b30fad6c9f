"""How many lists each scenario showed each customer on each day, and the events credited to them."""

from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    Select,
    delete,
    func,
    or_,
    select,
    tuple_,
)
from sqlalchemy.dialects import postgresql, sqlite

from app.records import DAY, UNKNOWN_TIME
from app.storage.bulk import ROWS_AT_ONCE, among
from app.storage.changes import hold_writers
from app.storage.tables import events, impressions, users

# The subject of lists that named no customer.
ANONYMOUS = 0
TRIM_ROWS = 5000


class Impressions(NamedTuple):
    day: int
    subject: int
    run_key: int
    variant: int
    first_time: int
    lists: int


def subject_of(user_id: str) -> int:
    """A hash stands for the customer, because a visitor who never acts is given no number."""
    return int.from_bytes(blake2b(user_id.encode(), digest_size=8).digest()) >> 1 or 1


def erased_among(connection: Connection, numbers: Collection[int]) -> set[int]:
    """Which of these customers are gone. No other is erased until the transaction ends."""
    hold_writers(connection)
    query = select(users.c.number).where(among(connection, users, {"number": list(numbers)}))
    return set(numbers).difference(connection.execute(query).scalars())


def add(connection: Connection, rows: Sequence[Impressions]) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    statement = sqlite.insert(impressions) if is_sqlite else postgresql.insert(impressions)
    summed = statement.on_conflict_do_update(
        index_elements=list(impressions.primary_key),
        set_={"lists": impressions.c.lists + statement.excluded.lists},
    )
    if rows:
        connection.execute(summed, [row._asdict() for row in rows])


def of_run(connection: Connection, run_key: int, since: int) -> Iterable[Sequence[int]]:
    """Rows with the columns of `Impressions`."""
    query = select(impressions).where(impressions.c.day >= since // DAY, impressions.c.run_key == run_key)
    return _streamed(connection, query)


def of_customers(connection: Connection, user_ids: Iterable[str]) -> list[Impressions]:
    query = select(impressions).where(*_rows_of(connection, user_ids)).order_by(impressions.c.first_time)
    return [Impressions(*row) for row in connection.execute(query)]


def credited(connection: Connection, prefix: str, since: int) -> Iterable[Sequence[Any]]:
    """(recommendation_id, kind, item_number, value, price) of the events whose id has this prefix."""
    columns = [events.c[name] for name in ("recommendation_id", "kind", "item_number", "value", "price")]
    query = select(*columns).where(
        or_(events.c.time >= since, events.c.time == UNKNOWN_TIME),
        events.c.recommendation_id.startswith(prefix),
    )
    return _streamed(connection, query)


def forget(connection: Connection, user_ids: Iterable[str]) -> int:
    return connection.execute(delete(impressions).where(*_rows_of(connection, user_ids))).rowcount


def trim(connection: Connection, *, older_than: int) -> int:
    """Deletes a short transaction's worth of the days that ended before then, and returns how many rows."""
    key = list(impressions.primary_key)
    oldest = select(*key).where(impressions.c.day < max(older_than // DAY, 0)).limit(TRIM_ROWS)
    return connection.execute(delete(impressions).where(tuple_(*key).in_(oldest))).rowcount


def _streamed(connection: Connection, query: Select[Any]) -> Iterable[Sequence[Any]]:
    result = connection.execute(query, execution_options={"yield_per": ROWS_AT_ONCE})
    return chain.from_iterable(result.partitions())


def _rows_of(connection: Connection, user_ids: Iterable[str]) -> list[Any]:
    # One at a time, since SQLite scans the table for a minimum and a maximum together.
    first, last = (connection.scalar(select(end(impressions.c.day))) or 0 for end in (func.min, func.max))
    subjects = [subject_of(user_id) for user_id in user_ids]
    days = range(first, last + 1)
    keys = {"day": [day for day in days for _ in subjects], "subject": subjects * len(days)}
    return [among(connection, impressions, keys)]
