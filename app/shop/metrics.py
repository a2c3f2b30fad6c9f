"""What a serving process counts."""

from app.serving.registry import Registry
from app.state.replica import Replica


class Metrics:
    def __init__(self, replica: Replica, registry: Registry) -> None:
        self._replica, self._registry = replica, registry
