"""Following and cancelling jobs, and running one in this process."""

from collections.abc import Callable
from typing import Any, TypedDict

from app.errors import NotFoundError
from app.jobs import compaction
from app.jobs.execution import execute
from app.jobs.leftovers import clear_job
from app.jobs.queue import submit
from app.jobs.run import Run
from app.jobs.ticker import ticking
from app.jobs.worker import parallel_map
from app.records import Name, format_time
from app.shop import paging
from app.shop.shop import Shop
from app.storage import changes, jobs
from app.storage.database import Connection
from app.storage.jobs import Job, Status


class JobReport(TypedDict):
    job_id: str
    kind: str
    status: Status
    progress: float
    result: dict[str, Any] | None
    error: str | None
    request: dict[str, Any]
    created_at: str | None
    started_at: str | None
    finished_at: str | None


class JobPage(paging.Page):
    kind: Name | None = None
    status: Status | None = None


def report(job: Job) -> JobReport:
    return {
        "job_id": job.job_id,
        "kind": job.kind,
        "status": job.status,
        "progress": job.progress,
        "result": job.result,
        "error": job.error,
        "request": {name: value for name, value in job.request.items() if name != "upload"},
        "created_at": format_time(job.created_at),
        "started_at": format_time(job.started_at) if job.started_at else None,
        "finished_at": format_time(job.finished_at) if job.finished_at else None,
    }


def get(shop: Shop, job_id: str) -> JobReport:
    with shop.database.read() as connection:
        job = _existing(connection, job_id)
    if job.status == "succeeded":
        shop.serve_latest()
    return report(job)


def listing(shop: Shop, page: JobPage) -> tuple[list[JobReport], str | None]:
    """Newest first."""
    with shop.database.read() as connection:
        found, cursor = paging.take(
            shop.settings,
            page,
            lambda limit: jobs.newest(
                connection, limit=limit, before=page.cursor, kind=page.kind, status=page.status
            ),
            lambda job: job.job_id,
        )
    shop.serve_latest()
    return [report(job) for job in found], cursor


def cancel(shop: Shop, job_id: str) -> JobReport:
    """A job that has ended stays as it ended. An import keeps the rows that it has stored."""
    with shop.database.write() as connection:
        job = _existing(connection, job_id)
        jobs.cancel(connection, job_id)
    if job.status == "queued":
        clear_job(shop.replica, job)
    return get(shop, job_id)


def run_here(
    shop: Shop, job: Job, show_progress: Callable[[float], None] = lambda _fraction: None
) -> JobReport:
    """Runs a job that was submitted as claimed. An interruption cancels it."""
    with parallel_map(shop.settings) as parallel:
        run = Run(shop.replica, job, parallel)
        try:
            with ticking(lambda: show_progress(run.fraction), 0.1, "progress"):
                return report(execute(run))
        except KeyboardInterrupt:
            cancel(shop, job.job_id)
            clear_job(shop.replica, job)
            raise


def compact_here_if_due(shop: Shop) -> None:
    """With no worker running, this keeps the next start quick."""
    with shop.replica.write() as draft:
        is_due = compaction.is_due(shop.replica, changes.head(draft.connection))
        if not is_due or any(job.kind == "compact" for job in jobs.unfinished(draft.connection)):
            return
        job = submit(draft, shop.settings, "compact", {}, claimed=True)
    run_here(shop, job)
    shop.replica.adopt_snapshot()


def claim_purge(shop: Shop) -> Job:
    """A job for the caller to run."""
    with shop.replica.write() as draft:
        return submit(draft, shop.settings, "purge", {}, claimed=True)


def _existing(connection: Connection, job_id: str) -> Job:
    job = jobs.get(connection, job_id)
    if job is None:
        raise NotFoundError("There is no such job, or it ended long ago. GET /v1/jobs lists them.")
    return job
