"""Deleting the events and impressions that are older than the shop keeps them."""

from app.records import DAY, SECOND, now
from app.state.replica import Replica
from app.storage import expiry, impressions

# Every expiry is news to the models, so it happens about once in this time, and not at every look.
SLACK = 3600 * SECOND


def expire(replica: Replica) -> None:
    settings, database, trimmed = replica.settings, replica.database, 1
    while trimmed:
        with database.write() as connection:
            trimmed = impressions.trim(connection, older_than=_days_ago(settings.impression_retention_days))
    if settings.event_retention_days is None:
        return
    cutoff = _days_ago(settings.event_retention_days)
    with database.read() as connection:
        is_due = expiry.has_events_before(connection, cutoff - SLACK)
    while is_due:
        with replica.write() as draft:
            change = draft.change
            change.expired_users, change.expired_before = expiry.remove_oldest(draft.connection, cutoff)
        is_due = change.expired_before < cutoff


def _days_ago(days: float) -> int:
    # No event is older than 1900, and a longer retention would overflow the column.
    return now() - int(min(days, 1e6) * DAY)
