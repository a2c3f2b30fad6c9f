"""Scenarios and impressions of one open shop."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from app.errors import NotFoundError, UnavailableError
from app.jobs.ticker import ticking
from app.records import DAY
from app.serving.effort import TooSlowError
from app.serving.scenarios import Placement, StoredScenario
from app.serving.search import ItemSearch
from app.state.replica import Replica
from app.storage import documents, impressions
from app.storage.impressions import ANONYMOUS, Impressions, subject_of

log = logging.getLogger(__name__)

SCENARIOS_TOPIC = "scenarios"
FLUSH_SECONDS = 1
MOST_WAITING = 100_000
ROWS_PER_COMMIT = 1000
RETRY_SECONDS = 10
# The run's key, the day, the subject and a random part: all that a report needs to credit an event.
RECOMMENDATION_ID = re.compile(r"[0-9a-f]{12}([0-9a-f]{5})([0-7][0-9a-f]{15})[0-9a-f]{15}")


def id_prefix(run_key: int) -> str:
    return f"{run_key:012x}"


class Storefront:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.search = ItemSearch()
        self._placements: dict[str, Placement] = {}
        self._edition, self._retry_at = -1, 0.0
        self._loading, self._counting, self._flushing = threading.Lock(), threading.Lock(), threading.Lock()
        # By day, subject and run: the variant, the first time, the lists, and the customer's number if any.
        self._waiting: dict[tuple[int, int, int], list[int]] = {}
        self._dropped = 0

    @contextmanager
    def serving(self) -> Iterator[None]:
        self.placements()
        try:
            with ticking(self._keep_up, FLUSH_SECONDS, "impressions"):
                yield
        finally:
            with suppress(UnavailableError):
                self.flush()

    def placements(self, *, patient: bool = True) -> dict[str, Placement]:
        """In an outage, those last read."""
        if self._edition != self._replica.edition(SCENARIOS_TOPIC) and time.monotonic() >= self._retry_at:
            if not patient:
                raise TooSlowError
            try:
                self._load()
            except UnavailableError:
                if self._edition < 0:
                    raise
                self._retry_at = time.monotonic() + RETRY_SECONDS
        return self._placements

    def placement(self, name: str, *, patient: bool = True) -> Placement:
        if (placement := self.placements(patient=patient).get(name)) is None:
            raise NotFoundError(
                f"There is no scenario {name!r}. Create it with PUT /v1/scenarios/{name}.", field="scenario"
            )
        return placement

    def count(self, run_key: int, variant: int, user_id: str | None, moment: int) -> str:
        """Notes one list in memory, and returns its recommendation id."""
        day, subject = moment // DAY, ANONYMOUS if user_id is None else subject_of(user_id)
        user = self._replica.state.customers.numbers.get(user_id or "", -1)
        with self._counting:
            if counts := self._waiting.get((day, subject, run_key)):
                counts[2] += 1
            elif len(self._waiting) < MOST_WAITING:
                self._waiting[day, subject, run_key] = [variant, moment, 1, user]
            else:
                self._dropped += 1
        return f"{id_prefix(run_key)}{day:05x}{subject:016x}{os.urandom(8).hex()[1:]}"

    def flush(self) -> None:
        """In short commits. A failed one is not repeated, since it may have been stored; the rest wait."""
        with self._flushing:
            for _ in range(0, len(self._waiting), ROWS_PER_COMMIT):
                with self._replica.database.write() as connection:
                    with self._counting:
                        keys = list(islice(self._waiting, ROWS_PER_COMMIT))
                        taken = {key: self._waiting.pop(key) for key in keys}
                    erased = impressions.erased_among(
                        connection, {user for *_, user in taken.values()} - {-1}
                    )
                    rows = [
                        Impressions(*key, *row) for key, (*row, user) in taken.items() if user not in erased
                    ]
                    impressions.add(connection, sorted(rows))
            if self._dropped:
                log.warning("%d impressions were dropped while the database was slow or away.", self._dropped)
                self._dropped = 0

    def _keep_up(self) -> None:
        self.placements()
        self.flush()

    def _load(self) -> None:
        with self._loading:
            edition = self._replica.edition(SCENARIOS_TOPIC)
            if edition == self._edition:
                return
            with self._replica.database.read() as connection:
                stored = documents.read(connection, SCENARIOS_TOPIC)
            self._placements = {
                name: Placement(name, StoredScenario.model_validate(body)) for name, body in stored.items()
            }
            self._edition = edition
