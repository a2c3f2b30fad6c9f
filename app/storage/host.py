"""How processes on one host take turns and hear of each other's commits, without asking the database."""

import fcntl
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FileLock:
    """Excludes other threads and other processes. The system releases it when its holder dies."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._threads = threading.Lock()

    def __enter__(self) -> None:
        self._threads.acquire()
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        self._threads.release()

    def close(self) -> None:
        os.close(self.descriptor)


class Turns:
    """A fair lock for SQLite's writers, whose own retries would let an import starve live writes.

    Whoever waits holds the gate, so the last holder cannot take the lock again ahead of them.
    """

    def __init__(self, stem: Path) -> None:
        self._gate, self._lock = FileLock(Path(f"{stem}-gate")), FileLock(Path(f"{stem}-turn"))

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._gate:
            self._lock.__enter__()
        try:
            yield
        finally:
            self._lock.__exit__()

    def close(self) -> None:
        self._gate.close()
        self._lock.close()


class CommitCounter:
    """A number in shared memory that grows after each commit made on this host."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path)
        if os.fstat(self._lock.descriptor).st_size < 8:
            # Real bytes, not a hole: a write to a mapped hole on a full disk kills the process.
            os.pwrite(self._lock.descriptor, bytes(8), 0)
        self._map = mmap.mmap(self._lock.descriptor, 8)
        self._cell = memoryview(self._map).cast("Q")
        # The value up to which this process has followed.
        self.seen = self.read()

    def read(self) -> int:
        return self._cell[0]

    def advance(self) -> None:
        """Announces a commit that this process has applied itself."""
        with self._lock:
            if self.seen == self._cell[0]:
                self.seen += 1
            self._cell[0] += 1

    def close(self) -> None:
        self._cell.release()
        self._map.close()
        self._lock.close()
