"""Validity sets: their digests, indexed for exact answers, and packed in a log that filters are built from."""

import secrets
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    Connection,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from app.storage.bulk import among, insert_new
from app.storage.tables import validity_digests as members
from app.storage.tables import validity_log as log
from app.storage.tables import validity_sets as sets

Digests = NDArray[np.uint64]
DIGESTS_AT_ONCE = 50_000

_NAMED = select(sets).where(sets.c.name == bindparam("name"))


class Head(NamedTuple):
    # Random, so that a set which is deleted and made again is never taken for the old one.
    number: int
    name: str | None
    shape: dict[str, Any]
    size: int
    # Digests that are gone from the set and still in its log.
    removed: int
    # Grows when filters must be built anew: the shape changed, or the log was rewritten.
    generation: int
    # The log's last entry, now and when it was last rewritten.
    entry: int
    rewritten_at: int


def heads(connection: Connection) -> list[Head]:
    return [Head(*row) for row in connection.execute(select(sets).order_by(sets.c.name))]


def head(connection: Connection, name: str, *, lock: bool = False) -> Head | None:
    """With `lock`, the set's other writers wait until this transaction ends."""
    row = connection.execute(_NAMED.with_for_update() if lock else _NAMED, {"name": name}).first()
    return None if row is None else Head(*row)


def create(connection: Connection, name: str, shape: dict[str, Any]) -> None:
    connection.execute(insert(sets).values(Head(secrets.randbits(46), name, shape, 0, 0, 0, 0, 0)._asdict()))


def save(connection: Connection, head: Head) -> None:
    connection.execute(update(sets).where(sets.c.number == head.number).values(head._asdict()))


def held(connection: Connection, head: Head, digests: Digests) -> NDArray[np.bool_]:
    keys = _keys(head, digests)
    query = select(members.c.high, members.c.low).where(among(connection, members, keys))
    found = set(map(tuple, connection.execute(query).all()))
    return np.fromiter(map(found.__contains__, zip(keys["high"], keys["low"], strict=True)), np.bool_)


def add(connection: Connection, head: Head, digests: Digests) -> Head:
    """The head is locked."""
    digests = np.unique(digests.view(np.int64), axis=0).view(np.uint64)
    new = digests[~held(connection, head, digests)]
    if len(new):
        head = head._replace(size=head.size + len(new), entry=head.entry + 1)
        insert_new(connection, members, _keys(head, new))
        _append(connection, head, head.entry, new)
        save(connection, head)
    return head


def remove(connection: Connection, head: Head, digests: Digests) -> Head:
    """The head is locked."""
    count = connection.execute(
        delete(members).where(among(connection, members, _keys(head, digests)))
    ).rowcount
    head = head._replace(size=head.size - count, removed=head.removed + count)
    save(connection, head)
    return head


def logged(connection: Connection, head: Head, *, after: int | None) -> Iterator[Digests]:
    query = select(log.c.digests).where(log.c.number == head.number).order_by(log.c.entry)
    query = query if after is None else query.where(log.c.entry > after)
    for entries in connection.execute(query.execution_options(yield_per=100)).scalars().partitions():
        yield np.frombuffer(bytearray().join(entries), "<u8").reshape(-1, 2)


def everything(connection: Connection, head: Head) -> list[Digests]:
    query = select(members.c.high, members.c.low).where(members.c.number == head.number)
    parts = connection.execute(query.execution_options(yield_per=DIGESTS_AT_ONCE)).partitions()
    return [np.fromiter(chain.from_iterable(rows), np.int64).view(np.uint64).reshape(-1, 2) for rows in parts]


def rewrite_log(connection: Connection, head: Head, earlier: Head, parts: list[Digests]) -> None:
    """Replaces the entries up to an earlier head with what the set held then. The head is locked."""
    connection.execute(delete(log).where(log.c.number == head.number, log.c.entry <= earlier.entry))
    for back, digests in enumerate(parts):
        _append(connection, head, earlier.entry - back, digests)
    removed, generation = head.removed - earlier.removed, head.generation + 1
    save(connection, head._replace(removed=removed, generation=generation, rewritten_at=earlier.entry))


def purge_some(connection: Connection, head: Head) -> bool:
    """Drops a short transaction's worth of a deleted set, and says whether more is left."""
    own = members.c.number == head.number
    bound = connection.scalar(
        select(members.c.high).where(own).order_by(members.c.high).offset(DIGESTS_AT_ONCE).limit(1)
    )
    if bound is not None:
        connection.execute(delete(members).where(own, members.c.high <= bound))
        return True
    for table in (members, log, sets):
        connection.execute(delete(table).where(table.c.number == head.number))
    return False


def _append(connection: Connection, head: Head, entry: int, digests: Digests) -> None:
    packed = digests.astype("<u8").tobytes()
    connection.execute(insert(log), {"number": head.number, "entry": entry, "digests": packed})


def _keys(head: Head, digests: Digests) -> dict[str, list[int]]:
    high, low = digests.view(np.int64).T.tolist()
    return {"number": [head.number] * len(digests), "high": high, "low": low}
