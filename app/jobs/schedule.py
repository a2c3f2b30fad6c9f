"""Deciding when to train, to compact and to purge without being asked."""

import time
from collections.abc import Callable
from typing import Any

from app.jobs import compaction
from app.jobs.queue import submit
from app.records import SECOND, now
from app.serving.registry import AUTO, load_model
from app.state import erasures
from app.state.replica import Replica
from app.storage import changes, jobs, models
from app.storage.artefacts import UnreadableError
from app.storage.database import Connection
from app.storage.jobs import Job

# Training starts once data has stopped arriving for a moment, or has waited long enough.
QUIET_SECONDS, LONGEST_WAIT_SECONDS = 1, 10
# After this much growth the data is a different shop's, and the routine share of time does not apply.
LARGE_GROWTH = 1.2
PAUSE_AFTER_FAILURE = 60 * SECOND
# A compaction is followed by a rest of this many times its length.
COMPACTION_REST = 5
# However few the changes, they reach a snapshot after this long, and can then leave the log.
STALE_SNAPSHOT = 600 * SECOND
# A purge holds up writes, so erasures wait to share one: it rests this many times its length, within limits.
PURGE_REST, SHORTEST_PURGE_WAIT, LONGEST_PURGE_REST = 1000, 60 * SECOND, 12 * 3600 * SECOND

Request = dict[str, Any]


class Schedule:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._revision = 0
        self._changed_at = self._waiting_since = 0.0
        self._started_at = now()

    def tick(self) -> None:
        if (revision := self._replica.state.data_revision) != self._revision:
            self._revision, self._changed_at = revision, time.monotonic()
            self._waiting_since = self._waiting_since or self._changed_at
        self._submit_if("compact", self._compaction)
        self._submit_if("purge", _purge)
        if self._replica.settings.auto_train and self._submit_if("train", self._training):
            self._waiting_since = 0.0

    def repair(self) -> None:
        """Trains again each model whose serving version was lost or damaged."""
        replica = self._replica
        with replica.database.read() as connection:
            active = models.active_versions(connection)
        for version in active:
            try:
                load_model(replica.artefacts, version.artefact)
            except UnreadableError:
                request = {"name": version.name, "algorithm": version.algorithm, "params": version.params}
                with replica.write() as draft:
                    if version in models.active_versions(draft.connection) and not _is_training(
                        jobs.unfinished(draft.connection), version.name
                    ):
                        submit(draft, replica.settings, "train", request | {"automatic": False})

    def _submit_if(self, kind: str, wanted: Callable[[Connection, list[Job]], Request | None]) -> bool:
        replica = self._replica
        with replica.database.read() as connection:
            if wanted(connection, jobs.unfinished(connection)) is None:
                return False
        # Asked again as the only writer, since other workers decide the same way.
        with replica.write() as draft:
            if (request := wanted(draft.connection, jobs.unfinished(draft.connection))) is not None:
                submit(draft, replica.settings, kind, request)
        return True

    def _training(self, connection: Connection, unfinished: list[Job]) -> Request | None:
        state, clock = self._replica.state, time.monotonic()
        is_settled = (
            clock - self._changed_at >= QUIET_SECONDS or clock - self._waiting_since >= LONGEST_WAIT_SECONDS
        )
        if (
            not (state.data_revision and is_settled)
            or _is_importing(unfinished)
            or _is_training(unfinished, AUTO)
        ):
            return None
        for last in models.all_versions(connection, AUTO)[:1]:
            has_grown = state.tally.total > LARGE_GROWTH * last.report["data"]["events"]
            rest = last.seconds * (1 if has_grown else 1 / self._replica.settings.training_share - 1)
            if last.revision >= state.data_revision or now() < last.created_at + rest * SECOND:
                return None
        for job in jobs.newest(connection, limit=1, kind="train"):
            if job.request["automatic"] and _has_just_failed(job):
                return None
        model = models.all_models(connection)[AUTO]
        return {"name": AUTO, "algorithm": model.algorithm, "params": model.params, "automatic": True}

    def _compaction(self, connection: Connection, unfinished: list[Job]) -> Request | None:
        if any(job.kind == "compact" for job in unfinished):
            return None
        head, state, last_at = changes.head(connection), self._replica.state, self._started_at
        for job in jobs.newest(connection, limit=1, kind="compact"):
            last_at = job.finished_at or last_at
            rest = max(COMPACTION_REST * (last_at - (job.started_at or last_at)), 2 * SECOND)
            if _has_just_failed(job) or now() < last_at + rest:
                return None
        is_lost = head.snapshot is not None and state.snapshot is None
        has_news = max(state.data_revision, state.catalogue.revision) > head.snapshot_revision
        is_stale = has_news and now() > last_at + STALE_SNAPSHOT
        is_due = compaction.is_due(self._replica, head, importing=_is_importing(unfinished))
        return {} if is_lost or is_stale or is_due else None


def _purge(connection: Connection, unfinished: list[Job]) -> Request | None:
    pending = erasures.pending(connection)
    if not pending or now() < pending.since + SHORTEST_PURGE_WAIT:
        return None
    if any(job.kind == "purge" for job in unfinished) or erasures.awaits_imports(connection):
        return None
    if last := jobs.latest_finished(connection, "purge"):
        ended, factor = last.finished_at or 0, PURGE_REST if last.status == "succeeded" else COMPACTION_REST
        rest = min(factor * (ended - (last.started_at or ended)), LONGEST_PURGE_REST)
        if _has_just_failed(last) or now() < ended + rest:
            return None
    return {}


def _is_importing(unfinished: list[Job]) -> bool:
    return any(job.kind == "import" for job in unfinished)


def _is_training(unfinished: list[Job], name: str) -> bool:
    return any(job.kind == "train" and job.request["name"] == name for job in unfinished)


def _has_just_failed(job: Job) -> bool:
    return job.status != "succeeded" and now() < (job.finished_at or 0) + PAUSE_AFTER_FAILURE
