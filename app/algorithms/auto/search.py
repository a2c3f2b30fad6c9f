"""The few settings that matter, chosen one at a time by how well their source alone predicts a window."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.algorithms.auto.candidates import LINK_SIGNALS, QUOTAS
from app.algorithms.auto.cases import Case
from app.algorithms.auto.examples import Batch, examples_of
from app.algorithms.auto.signals import SIGNALS
from app.algorithms.auto.sources import Sources
from app.algorithms.auto.traits import POPULARITY_SIGNALS
from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles
from app.algorithms.metrics import NORMAL_95, mean_interval
from app.records import UNKNOWN_TIME

# Each with what it costs, as a share of fitting all the sources. The most telling come first.
ALTERNATIVES: tuple[tuple[str, Any, float], ...] = (
    ("rp3beta_half_life", 0.25, 0.1),
    ("rp3beta_half_life", None, 0.1),
    ("sequence_half_life", 0.5, 0.1),
    ("sequence_half_life", None, 0.1),
    ("rp3beta_beta", 0.1, 0.1),
    ("ease_dropout", 6.0, 0.6),
    ("ease_half_life", 2.0, 0.6),
)
FEWEST_CASES, MOST_CASES = 100, 1500
# The link signals share this many candidates, many of them the same, by a power of their own NDCG.
LINK_CANDIDATES, SHARPNESS = 280, 6
FEWEST_CANDIDATES, MOST_CANDIDATES = 5, 100


def searched(sources: Sources, data: Dataset, cases: list[Case], budget: float, context: Context) -> Sources:
    """A setting is changed only for a gain of more than its standard error."""
    cases = [case for case in cases if case.opening][:MOST_CASES]
    examples = examples_of(cases, sources, data.item_count, context.stage(0, 0))
    if len(examples) < FEWEST_CASES:
        return sources
    standing = Batch.of(examples)
    for done, (name, value, cost) in enumerate(ALTERNATIVES):
        stage, source = context.stage(done / len(ALTERNATIVES), done / len(ALTERNATIVES)), name.split("_")[0]
        if cost > budget or (name.endswith("half_life") and data.clock.end == UNKNOWN_TIME):
            continue
        budget -= cost
        changed = sources.with_settings(data, sources.settings._replace(**{name: value}), stage)
        tried = Batch.of(examples_of(cases, changed, data.item_count, stage))
        gain = mean_interval(
            _alone(tried, source, f"{source}_recent") - _alone(standing, source, f"{source}_recent")
        )
        if gain.value > (gain.high - gain.value) / NORMAL_95:
            sources, standing = changed, tried
    return replace(sources, settings=sources.settings._replace(quotas=_quotas(standing)))


def _alone(batch: Batch, *signals: str) -> Doubles:
    return batch.quality(batch.signals[:, [SIGNALS.index(name) for name in signals]].sum(axis=1))


def _quotas(batch: Batch) -> tuple[int, ...]:
    """The signals that predict best by themselves propose the most candidates, and every one proposes some."""
    merits = np.array([_alone(batch, name).mean() for name in LINK_SIGNALS]) + 1e-9
    merits *= batch.signals[:, : len(LINK_SIGNALS)].any(axis=0) & (QUOTAS[: len(LINK_SIGNALS)] > 0)
    shares = (merits / merits.max(initial=1e-9)) ** SHARPNESS
    links = np.clip(LINK_CANDIDATES * shares / max(shares.sum(), 1), FEWEST_CANDIDATES, MOST_CANDIDATES)
    popularity = max(_alone(batch, name).mean() for name in POPULARITY_SIGNALS) / merits.max(initial=1e-9)
    own, leaders = QUOTAS[len(LINK_SIGNALS) :]
    return (
        *(links * (merits > 0)).astype(int).tolist(),
        int(own),
        int(leaders * np.clip(popularity, 0.2, 1.2)),
    )
