"""Several models as one: a weighted mix, or an ordered fallback."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from app.algorithms.context import Context, Recipe
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Floats, Ints, Mask, kernel
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.selection import NO_SCORE, Ranking, best
from app.algorithms.table import ALGORITHMS, algorithm_named, parse_params
from app.errors import InvalidInputError, TrainingError

MOST_PARTS, DEEPEST = 12, 3
# Each part offers at least this many neighbours, so that the order hardly depends on how many are wanted.
NEIGHBOURS = 200


class Part(Params):
    model: str | None = Field(None, max_length=256, description="A model of this shop, or an algorithm.")
    algorithm: str | None = Field(None, max_length=256, description="An algorithm, in place of `model`.")
    params: dict[str, Any] = Field({}, description="Parameters, which override those of a named model.")
    weight: float = Field(1, gt=0, le=1e6, description="Its share of a mix.")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.model is None) == (self.algorithm is None):
            raise ValueError("give a part either `model` or `algorithm`")
        return self


def _from_name(part: object) -> object:
    return {"model": part} if isinstance(part, str) else part


class HybridParams(Params):
    strategy: Literal["mix", "fallback"] = Field(
        "mix",
        description="Add the parts' scaled scores by weight, or list each part's items after the last's.",
    )
    parts: list[Annotated[Part, BeforeValidator(_from_name, json_schema_input_type=Part | str)]] = Field(
        [
            Part(algorithm="implicit_als", weight=0.4),
            Part(algorithm="item_knn", weight=0.3),
            Part(algorithm="content", weight=0.1),
            Part(algorithm="popular", weight=0.2),
        ],
        min_length=1,
        max_length=MOST_PARTS,
        description="The models to combine, by name or as objects. Each is trained anew.",
    )


class Plan(NamedTuple):
    """A part with every name looked up."""

    label: str
    algorithm: str
    params: Params
    parts: list[Plan]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts) or 1


class Scale(NamedTuple):
    """What a part adds to the hybrid's score: factor · its own score + offset."""

    factor: float
    offset: float


@dataclass(eq=False, kw_only=True)
class Hybrid(Model):
    """A weighted mix, or an ordered fallback, of other models.

    Each part's scores are scaled so that its best is 1, and 0 or its lowest negative one is 0. A mix is their
    weighted mean. A fallback takes an item's first score, and adds 2 for every part that comes later.
    """

    name = "hybrid"
    params_type = HybridParams
    abilities = frozenset({"recommend", "predict", "similar_items"})

    params: HybridParams
    labels: list[str]
    parts: list[Model]

    def __post_init__(self) -> None:
        # What no part can do is refused, instead of being left to a fallback every time.
        able = {ability for part in self.parts for ability in part.abilities}
        self.abilities = type(self).abilities & able  # type: ignore[misc]

    @classmethod
    def fit(cls, data: Dataset, params: HybridParams, context: Context) -> Self:
        return cls._fit_plans(data, params, _plans(params, context, ()), context)

    @classmethod
    def _fit_plans(cls, data: Dataset, params: HybridParams, plans: list[Plan], context: Context) -> Self:
        parts: list[Model] = []
        for index, plan in enumerate(plans):
            stage = context.stage(index / len(plans), (index + 1) / len(plans))
            if isinstance(plan.params, HybridParams):
                parts.append(cls._fit_plans(data, plan.params, plan.parts, stage))
            else:
                parts.append(algorithm_named(plan.algorithm).fit(data, plan.params, stage))
            stage.progress(1)
        reports = [
            {"name": plan.label, "algorithm": plan.algorithm, "report": part.report}
            for plan, part in zip(plans, parts, strict=True)
        ]
        return cls(
            params=params, labels=[plan.label for plan in plans], parts=parts, report={"parts": reports}
        )

    def scores(self, query: Query, live: Live) -> Floats:
        scores = [part.scores(query, live) for part in self.parts]
        return self._combined(scores, self._scales(scores, query))

    def explainer(self, query: Query, live: Live) -> Explainer:
        scores = [part.scores(query, live) for part in self.parts]
        explainers = [part.explainer(query, live) for part in self.parts]
        parts = list(zip(self.labels, explainers, scores, self._scales(scores, query), strict=True))

        def explain(item: int) -> list[Reason]:
            reasons: list[Reason] = []
            for label, explain_part, own, scale in parts:
                if item < len(own) and own[item] > NO_SCORE:
                    reasons += _rescaled(explain_part(item), float(own[item]), scale, label)
                    if self.params.strategy == "fallback":
                        break
            return reasons

        return explain

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        scores = []
        for part in self.parts:
            ranking = part.similar(item, live, allowed, max(k, NEIGHBOURS))
            scores.append(np.full(ranking.items.max(initial=-1) + 1, NO_SCORE))
            scores[-1][ranking.items] = ranking.scores
        return best(self._combined(scores, self._scales(scores, None)), allowed, k)

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        ratings, shares = self._predictions(query, live, items)
        mean = (np.nan_to_num(ratings) * shares).sum(axis=0)
        return np.where(shares.any(axis=0), mean, np.nan).astype(np.float32)

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        explainers = [part.rating_explainer(query, live) for part in self.parts]

        def explain(item: int) -> list[Reason]:
            ratings, shares = self._predictions(query, live, np.array([item], np.int32))
            reasons: list[Reason] = []
            for part in np.flatnonzero(shares).tolist():
                scale = Scale(float(shares[part, 0]), 0)
                reasons += _rescaled(
                    explainers[part](item), float(ratings[part, 0]), scale, self.labels[part]
                )
            return reasons

        return explain

    def effort(self, query: Query, live: Live) -> float:
        return sum(part.effort(query, live) + 40 + live.item_count / 150 for part in self.parts)

    @property
    def _weights(self) -> Doubles:
        weights = np.array([part.weight for part in self.params.parts], np.float64)
        return weights / float(weights.sum())

    def _scales(self, scores: list[Floats], query: Query | None) -> list[Scale]:
        mixing = self.params.strategy == "mix"
        # What the customer has already scores far above the rest, and would shrink the scores that matter.
        owned = query.history["item"] if mixing and query and not query.repeats else np.empty(0, np.int32)
        scales = []
        for index, (own, weight) in enumerate(zip(scores, self._weights.tolist(), strict=True)):
            lowest, reach = _range_of(own, np.ascontiguousarray(owned))
            factor = (weight if mixing else 1) / (reach if reach > 1e-20 else 1)
            scales.append(Scale(factor, (0 if mixing else 2 * (len(scores) - 1 - index)) - factor * lowest))
        return scales

    def _combined(self, scores: list[Floats], scales: list[Scale]) -> Floats:
        combined = np.full(max(map(len, scores)), NO_SCORE)
        for own, (factor, offset) in zip(scores, scales, strict=True):
            _take_in(combined, own, np.float32(factor), np.float32(offset), self.params.strategy == "mix")
        return combined

    def _predictions(self, query: Query, live: Live, items: Ints) -> tuple[Floats, Doubles]:
        """parts × items: each part's rating, and its share of the answer."""
        ratings = np.array([part.predict(query, live, items) for part in self.parts], np.float32)
        known = ~np.isnan(ratings)
        if self.params.strategy == "fallback":
            return ratings, (known & (known.cumsum(axis=0) == 1)).astype(np.float64)
        weights = known * self._weights[:, None]
        return ratings, weights / np.where(known.any(axis=0), weights.sum(axis=0), 1)


