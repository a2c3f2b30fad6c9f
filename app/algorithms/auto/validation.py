"""Choosing a question's ranker: learned, the prior or one signal, by what predicts held-out customers."""

from typing import Any, NamedTuple

import numpy as np

from app.algorithms.auto.cases import Question
from app.algorithms.auto.examples import LIST_LENGTH, Example, candidate_recall, quality
from app.algorithms.auto.learning import learn
from app.algorithms.auto.ranker import CART_PRIOR, HIDDEN, PRIOR, Ranker
from app.algorithms.auto.signals import FIRST_CUSTOMER, SIGNALS
from app.algorithms.context import Context
from app.algorithms.kernel import Doubles

FOLDS = 2
# With fewer customers than this, a validation would choose by chance.
FEWEST_CUSTOMERS = 30
# The latest examples that the choice is made on.
MOST_JUDGED = 4000
# Where one signal ranks, the prior breaks its ties.
TIE_BREAK = 1e-3
ADJUSTMENTS = (0.1, 0.2, 0.4, 0.8)
NOT_RANKINGS = ("item_age", "repurchase_rate", "approval", "own_interest", "own_share")


class Choice(NamedTuple):
    ranker: Ranker
    report: dict[str, Any]
    # The NDCG of each judged example, from a ranker that has not learned from its customer.
    figures: Doubles


def prior_for(question: Question) -> Ranker:
    return Ranker.weighing(CART_PRIOR if question == "cart" else PRIOR)


def choose_ranker(
    question: Question, latest: list[Example], older: list[Example], context: Context
) -> Choice | None:
    """None if there is too little to judge by."""
    prior, judged = prior_for(question), latest[:MOST_JUDGED]
    customers = len({example.user for example in judged})
    if customers < FEWEST_CUSTOMERS:
        return None
    learned, figures = _cross_fitted(latest, older, prior, context)
    options = {"learned": (learned, figures), "prior": (prior, quality(judged, prior))}
    present = np.any([example.signals.any(axis=0) for example in judged], axis=0)
    signals = [
        name for at, name in enumerate(SIGNALS[:FIRST_CUSTOMER]) if present[at] and name not in NOT_RANKINGS
    ]
    for name in signals:
        context.progress(1)
        alone = Ranker.weighing({name: 1})
        alone = alone._replace(linear=alone.linear + TIE_BREAK * prior.linear)
        options[name] = alone, quality(judged, alone)
    means = {name: float(figures.mean()) for name, (_, figures) in options.items()}
    winner = max(means, key=means.__getitem__)
    if winner in signals and (blend := _caught_up(prior, signals, judged, means[winner])):
        winner = "adjusted prior"
        options[winner], means[winner] = blend, float(blend[1].mean())
    report = {
        "metric": f"ndcg@{LIST_LENGTH}",
        "auto": means[winner],
        "bestsellers": max((means[name] for name in signals if name.startswith("popular")), default=0.0),
        "customers": customers,
        "signals": {name: means[name] for name in signals},
        "ranker": winner,
        "learned": means["learned"],
        "prior": means["prior"],
        "examples": len(latest) + len(older),
        "candidate_recall": candidate_recall(judged),
    }
    return Choice(options[winner][0], report, options[winner][1])


def _caught_up(
    ranker: Ranker, signals: list[str], judged: list[Example], goal: float
) -> tuple[Ranker, Doubles] | None:
    """Adds weight to signals until the blend is level with the best one, which often leads by luck alone."""
    figures = quality(judged, ranker)
    for step in ADJUSTMENTS:
        for name in signals:
            raised = ranker._replace(linear=ranker.linear + Ranker.weighing({name: step}).linear)
            if (gained := quality(judged, raised)).mean() > figures.mean():
                ranker, figures = raised, gained
            if figures.mean() >= goal:
                return ranker, figures
    return None


def _cross_fitted(
    latest: list[Example], older: list[Example], prior: Ranker, context: Context
) -> tuple[Ranker, Doubles]:
    """The mean of one ranker for each fold of the latest customers, and how each did on its own fold."""
    users = np.unique([example.user for example in latest], return_inverse=True)[1]
    folds = users % FOLDS
    parts = [(fold, older + [latest[at] for at in np.flatnonzero(folds != fold)]) for fold in range(FOLDS)]
    rankers = context.map(_learn_fold, parts, prior)
    figures = np.zeros(min(len(latest), MOST_JUDGED))
    for fold, ranker in enumerate(rankers):
        missed = np.flatnonzero(folds[:MOST_JUDGED] == fold)
        figures[missed] = quality([latest[at] for at in missed], Ranker.mean([ranker]))
    return Ranker.mean(rankers), figures


def _learn_fold(part: tuple[int, list[Example]], prior: Ranker) -> Ranker:
    return learn(part[1], prior, HIDDEN // FOLDS, seed=part[0])
