"""Putting jobs in the queue."""

from dataclasses import replace
from typing import Any

from app.errors import OverloadedError
from app.jobs.run import lease_end
from app.records import now
from app.settings import Settings
from app.state.replica import Draft
from app.storage import jobs
from app.storage.jobs import Job

JOBS_TOPIC = "jobs"


def submit(
    draft: Draft, settings: Settings, kind: str, request: dict[str, Any], *, claimed: bool = False
) -> Job:
    """A `claimed` job is already leased to the caller, who will run it in its own process."""
    job = Job(kind=kind, request=request)
    if claimed:
        job = replace(job, status="running", attempt=1, lease_until=lease_end(settings), started_at=now())
    elif len(jobs.unfinished(draft.connection)) >= settings.max_queued_jobs:
        raise OverloadedError(
            f"{settings.max_queued_jobs} jobs are waiting. Cancel some, or try again later."
        )
    jobs.add(draft.connection, job)
    draft.change.topics.append(JOBS_TOPIC)
    return job
