"""What is left to do for erased customers: their bytes linger in files until a purge."""

from typing import NamedTuple

from app.state.replica import Draft
from app.storage import documents, jobs
from app.storage.database import Connection

TOPIC, PENDING = "erasures", "pending"
# By import job: the ids that were erased while it was open.
BARRED_TOPIC = "barred from imports"


class Pending(NamedTuple):
    # When the first erasure that awaits a purge was made, and the revision of the last.
    since: int
    revision: int


def note(draft: Draft, user_ids: list[str]) -> None:
    connection, earlier = draft.connection, pending(draft.connection)
    since = earlier.since if earlier else draft.change.time
    documents.put(connection, TOPIC, PENDING, [since, draft.change.revision])
    for job in jobs.unfinished(connection):
        if job.kind == "import":
            barred = barred_from(connection, job.job_id).union(user_ids)
            documents.put(connection, BARRED_TOPIC, job.job_id, sorted(barred))


def pending(connection: Connection) -> Pending | None:
    found = documents.read(connection, TOPIC).get(PENDING)
    return Pending(*found) if found else None


def barred_from(connection: Connection, job_id: str) -> set[str]:
    """The customers whom this import must not bring back."""
    return set(documents.read(connection, BARRED_TOPIC).get(job_id, ()))


def awaits_imports(connection: Connection) -> bool:
    """Whether an import that was open at an erasure still is. Its file may name the customer."""
    barred = documents.read(connection, BARRED_TOPIC)
    return any(job.job_id in barred for job in jobs.unfinished(connection))


def lift_bars(connection: Connection) -> None:
    unfinished = {job.job_id for job in jobs.unfinished(connection)}
    for job_id in documents.read(connection, BARRED_TOPIC).keys() - unfinished:
        documents.remove(connection, BARRED_TOPIC, job_id)


def settle(draft: Draft, purged_revision: int, started: int) -> None:
    """Erasures made since the purge `started` wait for the next."""
    latest = pending(draft.connection)
    if latest and latest.revision > purged_revision:
        documents.put(draft.connection, TOPIC, PENDING, [started, latest.revision])
    else:
        documents.remove(draft.connection, TOPIC, PENDING)
