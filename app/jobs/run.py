"""One attempt at a job, as the code that does the job sees it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from app.algorithms.context import GIGABYTE, Context, ParallelMap, Recipe
from app.errors import JobCancelledError, UnavailableError
from app.records import SECOND, now
from app.settings import Settings
from app.state.replica import Replica
from app.storage import jobs, models
from app.storage.database import Connection
from app.storage.jobs import Job

Result = dict[str, Any]


def lease_end(settings: Settings) -> int:
    return now() + int(settings.job_lease_seconds * SECOND)


def context_for(replica: Replica, parallel: ParallelMap, progress: Callable[[float], None]) -> Context:
    with replica.database.read() as connection:
        recipes = {
            name: Recipe(row.algorithm, row.params) for name, row in models.all_models(connection).items()
        }
    return Context(parallel, progress, int(replica.settings.training_memory_gb * GIGABYTE), recipes)


@dataclass
class Run:
    replica: Replica
    job: Job
    map: ParallelMap
    # How far learning lowers the priority of the thread that runs it.
    niceness: int = 0
    fraction: float = 0
    # Set from another thread when the job is cancelled, or has passed to another worker.
    is_lost: bool = False
    started: float = field(default_factory=time.monotonic)

    def progress(self, fraction: float) -> None:
        self.fraction = min(max(self.fraction, float(fraction)), 1)
        if self.is_lost:
            raise JobCancelledError
        if time.monotonic() - self.started > (limit := self.replica.settings.job_timeout_seconds):
            raise UnavailableError(
                f"The job was stopped after {limit:g} seconds. Ask for less, or raise NEXTPICK_JOB_TIMEOUT_SECONDS."
            )

    def context(self) -> Context:
        return context_for(self.replica, self.map, self.progress)

    def keep(self, connection: Connection, **values: Any) -> None:
        """Writes to the job's row. If the job is no longer this attempt's, the whole transaction fails."""
        if not jobs.amend(connection, self.job, **values):
            raise JobCancelledError

    def succeed(self, connection: Connection, result: Result) -> None:
        self.keep(connection, status="succeeded", progress=1, result=result, finished_at=now())

    def renew(self) -> None:
        with self.replica.database.write() as connection:
            lease_until = lease_end(self.replica.settings)
            self.is_lost |= not jobs.amend(
                connection, self.job, progress=self.fraction, lease_until=lease_until
            )
