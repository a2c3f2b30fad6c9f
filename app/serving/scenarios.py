"""Stored options for one placement, and the stable split of customers between its variants."""

from bisect import bisect_right
from collections.abc import Callable
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints, model_validator

from app.algorithms.popular import Measure
from app.errors import InvalidInputError
from app.records import Name
from app.serving import pipeline
from app.serving.filters import Condition, Strict
from app.serving.options import ListOptions, PopularRequest, RecommendationRequest, Shaping
from app.serving.view import View

ListName = Literal["recommendations", "similar-items", "bought-together", "popular"]
Question = Callable[[View, Any], pipeline.Listing]
QUESTIONS: dict[ListName, Question] = {
    "recommendations": pipeline.recommend,
    "similar-items": pipeline.similar_items,
    "bought-together": pipeline.bought_together,
    "popular": pipeline.popular,
}
MOST_VARIANTS = 10
# What a scenario without variants calls its one way of showing the list.
ONLY_VARIANT = "default"


class ScenarioOptions(Shaping):
    list: ListName | None = Field(None, description="The kind of list. By default that of the route called.")
    by: Measure = Field("bestselling", description="What a popular list ranks by.")


class Variant(Strict):
    name: Name
    weight: float = Field(
        1, ge=1e-3, le=1e6, description="Its share of customers, against the other weights."
    )
    options: ScenarioOptions = Field(ScenarioOptions(), description="Laid over the scenario's own.")


class Scenario(Strict):
    description: Annotated[str, StringConstraints(max_length=1000)] = ""
    options: ScenarioOptions = ScenarioOptions()
    variants: tuple[Variant, ...] = Field(
        (), max_length=MOST_VARIANTS, description="For an A/B test. The first is the control."
    )

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        if len(self.variants) == 1:
            raise ValueError("A test needs two variants or more. Put a single one's options in `options`")
        if len({variant.name for variant in self.variants}) < len(self.variants):
            raise ValueError("Give each variant a name of its own")
        return self


class Run(Strict):
    """A stretch of time with the same variants, which is what one report covers."""

    number: int
    # Ties impressions and recommendation ids to this run, even if the scenario's name is used again.
    key: int
    started_at: int
    ended_at: int | None = None
    weights: list[tuple[str, float]]


class StoredScenario(Strict):
    scenario: Scenario
    # The current one is last.
    runs: list[Run]


class FullRequest(RecommendationRequest, PopularRequest):
    """A request that any kind of list can answer."""


class Arm(NamedTuple):
    """A variant, with the scenario's options laid under its own."""

    name: str
    question: Question | None
    options: FullRequest

    @classmethod
    def of(cls, name: str, *layers: ScenarioOptions) -> Self:
        options, kind = FullRequest(), None
        for layer in layers:
            options, kind = options.model_copy(update=_laid_over(options, layer)), layer.list or kind
        return cls(name, QUESTIONS[kind] if kind else None, options)

    def refined(self, request: ListOptions) -> FullRequest:
        if self.question in {pipeline.similar_items, pipeline.bought_together} and not request.own_items:
            raise InvalidInputError(
                "This scenario lists what goes with an item. Pass item_id.", field="item_id"
            )
        return self.options.model_copy(
            update=_laid_over(self.options, request) | {"item_ids": tuple(request.own_items)}
        )


def arms_of(scenario: Scenario) -> list[Arm]:
    arms = [Arm.of(variant.name, scenario.options, variant.options) for variant in scenario.variants]
    return arms or [Arm.of(ONLY_VARIANT, scenario.options)]


class Placement:
    """A stored scenario, ready to serve."""

    def __init__(self, name: str, stored: StoredScenario) -> None:
        self.name, self.stored, self.run = name, stored, stored.runs[-1]
        self.arms = arms_of(stored.scenario)
        *ends, total = accumulate(weight for _, weight in self.run.weights)
        self._cuts = [end / total * 2**64 for end in ends]
        self._salt = f"{name}\n{self.run.number}\n"

    def variant_for(self, user_id: str | None) -> int:
        """The same on every replica, and independent between scenarios and runs. Nobody's is the control."""
        if user_id is None or not self._cuts:
            return 0
        draw = int.from_bytes(blake2b((self._salt + user_id).encode(), digest_size=8).digest())
        return bisect_right(self._cuts, draw)


def _laid_over(under: Shaping, over: Shaping) -> dict[str, Any]:
    """What `over` sets replaces what is under it, but filters, exclusions and boosts add up."""
    changes = {name: getattr(over, name) for name in over.model_fields_set if name not in {"list", "item_id"}}
    if "filter" in changes and under.filter:
        both = {"and": (under.filter, over.filter)}
        changes["filter"] = Condition.model_validate(both) if over.filter else under.filter
    for name in changes.keys() & {"exclude", "boosts"}:
        changes[name] = getattr(under, name) + changes[name]
    return changes
