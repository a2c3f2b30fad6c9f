"""The fitted models that auto draws on, and the one path from a query to described candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from app.algorithms.auto.candidates import PLAN, QUOTAS, choose_candidates, follow_links
from app.algorithms.auto.history import Slots, read_history
from app.algorithms.auto.signals import FACTORS, describe
from app.algorithms.auto.text import Buckets, Text
from app.algorithms.auto.traits import POPULARITY_SIGNALS, item_traits
from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import Dataset, Matrix
from app.algorithms.ease import Ease
from app.algorithms.implicit_als import ImplicitAls, ImplicitAlsParams
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.links import LinkModel, LinkParams, Links, affinities
from app.algorithms.rp3beta import Rp3beta
from app.algorithms.sequence import Sequence
from app.records import DAY

LINK_MODELS: dict[str, type[LinkModel]] = {model.name: model for model in (Ease, Rp3beta, Sequence)}
FACTOR_HALF_LIFE, FACTOR_PASSES = 8, 10


class Settings(NamedTuple):
    """What is searched or scaled for a shop. A name that starts with a source's is a parameter of it."""

    # The days in which a tenth of the events has lately arrived. Half-lives are in these periods.
    period_days: float
    neighbours: int
    ease_half_life: float | None = None
    ease_dropout: float = 2.0
    rp3beta_half_life: float | None = 1.0
    rp3beta_beta: float = 0.3
    sequence_half_life: float | None = 2.0
    # Laid out like QUOTAS, which a cart keeps.
    quotas: tuple[int, ...] = tuple(QUOTAS.astype(int).tolist())

    def days(self, periods: float | None) -> float | None:
        return periods and min(periods * self.period_days, 1e6)

    def params(self, source: str) -> dict[str, Any]:
        named = {tuple(name.split("_", 1)): value for name, value in self._asdict().items()}
        own = {name[1]: value for name, value in named.items() if name[0] == source}
        own["half_life_days"] = self.days(own.pop("half_life"))
        return own | {"neighbours": self.neighbours if source == "ease" else self.neighbours // 2}


@dataclass(eq=False, kw_only=True)
class Sources:
    settings: Settings
    clock: int
    linked: dict[str, LinkModel]
    factors: ImplicitAls
    text: Text
    # items × ITEM_SIGNALS, and the items that anybody wanted, the most popular first.
    traits: Floats
    leaders: Ints

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, text: Matrix | Text, context: Context) -> Self:
        """`text` is the items' profiles, or what another fit made of them."""
        traits = item_traits(data, settings.period_days, context.stage(0, 0))
        popularity = traits[:, : len(POPULARITY_SIGNALS)].sum(axis=1)
        leaders = np.argsort(-popularity, kind="stable").astype(np.int32)
        stages = context.stage(0, 0.5), context.stage(0.5, 0.6), context.stage(0.6, 0.7)
        return cls(
            settings=settings,
            clock=data.clock.end,
            linked={
                source: _fit_links(source, data, settings, stage)
                for source, stage in zip(LINK_MODELS, stages, strict=True)
            },
            factors=_fit_factors(data, settings, context.stage(0.7, 0.9)),
            text=text if isinstance(text, Text) else Text.fit(text, leaders, context.stage(0.9, 1)),
            traits=traits,
            leaders=leaders[: np.count_nonzero(popularity)],
        )

    def with_settings(self, data: Dataset, settings: Settings, context: Context) -> Self:
        """Refits only what the searched settings change."""
        changed = [
            source for source in self.linked if settings.params(source) != self.settings.params(source)
        ]
        refitted = {source: _fit_links(source, data, settings, context) for source in changed}
        return replace(self, settings=settings, linked=self.linked | refitted)

    @property
    def links(self) -> tuple[Links, ...]:
        """In the order of SOURCES."""
        return *(model.links for model in self.linked.values()), self.text.links

    def read(self, query: Query) -> tuple[Slots, Ints, Floats, Floats]:
        period = self.settings.period_days * DAY
        return read_history(query.history, query.focus, query.now, self.clock, period, len(self.traits))

    def candidates(self, query: Query, allowed: Mask, least: int) -> tuple[Ints, Floats]:
        """At least `least` allowed items if that many are known, and their signals."""
        slots, items, own, customer = self.read(query)
        touched, sums = follow_links(slots, items, own, *self._link_arrays, PLAN)
        quotas = QUOTAS if query.focus else self._quotas
        chosen = choose_candidates(slots, touched, sums, own, self.leaders, allowed, quotas, least)
        return chosen, describe(chosen, slots, items, own, customer, sums, *self._item_arrays)

    def signals(self, query: Query, wanted: Ints) -> Floats:
        """The signals of items that are no newer than the model."""
        slots, items, own, customer = self.read(query)
        _, sums = follow_links(slots, items, own, *self._link_arrays, PLAN)
        return describe(wanted, slots, items, own, customer, sums, *self._item_arrays)

    @cached_property
    def _quotas(self) -> Floats:
        return np.array(self.settings.quotas, np.float32)

    @cached_property
    def _link_arrays(self) -> tuple[tuple[Ints, ...], tuple[Ints, ...], tuple[Floats, ...]]:
        starts, targets, weights = zip(*self.links, strict=True)
        return starts, targets, weights

    @cached_property
    def _item_arrays(self) -> tuple[Floats, Floats, Floats, Buckets, Floats]:
        return self.traits, *self.factors.members[0], self.text.buckets, self.text.weights


def _fit_links(source: str, data: Dataset, settings: Settings, context: Context) -> LinkModel:
    model = LINK_MODELS[source]
    return model.fit(data, model.params_type(**settings.params(source)), context)


def _fit_factors(data: Dataset, settings: Settings, context: Context) -> ImplicitAls:
    faded = affinities(
        data, LinkParams(neighbours=1, half_life_days=settings.days(FACTOR_HALF_LIFE)), context
    )
    # The emptier the matrix, the more a pair must count against all that is missing.
    cells = np.count_nonzero(np.diff(faded.indptr)) * np.count_nonzero(np.bincount(faded.indices))
    alpha = float(np.clip(0.7 * np.sqrt(cells / max(faded.nnz, 1)), 4, 30))
    params = ImplicitAlsParams(factors=FACTORS, iterations=FACTOR_PASSES, alpha=alpha)
    return ImplicitAls.fit_matrix(faded, params, context)
