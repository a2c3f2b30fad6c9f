"""The fitted models that auto draws on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from app.algorithms.auto.calendar import Calendar
from app.algorithms.auto.candidates import PLAN, QUOTAS
from app.algorithms.auto.history import Slots, read_history
from app.algorithms.auto.shortlist import Tables, boxed, shortlist
from app.algorithms.auto.signals import FACTORS, ItemTables
from app.algorithms.auto.spectrum import Directions, spectrum
from app.algorithms.auto.text import Text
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

LINK_MODELS: dict[str, type[LinkModel]] = {model.name: model for model in (Ease, Rp3beta, Sequence)}
FACTOR_HALF_LIFE, FACTOR_PASSES = 8, 10
NO_ITEMS, NOTHING_ALLOWED = np.empty(0, np.int32), np.empty(0, np.bool_)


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
    calendar: Calendar
    linked: dict[str, LinkModel]
    factors: ImplicitAls
    spectrum: Directions
    text: Text
    # items × ITEM_SIGNALS, items × ERAS, and the items that anybody wanted, the most popular first.
    traits: Floats
    eras: Floats
    leaders: Ints

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, text: Matrix | Text, context: Context) -> Self:
        """`text` is the items' profiles, or what another fit made of them."""
        stages = context.stage(0, 0.5), context.stage(0.5, 0.6), context.stage(0.6, 0.7)
        linked = {
            source: _fit_links(source, data, settings, stage)
            for source, stage in zip(LINK_MODELS, stages, strict=True)
        }
        fading = LinkParams(neighbours=1, half_life_days=settings.days(FACTOR_HALF_LIFE))
        faded = affinities(data, fading, context)
        directions, lengths = spectrum(faded, context.stage(0.7, 0.75))
        calendar = Calendar.of(data, settings.period_days)
        traits, eras = item_traits(data, calendar, lengths, context.stage(0.75, 0.75))
        popularity = traits[:, : len(POPULARITY_SIGNALS)].sum(axis=1)
        leaders = np.argsort(-popularity, kind="stable").astype(np.int32)
        return cls(
            settings=settings,
            calendar=calendar,
            linked=linked,
            factors=_fit_factors(faded, context.stage(0.75, 0.9)),
            spectrum=directions,
            text=text if isinstance(text, Text) else Text.fit(text, leaders, context.stage(0.9, 1)),
            traits=traits,
            eras=eras,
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
        return read_history(query.history, query.focus, query.now, self.calendar, len(self.traits))

    def candidates(self, query: Query, allowed: Mask, least: int) -> tuple[Ints, Floats]:
        """At least `least` allowed items if that many are known, and their signals."""
        return shortlist(self._tables, query.history, query.focus, query.now, allowed, least, NO_ITEMS)

    def signals(self, query: Query, wanted: Ints) -> Floats:
        """The signals of items that are no newer than the model."""
        return shortlist(self._tables, query.history, query.focus, query.now, NOTHING_ALLOWED, 0, wanted)[1]

    @cached_property
    def _tables(self) -> list[Tables]:
        starts, targets, weights = zip(*self.links, strict=True)
        quotas, text = np.array(self.settings.quotas, np.float32), self.text
        items = ItemTables(
            self.traits, self.eras, *self.factors.members[0], self.spectrum, text.buckets, text.weights
        )
        return boxed(
            Tables(self.calendar, starts, targets, weights, PLAN, self.leaders, quotas, QUOTAS, items)
        )


def _fit_links(source: str, data: Dataset, settings: Settings, context: Context) -> LinkModel:
    model = LINK_MODELS[source]
    return model.fit(data, model.params_type(**settings.params(source)), context)


def _fit_factors(faded: Matrix, context: Context) -> ImplicitAls:
    # The emptier the matrix, the more a pair must count against all that is missing.
    cells = np.count_nonzero(np.diff(faded.indptr)) * np.count_nonzero(np.bincount(faded.indices))
    alpha = float(np.clip(0.7 * np.sqrt(cells / max(faded.nnz, 1)), 4, 30))
    params = ImplicitAlsParams(factors=FACTORS, iterations=FACTOR_PASSES, alpha=alpha)
    return ImplicitAls.fit_matrix(faded, params, context)
