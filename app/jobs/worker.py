"""The worker: follows the shop, schedules upkeep, and runs one job at a time in each lane."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that the limit below reaches it.
from threadpoolctl import threadpool_limits

from app.algorithms.context import ParallelMap, ThreadMap
from app.errors import UnavailableError
from app.jobs import leftovers, memory, retention
from app.jobs.execution import KINDS, execute
from app.jobs.queue import JOBS_TOPIC
from app.jobs.run import Run, lease_end
from app.jobs.schedule import Schedule
from app.jobs.ticker import ticking
from app.records import now
from app.settings import Settings
from app.state.replica import Replica
from app.storage import jobs

log = logging.getLogger(__name__)

# Seconds between looks at the queue when nothing was announced; a lease runs out silently.
QUEUE_POLL = 1
SWEEP_SECONDS = 30


@contextmanager
def parallel_map(settings: Settings) -> Iterator[ParallelMap]:
    """BLAS keeps to one thread meanwhile, since its own threads would fight the kernels'."""
    with threadpool_limits(1, "blas"):
        yield ThreadMap(settings.training_threads)


class Worker:
    def __init__(self, replica: Replica, parallel: ParallelMap, niceness: int = 0) -> None:
        self._replica, self._map, self.niceness = replica, parallel, niceness
        self._running: dict[str, Run] = {}
        self._edition, self._next_look = -1, 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Works while the block lasts. Jobs that are then unfinished go back to the queue."""
        replica, schedule = self._replica, Schedule(self._replica)
        schedule.repair()
        try:
            with ExitStack() as stack:
                stack.enter_context(ticking(self._follow_and_start, 0.02, "worker"))
                stack.enter_context(ticking(schedule.tick, 0.5, "schedule"))
                stack.enter_context(ticking(partial(leftovers.sweep, replica), SWEEP_SECONDS, "sweep"))
                stack.enter_context(ticking(partial(retention.expire, replica), SWEEP_SECONDS, "retention"))
                stack.enter_context(ticking(schedule.repair, 300, "repair"))
                yield
        finally:
            for run in list(self._running.values()):
                self._release(run)

    def _follow_and_start(self) -> None:
        self._replica.follow()
        edition = self._replica.edition(JOBS_TOPIC)
        if edition == self._edition and time.monotonic() < self._next_look:
            return
        self._edition, self._next_look = edition, time.monotonic() + QUEUE_POLL
        with self._replica.database.read() as connection:
            unfinished = jobs.unfinished(connection)
        self._give_way(unfinished)
        for job in unfinished:
            lane = KINDS[job.kind][0]
            if lane not in self._running and job.lease_until < now():
                with self._replica.database.write() as connection:
                    claimed = jobs.claim(connection, job, lease_end(self._replica.settings))
                if claimed:
                    self._running[lane] = Run(self._replica, claimed, self._map, self.niceness)
                    threading.Thread(target=self._run, args=(lane,), name=lane, daemon=True).start()

    def _give_way(self, unfinished: list[jobs.Job]) -> None:
        """A requested training replaces the automatic one of the same model, which would only delay it."""
        trainings = [job for job in unfinished if job.kind == "train"]
        requested = {job.request["name"] for job in trainings if not job.request["automatic"]}
        for job in trainings:
            if job.request["automatic"] and job.request["name"] in requested:
                with self._replica.database.write() as connection:
                    jobs.cancel(connection, job.job_id)

    def _run(self, lane: str) -> None:
        run = self._running[lane]
        try:
            job = execute(run)
            log.info(
                "Job %s (%s) is %s after %.1f s.",
                job.job_id,
                job.kind,
                job.status,
                time.monotonic() - run.started,
            )
        except UnavailableError as error:
            log.error("Job %s will be tried again. %s", run.job.job_id, error.detail)
        finally:
            del self._running[lane]
            self._next_look = 0
            memory.give_back()

    def _release(self, run: Run) -> None:
        run.is_lost = True
        with suppress(UnavailableError), self._replica.database.write() as connection:
            jobs.amend(connection, run.job, status="queued", lease_until=0)
