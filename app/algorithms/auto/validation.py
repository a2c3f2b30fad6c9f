"""Choosing a question's ranker by what predicts held-out customers. It is never below a single signal."""

from typing import Any, NamedTuple

import numpy as np

from app.algorithms.auto.cases import Question
from app.algorithms.auto.examples import LIST_LENGTH, Batch, Example
from app.algorithms.auto.learning import learn
from app.algorithms.auto.ranker import CART_PRIOR, HIDDEN, PRIOR, Ranker
from app.algorithms.auto.signals import FIRST_EXPOSURE, SIGNALS
from app.algorithms.auto.traits import POPULARITY_SIGNALS
from app.algorithms.context import Context
from app.algorithms.kernel import Doubles, Floats

FOLDS = 2
# With fewer customers than this, a validation would choose by chance.
FEWEST_CUSTOMERS = 30
# The latest examples that the choice is made on.
MOST_JUDGED = 3000
# Where one signal ranks, the prior breaks its ties.
TIE_BREAK = 1e-4
ADJUSTMENTS = (0.1, 0.2, 0.4, 0.8, 1.6)
# The signals that could rank a list by themselves.
RANKINGS = (
    *SIGNALS[:FIRST_EXPOSURE],
    *POPULARITY_SIGNALS,
    *("own_baskets", "own_recent_baskets", "own_fresh_baskets", "own_freshness"),
)


class Option(NamedTuple):
    name: str
    ranker: Ranker
    # Of each judged candidate and each judged example, by a ranker that has not learned from its customer.
    scores: Floats
    figures: Doubles

    @property
    def quality(self) -> float:
        return float(self.figures.mean())


class Choice(NamedTuple):
    ranker: Ranker
    report: dict[str, Any]
    figures: Doubles


def prior_for(question: Question) -> Ranker:
    return Ranker.weighing(CART_PRIOR if question == "cart" else PRIOR)


def judged_among(examples: list[Example]) -> list[Example]:
    """Those that an evaluation would ask too: the next step of a visit is far easier to guess."""
    return [example for example in examples if example.opening][:MOST_JUDGED]


def choose_ranker(
    question: Question, latest: list[Example], older: list[Example], context: Context
) -> Choice | None:
    """None if there is too little to judge by."""
    prior, judged = prior_for(question), judged_among(latest)
    customers = len({example.user for example in judged})
    if customers < FEWEST_CUSTOMERS:
        return None
    ranker, scores = _cross_fitted(latest, older, judged, prior, context)
    batch = Batch.of(judged)

    def option(name: str, ranker: Ranker, scores: Floats) -> Option:
        return Option(name, ranker, scores, batch.quality(scores))

    learned, unlearned = (
        option("learned", ranker, scores),
        option("prior", prior, prior.scores(batch.signals)),
    )
    alone = []
    for name, present in zip(SIGNALS, np.count_nonzero(batch.signals, axis=0), strict=True):
        if present and name in RANKINGS:
            context.progress(1)
            single = prior._replace(linear=TIE_BREAK * prior.linear).raised(name, 1)
            alone.append(option(name, single, batch.signals @ single.linear))
    alone.sort(key=lambda each: -each.quality)
    winner = max(learned, unlearned, key=lambda each: each.quality)
    if alone and alone[0].quality > winner.quality:
        winner = _caught_up(winner, alone, batch)
    signals = {each.name: each.quality for each in alone}
    report = {
        "metric": f"ndcg@{LIST_LENGTH}",
        "auto": winner.quality,
        "bestsellers": max(signals.get(name, 0.0) for name in POPULARITY_SIGNALS),
        "customers": customers,
        "signals": signals,
        "ranker": winner.name,
        "learned": learned.quality,
        "prior": unlearned.quality,
        "candidate_recall": batch.candidate_recall(),
    }
    return Choice(winner.ranker, report, winner.figures)


def _caught_up(blend: Option, alone: list[Option], batch: Batch) -> Option:
    """The best of many signals often leads by luck, so it ranks alone only if no added weight draws level."""
    for step in ADJUSTMENTS:
        for signal in alone:
            scores = blend.scores + np.float32(step) * batch.signals[:, SIGNALS.index(signal.name)]
            raised = Option("adjusted", blend.ranker.raised(signal.name, step), scores, batch.quality(scores))
            blend = max(blend, raised, key=lambda each: each.quality)
            if blend.quality >= alone[0].quality:
                return blend
    return alone[0]


def _cross_fitted(
    latest: list[Example], older: list[Example], judged: list[Example], prior: Ranker, context: Context
) -> tuple[Ranker, Floats]:
    """The mean of one ranker for each fold of the latest customers, and each one's scores for its own fold."""
    fold_of = {user: at % FOLDS for at, user in enumerate(sorted({example.user for example in latest}))}
    parts = [
        (fold, older + [example for example in latest if fold_of[example.user] != fold])
        for fold in range(FOLDS)
    ]
    rankers = context.map(_learn_fold, parts, prior)
    padded = [Ranker.mean([ranker]) for ranker in rankers]
    scores = [padded[fold_of[example.user]].scores(Batch.of([example]).signals) for example in judged]
    return Ranker.mean(rankers), np.concatenate(scores)


def _learn_fold(part: tuple[int, list[Example]], prior: Ranker) -> Ranker:
    return learn(part[1], prior, HIDDEN // FOLDS, seed=part[0])
