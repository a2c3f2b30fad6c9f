"""The job queue. A running job is leased, and each attempt may write only while it is the latest."""

import secrets
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from app.records import now
from app.storage.tables import jobs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
OPEN: tuple[Status, ...] = ("queued", "running")


@dataclass(frozen=True, kw_only=True)
class Job:
    # Ids sort by age.
    job_id: str = field(default_factory=lambda: f"{now():014x}{secrets.token_hex(4)}")
    kind: str
    status: Status = "queued"
    request: dict[str, Any]
    progress: float = 0
    # While a job runs, this is where it keeps what a later attempt needs to resume.
    result: dict[str, Any] | None = None
    error: str | None = None
    attempt: int = 0
    lease_until: int = 0
    created_at: int = field(default_factory=now)
    started_at: int | None = None
    finished_at: int | None = None


def add(connection: Connection, job: Job) -> None:
    connection.execute(insert(jobs).values(asdict(job)))


def get(connection: Connection, job_id: str) -> Job | None:
    return next(iter(_select(connection, jobs.c.job_id == job_id)), None)


def unfinished(connection: Connection) -> list[Job]:
    """Oldest first."""
    return _select(connection, jobs.c.status.in_(OPEN))[::-1]


def newest(
    connection: Connection,
    *,
    limit: int,
    before: str | None = None,
    kind: str | None = None,
    status: str | None = None,
) -> list[Job]:
    wanted = [jobs.c[name] == value for name, value in {"kind": kind, "status": status}.items() if value]
    return _select(connection, *wanted, *([jobs.c.job_id < before] if before else []), limit=limit)


def latest_finished(connection: Connection, kind: str) -> Job | None:
    return next(iter(_select(connection, jobs.c.kind == kind, jobs.c.status.not_in(OPEN), limit=1)), None)


def claim(connection: Connection, job: Job, lease_until: int) -> Job | None:
    """Starts the next attempt, unless someone else has, or the last one has renewed its lease."""
    row = connection.execute(
        update(jobs)
        .where(*_attempt(job, OPEN), jobs.c.lease_until < now())
        .values(status="running", attempt=job.attempt + 1, lease_until=lease_until, started_at=now())
        .returning(jobs)
    ).first()
    return row and Job(**row._asdict())


def amend(connection: Connection, job: Job, **values: Any) -> bool:
    """False once the job was cancelled or has passed to another worker."""
    return connection.execute(update(jobs).where(*_attempt(job, ["running"])).values(values)).rowcount > 0


def cancel(connection: Connection, job_id: str) -> None:
    still_open = update(jobs).where(jobs.c.job_id == job_id, jobs.c.status.in_(OPEN))
    connection.execute(still_open.values(status="cancelled", finished_at=now()))


def trim(connection: Connection, *, keep: int) -> None:
    """Keeps the newest finished jobs of each kind."""
    for kind in connection.execute(select(jobs.c.kind).distinct()).scalars().all():
        finished = select(jobs.c.job_id).where(jobs.c.kind == kind, jobs.c.status.not_in(OPEN))
        connection.execute(
            delete(jobs).where(jobs.c.job_id.in_(finished.order_by(jobs.c.job_id.desc()).offset(keep)))
        )


def forget_quotations(connection: Connection) -> None:
    """Drops what finished imports say about bad rows, which may quote a customer's data."""
    for job in _select(connection, jobs.c.kind == "import", jobs.c.status.not_in(OPEN)):
        error = job.error and "The import failed. The cause was dropped when a customer was erased."
        result = job.result | {"bad_rows": []} if job.result and job.result.get("bad_rows") else job.result
        if (error, result) != (job.error, job.result):
            connection.execute(
                update(jobs).where(jobs.c.job_id == job.job_id).values(error=error, result=result)
            )


def _attempt(job: Job, statuses: Collection[str]) -> list[ColumnElement[bool]]:
    return [jobs.c.job_id == job.job_id, jobs.c.attempt == job.attempt, jobs.c.status.in_(statuses)]


def _select(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
    query = select(jobs).where(*conditions).order_by(jobs.c.job_id.desc()).limit(limit)
    return [Job(**row._asdict()) for row in connection.execute(query)]
