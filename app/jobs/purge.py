"""The job that removes erased customers from every file that may still hold them.

Models need no part in it: they hold items, and read each customer from live state.
"""

from app.errors import ConflictError
from app.jobs import compaction, leftovers
from app.jobs.run import Run
from app.records import now
from app.state import erasures
from app.storage import changes, jobs
from app.storage.artefacts import created_at
from app.storage.scrubbing import scrub


def purge(run: Run) -> None:
    replica, database, started = run.replica, run.replica.database, now()
    with database.write() as connection:
        pending = erasures.pending(connection)
        if erasures.awaits_imports(connection):
            raise ConflictError("An import from before an erasure is still open. Purge when it has ended.")
        erasures.lift_bars(connection)
        jobs.forget_quotations(connection)
    compaction.renew_snapshot(replica)
    with database.read() as connection:
        snapshot = changes.head(connection).snapshot
    assert snapshot
    replica.artefacts.sweep({snapshot}, older_than=created_at(snapshot), kind="snapshot")
    leftovers.sweep(replica, changes_through=pending.revision if pending else 0)
    run.progress(0.7)
    is_log_clean = scrub(database)
    with replica.write() as draft:
        erasures.settle(draft, pending.revision if pending else 0, started)
        run.succeed(draft.connection, {"write_ahead_log_cleared": is_log_clean})
