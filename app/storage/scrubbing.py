"""Removing deleted rows from the database's files, where free pages and the write-ahead log keep them."""

import time
from contextlib import suppress

from sqlalchemy import Connection, exc, text

from app.errors import UnavailableError
from app.storage.database import PATIENCE_SECONDS, Database
from app.storage.tables import metadata

_OLDER_TRANSACTIONS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND backend_type = 'client backend' AND xact_start < :moment"
)
_IN_USE = (
    "A long export or backup still reads the erased rows. The purge can be tried again when it has ended."
)


def scrub(database: Database) -> bool:
    """Writes the tables anew; writes wait meanwhile. False if the log must be left to the server's own cycle."""
    with database.turn(), database.maintenance() as connection:
        return _scrub_sqlite(connection) if database.is_sqlite else _scrub_postgresql(connection)


def _scrub_sqlite(connection: Connection) -> bool:
    def empty_log() -> None:
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise UnavailableError(_IN_USE)

    connection.exec_driver_sql("PRAGMA busy_timeout = 2000")
    empty_log()  # Finds a long reader before the long work.
    # secure_delete alone leaves the copies of a row that were made when it moved between pages.
    connection.exec_driver_sql("VACUUM")
    empty_log()
    return True


def _scrub_postgresql(connection: Connection) -> bool:
    # A rewrite keeps every deleted row that an older transaction could still see.
    _outwait_older_transactions(connection)
    # Whoever wants a table queues behind a rewrite that waits for it.
    connection.exec_driver_sql("SET lock_timeout = '2s'")
    for table in metadata.sorted_tables:
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table.name}")
    # The planner's samples quote ids too.
    _outwait_older_transactions(connection)
    connection.exec_driver_sql("VACUUM FULL pg_catalog.pg_statistic")
    with suppress(exc.ProgrammingError):  # Both need privileges that a hosted database may not give.
        connection.exec_driver_sql("SELECT pg_switch_wal()")
        connection.exec_driver_sql("CHECKPOINT")
        # A recycled segment keeps its old bytes until it is written again.
        return bool(connection.exec_driver_sql("SHOW wal_recycle").scalar() == "off")
    return False


def _outwait_older_transactions(connection: Connection) -> None:
    moment, deadline = (
        connection.exec_driver_sql("SELECT now()").scalar(),
        time.monotonic() + PATIENCE_SECONDS,
    )
    while connection.execute(_OLDER_TRANSACTIONS, {"moment": moment}).scalar():
        if time.monotonic() > deadline:
            raise UnavailableError(_IN_USE)
        time.sleep(0.05)
