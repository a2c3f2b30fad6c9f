"""Rate limits, counted together by all the processes on a host."""

import math
import mmap
import time
from contextlib import closing
from pathlib import Path

from xxhash import xxh3_64_intdigest

from app.errors import OverloadedError
from app.storage.host import FileLock

# A caller who has been idle may spend this many seconds' allowance at once.
BURST_SECONDS = 5
# However many callers there are. Two that share a slot share its allowance, which is rare and harms little.
SLOTS = 1 << 16
# No debt is this long, so a slot that far ahead was written before the clock was set back.
_LONGEST_DEBT = 3600


class RateLimitedError(OverloadedError):
    def __init__(self, rate: float, wait: float) -> None:
        self.retry_after = math.ceil(wait)
        super().__init__(f"This key allows {rate:g} requests a second. Try again in {self.retry_after} s.")


class Rates:
    """Each slot holds the time at which its caller's allowance is whole again.

    Slots are not locked: a race between two processes lets one request more through.
    """

    def __init__(self, path: Path) -> None:
        with closing(FileLock(path)) as lock, lock, path.open("ab") as file:
            # Real bytes, not a hole: a write to a mapped hole on a full disk kills the process.
            file.write(bytes(max(8 * SLOTS - path.stat().st_size, 0)))
        with path.open("r+b") as file:
            self._map = mmap.mmap(file.fileno(), 8 * SLOTS)
        self._whole_at = memoryview(self._map).cast("d")

    def spend(self, account: str, rate: float) -> None:
        """Counts one request, or refuses it."""
        slot, debt = self._debt(account)
        if (wait := debt - max(BURST_SECONDS - 1 / rate, 0)) > 0:
            raise RateLimitedError(rate, wait)
        self._whole_at[slot] = time.time() + debt + 1 / rate

    def charge(self, account: str, rate: float, requests: int) -> None:
        """Counts more for a request that was let in. An overdraft makes the next one wait longer."""
        slot, debt = self._debt(account)
        self._whole_at[slot] = time.time() + debt + requests / rate

    def close(self) -> None:
        self._whole_at.release()
        self._map.close()

    def _debt(self, account: str) -> tuple[int, float]:
        slot = xxh3_64_intdigest(account.encode()) % SLOTS
        debt = self._whole_at[slot] - time.time()
        return slot, debt if 0 < debt < _LONGEST_DEBT else 0
