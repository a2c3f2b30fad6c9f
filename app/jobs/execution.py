"""Running a claimed job to its end, in a worker or in a command."""

import logging
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from app.errors import JobCancelledError, NextpickError
from app.jobs.cluster import DaskMap
from app.jobs.leftovers import clear_job
from app.jobs.priority import lower_priority
from app.jobs.run import Result, Run
from app.jobs.ticker import ticking
from app.records import now
from app.storage import jobs
from app.storage.database import OutageError
from app.storage.jobs import OPEN, Job

log = logging.getLogger(__name__)

# Each kind of job with its lane, module and function. Lanes run side by side, so that a long training holds
# up no import. A function returns its result, or None if it has stored that along with its own last write.
KINDS = {
    "train": ("learning", "training", "train"),
    "evaluate": ("learning", "evaluation", "evaluate"),
    "import": ("files", "importing", "import_file"),
    "compact": ("upkeep", "compaction", "compact"),
    "purge": ("upkeep", "purge", "purge"),
}
MOST_ATTEMPTS = 10
RENEW_SECONDS = 0.3


def execute(run: Run) -> Job:
    """Returns the job as it ended. If the database is away, the lease runs out and the job is tried again."""
    database = run.replica.database
    with suppress(JobCancelledError), ticking(run.renew, RENEW_SECONDS, "lease"):
        try:
            if (result := _attempt(run)) is not None:
                with database.write() as connection:
                    run.succeed(connection, result)
        except JobCancelledError, OutageError:
            raise
        except Exception as error:
            with database.write() as connection:
                run.keep(connection, status="failed", error=_cause(error), finished_at=now())
    with database.read() as connection:
        job = jobs.get(connection, run.job.job_id) or run.job
    if job.status not in OPEN:
        clear_job(run.replica, job)
    return job


def _attempt(run: Run) -> Result | None:
    if run.job.attempt > MOST_ATTEMPTS:
        raise NextpickError(
            f"This job was cut off {MOST_ATTEMPTS} times. The worker may be short of memory, or of a database."
        )
    lane, module, function = KINDS[run.job.kind]
    work: Callable[[Run], Result | None] = getattr(import_module(f"app.jobs.{module}"), function)
    if lane != "learning":
        return work(run)
    if run.niceness:
        # Not before: the thread that renews the lease would inherit it, and that one writes.
        lower_priority(run.niceness)
    if scheduler := run.replica.settings.dask_scheduler:
        with DaskMap(scheduler, lambda: run.progress(0)) as run.map:
            return work(run)
    return work(run)


def _cause(error: Exception) -> str:
    if isinstance(error, NextpickError):
        return error.detail
    if isinstance(error, MemoryError):
        return "The worker ran out of memory. Ask for less, or give it more."
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error.strerror}."
    log.error("A job failed unexpectedly.", exc_info=error)
    return f"An unexpected {type(error).__name__}. The worker's log has the details."
