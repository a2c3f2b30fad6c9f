"""Scenarios and impressions of one open shop."""

from collections.abc import Iterator
from contextlib import contextmanager

from app.state.replica import Replica


class Storefront:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    @contextmanager
    def serving(self) -> Iterator[None]:
        yield
