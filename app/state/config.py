"""A shop's event types and rating scale."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from app.algorithms.feedback import DEFAULT_WEIGHTS, Feedback
from app.errors import InvalidInputError
from app.records import FIRST_CUSTOM_KIND, Kind

MOST_EVENT_TYPES = 200
# Unless it is set, the scale is the first of these that holds every rating.
USUAL_SCALES = [(1, 5), (0.5, 5), (0, 1), (-1, 1), (0, 5), (1, 10), (0, 10), (-10, 10), (0, 100)]
# A rating this far up the scale is a like: 4 of 5, or 7 of 10.
LIKE_POSITION = 0.66


@dataclass(frozen=True)
class Config:
    """What the shop has set. A type's stored number follows from its place in `own_types`, so none is removed."""

    own_types: list[str] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    rating_scale: list[float] | None = None
    like_threshold: float | None = None

    @cached_property
    def kinds(self) -> dict[str, int]:
        built_in = {kind.name.lower(): int(kind) for kind in Kind}
        return built_in | {name: kind for kind, name in enumerate(self.own_types, FIRST_CUSTOM_KIND)}

    @cached_property
    def type_names(self) -> dict[int, str]:
        return {kind: name for name, kind in self.kinds.items()}

    @cached_property
    def event_types(self) -> dict[str, float]:
        return {kind.name.lower(): weight for kind, weight in DEFAULT_WEIGHTS.items()} | self.weights

    def with_weights(self, weights: dict[str, float]) -> Self:
        if "rating" in weights:
            raise InvalidInputError(
                "Ratings are not an event type: set like_threshold instead.", field="event_types"
            )
        own_types = self.own_types + [name for name in weights if name not in self.kinds]
        if len(own_types) > MOST_EVENT_TYPES:
            raise InvalidInputError(
                f"A shop may add up to {MOST_EVENT_TYPES} event types. Put the detail in `value` instead.",
                field="event_types",
            )
        return replace(self, own_types=own_types, weights=self.weights | weights)

    def feedback(self, lowest_seen: float, highest_seen: float) -> Feedback:
        fitting = (scale for scale in USUAL_SCALES if scale[0] <= lowest_seen and highest_seen <= scale[1])
        lowest, highest = self.rating_scale or next(fitting, (min(lowest_seen, 0), max(highest_seen, 0)))
        like = self.like_threshold
        return Feedback(
            {self.kinds[name]: weight for name, weight in self.event_types.items()},
            float(lowest),
            float(highest),
            round(lowest + LIKE_POSITION * (highest - lowest), 6) if like is None else like,
        )
