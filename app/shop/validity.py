"""Validity sets."""

from app.state.replica import Replica


class ValiditySets:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
