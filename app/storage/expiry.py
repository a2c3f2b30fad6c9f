"""Deleting events by their age. One with no time has no age, and stays."""

from sqlalchemy import Connection, delete, select

from app.records import UNKNOWN_TIME
from app.storage.tables import events

ROWS_PER_COMMIT = 10_000
_DATED = events.c.time > UNKNOWN_TIME
_TIMES = select(events.c.time).where(_DATED).order_by(events.c.time).limit(1)


def has_events_before(connection: Connection, moment: int) -> bool:
    return connection.execute(_TIMES.where(events.c.time < moment)).first() is not None


def remove_oldest(connection: Connection, before: int) -> tuple[list[int], int]:
    """Deletes a short transaction's worth. Returns whose they were, and the time before which none is left."""
    last = connection.execute(_TIMES.offset(ROWS_PER_COMMIT - 1)).scalar()
    before = before if last is None else min(before, last + 1)
    removal = delete(events).where(_DATED, events.c.time < before).returning(events.c.user_number)
    return sorted(set(connection.execute(removal).scalars())), before
