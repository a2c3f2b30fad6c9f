"""Lets concurrent requests share one durable commit."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from app.errors import NextpickError, OverloadedError, UnavailableError
from app.records import EventBatch, now
from app.state.recording import Receipt, record
from app.state.replica import Replica

MOST_ROWS_PER_COMMIT = 20_000


class SharedCommits:
    """While one commit is on its way to the disk, the batches that arrive wait together for the next."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._waiting: deque[tuple[EventBatch, asyncio.Future[Receipt]]] = deque()
        self._committing: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="commits")
        self._last_stamp = 0
        self.waiting_rows = 0

    def stamp(self) -> int:
        """Now, but never the same twice: two like requests with no timestamp are two events, not a retry."""
        self._last_stamp = max(now(), self._last_stamp + 1)
        return self._last_stamp

    async def add(self, batch: EventBatch) -> Receipt:
        if not len(batch):
            return Receipt(0, 0)
        if self.waiting_rows >= self._replica.settings.max_waiting_rows:
            raise OverloadedError(
                "Writes are arriving faster than the database takes them. Try again shortly."
            )
        loop = asyncio.get_running_loop()
        stored: asyncio.Future[Receipt] = loop.create_future()
        self._waiting.append((batch, stored))
        self.waiting_rows += len(batch)
        if self._committing is None:
            self._committing = loop.create_task(self._drain())
        return await stored

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group = self._next_group()
                batches = [batch for batch, _ in group]
                outcomes = await asyncio.get_running_loop().run_in_executor(
                    self._thread, self._commit, batches
                )
                for (batch, stored), outcome in zip(group, outcomes, strict=True):
                    self.waiting_rows -= len(batch)
                    if stored.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        stored.set_exception(outcome)
                    else:
                        stored.set_result(outcome)
        finally:
            self._committing = None

    def _next_group(self) -> list[tuple[EventBatch, asyncio.Future[Receipt]]]:
        """The oldest waiting batch, and those of its kind behind it."""
        group, others, rows = [], [], 0
        holds_ratings = self._waiting[0][0].holds_ratings
        while self._waiting and rows < MOST_ROWS_PER_COMMIT:
            entry = self._waiting.popleft()
            if entry[0].holds_ratings == holds_ratings:
                group.append(entry)
                rows += len(entry[0])
            else:
                others.append(entry)
        self._waiting.extendleft(reversed(others))
        return group

    def _commit(self, batches: list[EventBatch]) -> list[Receipt | Exception]:
        try:
            with self._replica.write() as draft:
                return list(record(draft, batches))
        except Exception as error:
            is_one_requests_fault = isinstance(error, NextpickError) and not isinstance(
                error, UnavailableError
            )
            if len(batches) == 1 or not is_one_requests_fault:
                return [error] * len(batches)
        half = len(batches) // 2
        return self._commit(batches[:half]) + self._commit(batches[half:])
