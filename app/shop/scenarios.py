"""Storing and removing scenarios."""

import secrets
from typing import Any, TypedDict

from app.algorithms.contract import Ability
from app.errors import InvalidInputError, NotFoundError
from app.records import format_time
from app.serving import pipeline
from app.serving.scenarios import (
    ONLY_VARIANT,
    Placement,
    Run,
    Scenario,
    ScenarioOptions,
    StoredScenario,
    arms_of,
)
from app.shop import lists
from app.shop.shop import Shop
from app.shop.storefront import SCENARIOS_TOPIC
from app.storage import documents

MOST_SCENARIOS = 500
KEPT_RUNS = 20
_ABILITIES: dict[Any, Ability] = {
    pipeline.recommend: "recommend",
    pipeline.similar_items: "similar_items",
    pipeline.bought_together: "bought_together",
}


class VariantFacts(TypedDict):
    name: str
    weight: float
    options: dict[str, Any]


class ScenarioFacts(TypedDict):
    name: str
    description: str
    # Only those that are set.
    options: dict[str, Any]
    variants: list[VariantFacts]
    # Counts up whenever the variants change. A report covers one run.
    run: int
    started_at: str | None


def listing(shop: Shop) -> list[ScenarioFacts]:
    return [_described(placement) for placement in shop.storefront.placements().values()]


def get(shop: Shop, name: str) -> ScenarioFacts:
    return _described(shop.storefront.placement(name))


def put(shop: Shop, name: str, scenario: Scenario) -> ScenarioFacts:
    _check(shop, scenario)
    with shop.replica.write() as draft:
        existing = documents.read(draft.connection, SCENARIOS_TOPIC)
        if name not in existing and len(existing) >= MOST_SCENARIOS:
            raise InvalidInputError(f"A shop may have {MOST_SCENARIOS} scenarios. Delete one first.")
        before = StoredScenario.model_validate(existing[name]) if name in existing else None
        stored = StoredScenario(scenario=scenario, runs=_runs(before, scenario, draft.change.time))
        documents.put(draft.connection, SCENARIOS_TOPIC, name, stored.model_dump(exclude_unset=True))
        draft.change.topics.append(SCENARIOS_TOPIC)
    return _described(Placement(name, stored))


def delete(shop: Shop, name: str) -> None:
    """Its reports go with it, and its impressions when they expire."""
    with shop.replica.write() as draft:
        if not documents.remove(draft.connection, SCENARIOS_TOPIC, name):
            raise NotFoundError(f"There is no scenario {name!r}. GET /v1/scenarios lists them.", field="name")
        draft.change.topics.append(SCENARIOS_TOPIC)


def _check(shop: Shop, scenario: Scenario) -> None:
    for options in (scenario.options, *(variant.options for variant in scenario.variants)):
        lists.check(shop, lists.view_of(shop, options.model), options)
    for arm in arms_of(scenario):
        if arm.question in _ABILITIES:
            pipeline.capable(shop.registry.named(arm.options.model), _ABILITIES[arm.question])


def _runs(before: StoredScenario | None, scenario: Scenario, moment: int) -> list[Run]:
    if before and _variants(before.scenario) == _variants(scenario):
        return before.runs
    ended = [*before.runs[:-1], before.runs[-1].model_copy(update={"ended_at": moment})] if before else []
    run = Run(
        number=ended[-1].number + 1 if ended else 1,
        key=secrets.randbits(48),
        started_at=moment,
        weights=[(variant.name, variant.weight) for variant in scenario.variants] or [(ONLY_VARIANT, 1)],
    )
    return [*ended, run][-KEPT_RUNS:]


def _variants(scenario: Scenario) -> list[VariantFacts]:
    return [
        {"name": variant.name, "weight": variant.weight, "options": _as_set(variant.options)}
        for variant in scenario.variants
    ]


def _as_set(options: ScenarioOptions) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_unset=True)


def _described(placement: Placement) -> ScenarioFacts:
    scenario = placement.stored.scenario
    return {
        "name": placement.name,
        "description": scenario.description,
        "options": _as_set(scenario.options),
        "variants": _variants(scenario),
        "run": placement.run.number,
        "started_at": format_time(placement.run.started_at),
    }
