"""One process's copy of the shop: it follows the change log, and is the one way to add to it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from app.settings import Settings
from app.state.histories import Histories
from app.state.live import LiveState
from app.state.snapshots import Snapshot, rebuild
from app.storage import changes, numbering
from app.storage.artefacts import Artefacts, UnreadableError
from app.storage.changes import Change
from app.storage.database import Connection, Database
from app.storage.host import CommitCounter

log = logging.getLogger(__name__)

SNAPSHOT_TOPIC = "snapshot"
POLL_SECONDS = 0.25


class Draft(NamedTuple):
    """An open write. `state` is current up to it, and `change` takes what it does."""

    connection: Connection
    state: LiveState
    change: Change


class Replica:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.artefacts = Artefacts(settings, self.database.identity)
        self._commits = CommitCounter(settings.data_dir / "commits")
        # Two locks, so that a write which waits for the database holds up no read that must catch up.
        self._writing, self._changing = threading.RLock(), threading.RLock()
        # When the state was last known to hold every commit, on the monotonic clock.
        self.current_at = time.monotonic()
        # How often each topic was announced since this process began to follow.
        self._announcements: defaultdict[str, int] = defaultdict(int)
        self._reloads = 0
        self._next_poll = 0.0
        self._snapshot_checked = 0
        with self.database.read() as connection:
            self.state = self._load(connection)
            self._follow(connection)

    @property
    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps the state at one revision. Other readers need no lock."""
        with self._writing, self._changing:
            yield

    @property
    def is_behind(self) -> bool:
        """Whether a process on this host has committed since the last look. It touches no database."""
        return self._commits.read() != self._commits.seen

    def edition(self, topic: str) -> int:
        """Grows whenever the topic's tables may have changed."""
        return self._announcements[topic] + self._reloads

    def catch_up(self) -> LiveState:
        with self._changing:
            commits, started = self._commits.read(), time.monotonic()
            try:
                with self.database.read() as connection:
                    self._follow(connection)
                self.current_at = started
            finally:
                # Also in an outage, or every read would wait for the database. Polling makes it up later.
                self._commits.seen = commits
            return self.state

    def catch_up_with_host(self) -> None:
        with self._changing:
            if self.is_behind:
                self.catch_up()

    @contextmanager
    def write(self) -> Iterator[Draft]:
        """One durable, logged commit, which every process on this host sees as soon as the block ends."""
        with self._writing:
            self.catch_up_with_host()  # Most of the way, before other writers have to wait.
            with self.database.write() as connection:
                change = changes.begin(connection)
                if self.state.revision != change.revision - 1:
                    self.catch_up()
                yield Draft(connection, self.state, change)
                numbering.save(connection, change)
                changes.append(connection, change)
            with self._changing:
                if self.state.revision < change.revision:  # Unless the follower was quicker.
                    self._apply(change)
                self._commits.advance()

    def adopt_snapshot(self) -> None:
        """Moves onto a newer snapshot, if one was announced, which frees the tail."""
        edition = self.edition(SNAPSHOT_TOPIC)
        if edition == self._snapshot_checked:
            return
        with self.database.read() as connection:
            name = changes.head(connection).snapshot
        if name and name != self.state.snapshot and (snapshot := self._snapshot(name)):
            with self._changing, self.database.read() as connection:
                self._follow(connection)
                self._rebase(connection, name, snapshot)
        self._snapshot_checked = edition

    def follow(self) -> None:
        """One round of keeping up, to be called often: this host at once, other hosts a few times a second."""
        if self.is_behind or time.monotonic() > self._next_poll:
            self._next_poll = time.monotonic() + POLL_SECONDS
            self.catch_up()
        self.adopt_snapshot()

    def close(self) -> None:
        self._commits.close()
        self.database.close()

    def _rebase(self, connection: Connection, name: str, snapshot: Snapshot) -> None:
        index, tally, revision = Histories(snapshot.base()), snapshot.tally(), snapshot.revision
        for change in _changes_after(connection, revision):
            for removed in index.apply(change):
                tally.count(removed, -1)
            tally.count(change.events)
            revision = change.revision
        state = self.state
        if revision == state.revision:
            state.base_popularity, state.index, state.tally = snapshot.popularity(), index, tally
            state.snapshot = name
            state.infer_feedback()

    def _follow(self, connection: Connection) -> None:
        latest = changes.head(connection).revision
        if latest == self.state.revision:
            return
        for change in _changes_after(connection, self.state.revision):
            self._apply(change)
        if latest != self.state.revision:
            log.warning("The change log no longer reaches back to this process; loading the shop again.")
            self.state = self._load(connection)
            self._reloads += 1

    def _load(self, connection: Connection) -> LiveState:
        head = changes.head(connection)
        snapshot = self._snapshot(head.snapshot) if head.snapshot else None
        state = snapshot.state(head.snapshot) if snapshot and head.snapshot else LiveState()
        for change in _changes_after(connection, state.revision):
            state.apply(change)
        return state if state.revision == head.revision else rebuild(connection)

    def _snapshot(self, name: str) -> Snapshot | None:
        try:
            return Snapshot(*self.artefacts.load(name))
        except UnreadableError as error:
            log.warning("%s Live state comes from the database instead.", error.detail)
            return None

    def _apply(self, change: Change) -> None:
        self.state.apply(change)
        for topic in change.topics:
            self._announcements[topic] += 1


def _changes_after(connection: Connection, revision: int) -> Iterator[Change]:
    """The log from there on, or nothing if its start was trimmed."""
    while (batch := changes.after(connection, revision)) and batch[0].revision == revision + 1:
        yield from batch
        revision = batch[-1].revision
