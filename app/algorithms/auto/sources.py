"""The fitted models that auto draws on, and the one path from a query to described candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from app.algorithms.auto.candidates import PLAN, choose_candidates, follow_links
from app.algorithms.auto.history import read_history
from app.algorithms.auto.signals import ITEM_SIGNALS, describe
from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import Dataset, Matrix
from app.algorithms.ease import Ease, EaseParams
from app.algorithms.implicit_als import ImplicitAls, ImplicitAlsParams
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.links import LinkParams, Links, Steps, affinities, two_step_links
from app.algorithms.popular import LATELY, USUAL, Popular, PopularParams
from app.algorithms.repeat import Repeat, RepeatParams
from app.algorithms.rp3beta import Rp3beta, Rp3betaParams
from app.algorithms.sequence import Sequence, SequenceParams
from app.records import DAY

# Candidates taken from each signal.
QUOTA = 40
CONTENT_LINKS = 60
# Multiply-adds for finding the items with similar text.
CONTENT_WORK = 3e9


class Settings(NamedTuple):
    """What is searched or scaled for a shop."""

    # The days in which the latest tenth of the events arrived. All half-lives are multiples of it.
    period_days: float
    neighbours: int
    # In periods; None for no fading.
    ease_half_life: float | None = None
    ease_dropout: float = 0.5
    rp3beta_half_life: float | None = None
    rp3beta_beta: float = 0.3

    def days(self, periods: float | None) -> float | None:
        return periods and min(periods * self.period_days, 1e6)


@dataclass(eq=False, kw_only=True)
class Sources:
    settings: Settings
    clock: int
    ease: Ease
    rp3beta: Rp3beta
    sequence: Sequence
    factors: ImplicitAls
    content_links: Links
    # items × ITEM_SIGNALS, and the items that anybody wanted, the most popular first.
    traits: Floats
    leaders: Ints

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, profiles: Matrix, context: Context) -> Self:
        traits = _traits(data, settings, context)
        popularity = traits[:, : ITEM_SIGNALS.index("popular_ever")].sum(axis=1)
        leaders = np.argsort(-popularity, kind="stable").astype(np.int32)
        faded = affinities(data, LinkParams(neighbours=1, half_life_days=settings.days(8)), context)
        return cls(
            settings=settings,
            clock=data.clock.end,
            ease=fit_ease(data, settings, context.stage(0, 0.6)),
            rp3beta=fit_rp3beta(data, settings, context.stage(0.6, 0.7)),
            sequence=Sequence.fit(data, SequenceParams(neighbours=100), context.stage(0.7, 0.8)),
            factors=ImplicitAls.fit_matrix(faded, ImplicitAlsParams(iterations=8), context.stage(0.8, 0.9)),
            content_links=_content_links(profiles, leaders, context.stage(0.9, 1)),
            traits=traits,
            leaders=leaders[: np.count_nonzero(popularity)],
        )

    def with_settings(self, data: Dataset, settings: Settings, context: Context) -> Self:
        """Refits only what the searched settings change."""
        ease, rp3beta = self.ease, self.rp3beta
        if settings[2:4] != self.settings[2:4]:
            ease = fit_ease(data, settings, context)
        if settings[4:] != self.settings[4:]:
            rp3beta = fit_rp3beta(data, settings, context)
        return replace(self, settings=settings, ease=ease, rp3beta=rp3beta)

    @property
    def links(self) -> tuple[Links, ...]:
        """In the order of LINK_SIGNALS."""
        return self.ease.links, self.rp3beta.links, self.sequence.links, self.content_links

    def read(self, query: Query) -> tuple[np.ndarray, Ints, Floats, Floats]:
        period = self.settings.period_days * DAY
        return read_history(query.history, query.focus, self.clock, period, len(self.traits))

    def candidates(self, query: Query, allowed: Mask, least: int) -> tuple[Ints, Floats]:
        """At least `least` allowed items if that many are known, and their signals."""
        slots, items, own, customer = self.read(query)
        touched, sums = follow_links(slots, items, own, *self._link_arrays, PLAN)
        quota = max(QUOTA, least)
        chosen = choose_candidates(slots, touched, sums, own, self.leaders, allowed, quota, least)
        return chosen, describe(chosen, slots, items, own, customer, sums, *self._item_arrays)

    def signals(self, query: Query, wanted: Ints) -> Floats:
        """The signals of items that are no newer than the model."""
        slots, items, own, customer = self.read(query)
        _, sums = follow_links(slots, items, own, *self._link_arrays, PLAN)
        return describe(wanted, slots, items, own, customer, sums, *self._item_arrays)

    @cached_property
    def _link_arrays(self) -> tuple[tuple[Ints, ...], tuple[Ints, ...], tuple[Floats, ...]]:
        starts, targets, weights = zip(*self.links, strict=True)
        return starts, targets, weights

    @cached_property
    def _item_arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.traits, *self.factors.members[0]


def fit_ease(data: Dataset, settings: Settings, context: Context) -> Ease:
    params = EaseParams(
        neighbours=settings.neighbours,
        half_life_days=settings.days(settings.ease_half_life),
        dropout=settings.ease_dropout,
    )
    return Ease.fit(data, params, context)


def fit_rp3beta(data: Dataset, settings: Settings, context: Context) -> Rp3beta:
    params = Rp3betaParams(
        neighbours=settings.neighbours,
        half_life_days=settings.days(settings.rp3beta_half_life),
        beta=settings.rp3beta_beta,
    )
    return Rp3beta.fit(data, params, context)


def _traits(data: Dataset, settings: Settings, context: Context) -> Floats:
    """Popularity is relative to the mean item's, so that it keeps its meaning as the shop grows."""
    actions, count = data.actions, data.item_count
    short, long = (Popular.fit(data, PopularParams(half_life_days=settings.days(n))) for n in (0.25, 4))
    liked = np.bincount(actions["item"], np.maximum(actions["weight"], 0), count)
    counts = [model.tallies[:, column] for model in (short, long) for column in (LATELY, USUAL)] + [liked]
    shares = [tally * (2 * np.count_nonzero(liked) / max(tally.sum(), 1e-9)) for tally in counts]
    first_seen = np.full(count, data.clock.end)
    np.minimum.at(first_seen, actions["item"], np.maximum(actions["time"], data.clock.start))
    age = np.minimum((data.clock.end - first_seen) / (settings.period_days * DAY), 4)
    doubted = np.bincount(actions["item"][actions["weight"] <= 0], minlength=count)
    usual = doubted.sum() / max(len(actions), 1)
    approval = 4 * (usual - (doubted + 10 * usual) / (np.bincount(actions["item"], minlength=count) + 10))
    repeat = Repeat.fit(data, RepeatParams(), context)
    rates = 10 * repeat.rates[:-1] * (repeat.report["repeat_share"] > 0)
    return np.stack([*shares, 16 * age, rates, approval], axis=1, dtype=np.float32)


def _content_links(profiles: Matrix, leaders: Ints, context: Context) -> Links:
    """The cosine of TF-IDF profiles. A common term leads only to its most popular items, which win ties."""
    by_term = profiles[leaders].T.tocsr()
    begins, ends, places, weights = Steps.of(by_term)
    longest = max(50, int(CONTENT_WORK / max(profiles.nnz, 1)))
    postings = Steps(begins, np.minimum(ends - begins, min(longest, 5000)) + begins, leaders[places], weights)
    scale = np.empty(len(leaders), np.float32)
    scale[leaders] = np.linspace(1, 0.98, len(leaders))
    return two_step_links(Steps.of(profiles), postings, scale, CONTENT_LINKS, context)
