"""The change log: one row per commit, numbered without gaps, from which live state follows the tables."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson
from sqlalchemy import Connection, delete, func, insert, select, update

from app.records import EVENT, Events, now
from app.storage.tables import changes, shop

_NEXT_REVISION = "UPDATE shop SET revision = revision + 1 RETURNING revision"
_APPEND = insert(changes)
# Far more than the rows of one commit.
ARRIVALS_PER_REVISION = 1 << 24
TRIM_BYTES = 4 << 20


@dataclass(slots=True)
class Change:
    """What one commit did. Its parts apply in the order of these fields."""

    revision: int
    time: int = field(default_factory=now)
    config: dict[str, Any] | None = None
    new_users: list[str] = field(default_factory=list)
    new_items: list[str] = field(default_factory=list)
    # Item numbers with their whole new documents.
    documents: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    # (user, item) pairs whose events, or whose ratings, are gone. None stands for all, on one side.
    removed_events: list[tuple[int | None, int | None]] = field(default_factory=list)
    removed_ratings: list[tuple[int | None, int | None]] = field(default_factory=list)
    # These users' dated events before that time are gone. Their ratings stay.
    expired_users: list[int] = field(default_factory=list)
    expired_before: int = 0
    erased_users: list[int] = field(default_factory=list)
    merged_users: list[tuple[int, int]] = field(default_factory=list)
    events: Events = field(default_factory=lambda: np.empty(0, EVENT))
    # Tables outside live state that followers must read again, such as "models".
    topics: list[str] = field(default_factory=list)

    arrivals_used: int = 0

    def arrivals(self, count: int) -> range:
        """Numbers that keep the order of events which share a time, for the next rows of this commit."""
        first = self.revision * ARRIVALS_PER_REVISION + self.arrivals_used
        self.arrivals_used += count
        return range(first, first + count)

    def add_events(self, events: Events) -> None:
        self.events = np.concatenate([self.events, events], dtype=EVENT) if len(self.events) else events


_JSON_PARTS = [
    name
    for name in Change.__dataclass_fields__
    if name not in {"revision", "time", "events", "arrivals_used"}
]


class Head(NamedTuple):
    revision: int
    user_count: int
    item_count: int
    snapshot: str | None
    snapshot_revision: int


def head(connection: Connection) -> Head:
    return Head(*connection.execute(select(*(shop.c[name] for name in Head._fields))).one())


def begin(connection: Connection) -> Change:
    """Takes the next revision. Other writers wait until this transaction ends."""
    return Change(connection.exec_driver_sql(_NEXT_REVISION).scalar_one())


def hold_writers(connection: Connection) -> None:
    """Like `begin`, for a write that is not logged."""
    connection.execute(select(shop.c.revision).with_for_update())


def append(connection: Connection, change: Change) -> None:
    parts = orjson.dumps({name: part for name in _JSON_PARTS if (part := getattr(change, name))})
    row = {
        "revision": change.revision,
        "time": change.time,
        "parts": parts,
        "events": change.events.tobytes(),
    }
    connection.execute(_APPEND, row)


def after(connection: Connection, revision: int, limit: int = 200) -> list[Change]:
    rows = connection.execute(
        select(changes).where(changes.c.revision > revision).order_by(changes.c.revision).limit(limit)
    )
    return [
        Change(
            row.revision,
            row.time,
            events=np.frombuffer(bytearray(row.events), EVENT),
            **orjson.loads(row.parts),
        )
        for row in rows
    ]


def point_to_snapshot(connection: Connection, name: str, revision: int) -> None:
    connection.execute(update(shop).values(snapshot=name, snapshot_revision=revision))


def trim(connection: Connection, *, older_than: int, through: int = 0) -> int:
    """Drops a short transaction's worth of the changes that the snapshot holds, and returns how many.

    They are older than a time, or no later than the revision `through`.
    The change that announced the snapshot stays, so a follower always sees the gap.
    """
    size = func.length(changes.c.parts) + func.length(changes.c.events)
    held = changes.c.revision <= select(shop.c.snapshot_revision).scalar_subquery()
    oldest = (
        select(changes.c.revision, changes.c.time, size).where(held).order_by(changes.c.revision).limit(2000)
    )
    last = total = 0
    for revision, time, length in connection.execute(oldest).all():
        if (time >= older_than and revision > through) or total > TRIM_BYTES:
            break
        last, total = revision, total + length
    return connection.execute(delete(changes).where(changes.c.revision <= last)).rowcount