@kernel
def _range_of(scores: Floats, left_out: Ints) -> tuple[float, float]:
    """The lowest score or 0, and how far above that the best of those not left out lies."""
    counted = np.ones(len(scores), np.bool_)
    counted[left_out[left_out < len(scores)]] = False
    lowest, highest = np.float32(0), NO_SCORE
    for item in range(len(scores)):
        if NO_SCORE < scores[item] < lowest:
            lowest = scores[item]
        if scores[item] > highest and counted[item]:
            highest = scores[item]
    return float(lowest), max(float(highest) - float(lowest), 0.0)


@kernel
def _take_in(combined: Floats, scores: Floats, factor: np.float32, offset: np.float32, adding: bool) -> None:
    for item in range(len(scores)):
        before = max(combined[item], np.float32(0)) if adding else np.float32(0)
        combined[item] = max(combined[item], scores[item] * factor + offset + before)


def _rescaled(reasons: list[Reason], score: float, scale: Scale, label: str) -> list[Reason]:
    """A part's reasons on the hybrid's scale, with the rest of what it adds under the part's name."""
    additive = math.isclose(sum(reason.share for reason in reasons), score, rel_tol=1e-3, abs_tol=1e-6)
    scaled = [reason._replace(share=reason.share * scale.factor if additive else 0.0) for reason in reasons]
    rest = scale.offset + (0 if additive else scale.factor * score)
    return (
        [*scaled, Reason("signal", rest, label=label, figures={"score": score})]
        if rest or not scaled
        else scaled
    )


def _plans(params: HybridParams, context: Context, path: tuple[str, ...]) -> list[Plan]:
    """Checks every part, however deep, before any is trained."""
    if len(path) >= DEEPEST:
        raise TrainingError(
            f"Hybrids nest at most {DEEPEST} deep, but {' → '.join(path)} goes deeper. Flatten it."
        )
    plans = []
    for part in params.parts:
        label = part.model or part.algorithm or ""
        recipe = context.recipes.get(label) if part.model else None
        if recipe and label in path:
            raise TrainingError(
                f"The hybrid contains itself: {' → '.join((*path, label))}. Remove that part, or give it as "
                '{"algorithm": ...}.'
            )
        if not recipe and label not in ALGORITHMS:
            choices = sorted({*ALGORITHMS, *(context.recipes if part.model else ())})
            raise TrainingError(f"There is no part called {label!r}. Choose one of: {', '.join(choices)}.")
        algorithm, settings = recipe or Recipe(label, {})
        try:
            parsed = parse_params(algorithm, settings | part.params)
        except InvalidInputError as error:
            raise TrainingError(f"In the part {label!r}, {error.detail}") from None
        inner = _plans(parsed, context, (*path, label)) if isinstance(parsed, HybridParams) else []
        plans.append(Plan(label, algorithm, parsed, inner))
        if sum(plan.size for plan in plans) > MOST_PARTS:
            raise TrainingError(f"A hybrid trains at most {MOST_PARTS} models in all. Remove some parts.")
    return plans
