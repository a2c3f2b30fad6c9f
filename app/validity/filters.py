"""One process's Bloom filters. Each is a function of shared data alone, so all processes answer alike."""

import threading
from typing import Any

from app.state.catalogue import Catalogue
from app.state.customers import Customers
from app.storage import validity
from app.storage.database import Connection
from app.validity.bloom import BloomFilter
from app.validity.digests import digests_of

IDS_SHAPE = {"capacity": 100_000, "error_rate": 0.001}
# Ids are stored in the clear, so their digests need no secret.
IDS_KEY = bytes(16)
_IDS_AT_ONCE = 20_000


def shaped(shape: dict[str, Any]) -> BloomFilter:
    return BloomFilter.fixed(**shape) if "bits" in shape else BloomFilter.growing(**shape)


class LogFilter:
    """Follows the log of one stored set."""

    def __init__(self, head: validity.Head, key: bytes) -> None:
        self.key = key
        self._bloom, self._generation = shaped(head.shape), head.generation
        self._entry: int | None = None
        self._lock = threading.Lock()

    def as_of(self, connection: Connection, head: validity.Head) -> BloomFilter:
        """A filter that is no older than the head, which was read in this transaction."""
        with self._lock:
            if head.generation < self._generation:
                return self._bloom
            is_anew = head.generation > self._generation
            bloom, entry = (shaped(head.shape), None) if is_anew else (self._bloom, self._entry)
            if entry is None or head.entry > entry:
                for digests in validity.logged(connection, head, after=entry):
                    bloom.add(digests)
                # Only now: a reading that breaks off must not leave older transactions half a filter.
                self._bloom, self._generation, self._entry = bloom, head.generation, head.entry
            return self._bloom


class IdFilter:
    """Follows the ids of the customers or of the catalogue."""

    def __init__(self) -> None:
        self._bloom, self._taken, self._blanks = shaped(IDS_SHAPE), 0, 0
        self._lock = threading.Lock()

    def of(self, register: Customers | Catalogue, count: int, blanks: int) -> BloomFilter:
        """A filter of the first `count` ids at least, of which `blanks` are erased."""
        with self._lock:
            if blanks > self._blanks:
                self._bloom, self._taken, self._blanks = shaped(IDS_SHAPE), 0, blanks
            for start in range(self._taken, count, _IDS_AT_ONCE):
                self._taken = min(start + _IDS_AT_ONCE, count)
                self._bloom.add(digests_of(list(filter(None, register.ids[start : self._taken])), IDS_KEY))
            return self._bloom
