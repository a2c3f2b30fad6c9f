"""The arithmetic of charts. They are SVG with places in percent, so they fit any width and their text stays legible."""

import math
from collections.abc import Iterable

ROUND_STEPS = (1, 2, 5, 10)


class Axis:
    """A scale with round ticks that covers the values."""

    def __init__(
        self, values: Iterable[float | None], *, from_zero: bool = True, least_step: float = 0
    ) -> None:
        known = [value for value in values if value is not None] + ([0] if from_zero else [])
        low, high = min(known, default=0), max(known, default=0)
        rough = max((high - low) / 4, least_step, abs(high) * 1e-5) or 1
        magnitude = 10 ** math.floor(math.log10(rough))
        step = next(step * magnitude for step in ROUND_STEPS if step * magnitude >= rough)
        first = math.floor(low / step)
        self.ticks = [round(n * step, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]

    def across(self, value: float) -> float:
        """The value's place in percent, from the left."""
        return round(100 * float(value - self.ticks[0]) / float(self.ticks[-1] - self.ticks[0]), 2)

    def down(self, value: float) -> float:
        return round(100 - self.across(value), 2)

    def label(self, tick: float) -> str:
        step = self.ticks[1] - self.ticks[0]
        for ending, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
            if step >= size / 2 and tick:
                return f"{tick / size:g}{ending}"
        return f"{tick:g}"


def spread(values: list[float]) -> list[float]:
    """The values stretched to lie from 0 to 1."""
    low, high = min(values, default=0), max(values, default=0)
    return [round((value - low) / (high - low), 5) if high > low else 0.5 for value in values]
