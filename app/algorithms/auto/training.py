"""How auto trains: replay the latest windows, learn a ranker for each question, then refit on everything."""

from itertools import islice
from typing import Any, NamedTuple, get_args

import numpy as np

from app.algorithms.auto.cases import Case, Question, Window, cases, windows
from app.algorithms.auto.examples import Example, examples_of, quality
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.sources import Settings, Sources
from app.algorithms.auto.validation import MOST_JUDGED, Choice, choose_ranker, prior_for
from app.algorithms.context import Context
from app.algorithms.data import Dataset, Matrix
from app.algorithms.metrics import paired_bootstrap
from app.algorithms.splits import time_cut
from app.records import DAY

QUESTIONS: tuple[Question, ...] = get_args(Question)
MOST_WINDOWS = 4
# Actions that all the replayed fits may read between them, and what one item costs in actions.
FIT_BUDGET, ITEM_COST = 3_000_000, 30
MOST_CASES: dict[Question, int] = {"new": 20_000, "repeats": 8_000, "cart": 4_000}
# A small shop is judged on older windows too, until it has this many examples.
FEWEST_JUDGED = 500
BYTES_PER_CASE = 40_000
# A version is clearly worse if it loses this share of the serving one's NDCG, with 95% confidence of a loss.
CLEAR_LOSS = 0.05


class Trained(NamedTuple):
    sources: Sources
    rankers: dict[str, Ranker]
    report: dict[str, Any]


def train(
    data: Dataset, profiles: Matrix, effort: float, context: Context, incumbent: Trained | None
) -> Trained:
    data, crawlers = _without_crawlers(data)
    active = int(np.count_nonzero(np.bincount(data.actions["item"])))
    settings = _scaled_settings(data, active, context)
    fits = int(effort * FIT_BUDGET / (len(data.actions) + ITEM_COST * active + 1))
    replays = int(np.clip(fits, 1, MOST_WINDOWS))
    share = min(effort, context.memory_bytes / 2 / BYTES_PER_CASE / sum(MOST_CASES.values()))
    room = {question: int(most * share) for question, most in MOST_CASES.items()}
    if data.interactions.nnz > 0.99 * np.count_nonzero(data.actions["weight"] > 0):
        room["repeats"] = 0
    report: dict[str, Any] = {"crawlers": crawlers, "windows": 0, "clearly_worse": False}
    latest: dict[Question, list[Example]] = {question: [] for question in QUESTIONS}
    older: dict[Question, list[Example]] = {question: [] for question in QUESTIONS}
    rival = None
    for number, (window, before) in enumerate(islice(windows(data), replays)):
        stage = context.stage(0.6 * number / replays, 0.6 * (number + 1) / replays)
        asked = {question: cases(window, question, room[question] // replays) for question in QUESTIONS}
        sources = Sources.fit(before, settings, profiles, stage.stage(0, 0.7))
        for at, question in enumerate(QUESTIONS):
            examples = examples_of(
                asked[question], sources, data.item_count, stage.stage(0.7 + at / 10, 0.8 + at / 10)
            )
            (latest if len(latest[question]) < FEWEST_JUDGED else older)[question] += examples
        if number == 0 and incumbent:
            rival = _replayed(incumbent, window, before, sources, asked["new"], stage.stage(1, 1))
        report |= {"windows": number + 1, "split": "time" if window.by_time else "order"}
        del sources, window, before
    choices = {
        question: choose_ranker(question, latest.pop(question), older.pop(question), context.stage(at, at))
        for question, at in zip(QUESTIONS, (0.62, 0.66, 0.7), strict=True)
    }
    report["settings"] = settings._asdict()
    report["questions"] = {question: choice.report for question, choice in choices.items() if choice}
    if main := choices["new"]:
        report["validation"] = main.report
        if rival is not None:
            gain = paired_bootstrap(main.figures[: len(rival)], rival)
            report["incumbent"] = {"score": float(rival.mean()), "gain": gain._asdict()}
            report["clearly_worse"] = bool(gain.high < 0 and -gain.value > CLEAR_LOSS * rival.mean())
    return Trained(Sources.fit(data, settings, profiles, context.stage(0.7, 1)), _rankers(choices), report)


def _rankers(choices: dict[Question, Choice | None]) -> dict[str, Ranker]:
    return {
        question: choice.ranker if choice else prior_for(question) for question, choice in choices.items()
    }


def _replayed(
    incumbent: Trained, window: Window, before: Dataset, sources: Sources, asked: list[Case], context: Context
) -> Any:
    """The serving version's NDCG on the cases that judge the new one.

    If it has seen part of the window, its settings and ranker are put on sources that have not.
    """
    if window.by_time and incumbent.sources.clock < window.data.actions["time"][window.held].min():
        sources = incumbent.sources
    else:
        settings = incumbent.sources.settings._replace(period_days=sources.settings.period_days)
        sources = sources.with_settings(before, settings, context)
    examples = examples_of(asked, sources, before.item_count, context)[:MOST_JUDGED]
    return quality(examples, incumbent.rankers["new"])


def _scaled_settings(data: Dataset, active: int, context: Context) -> Settings:
    cut = time_cut(data.actions, 0.2)
    period = 1.0 if cut is None else max((data.clock.end - cut) / 2, data.clock.span / 200, DAY / 24) / DAY
    return Settings(period, int(np.clip(context.memory_bytes / 400 / max(active, 1), 10, 200)))


def _without_crawlers(data: Dataset) -> tuple[Dataset, int]:
    """Leaves out whoever touched half of the catalogue and several times as much of it as the keenest few."""
    touched = np.diff(data.interactions.indptr)
    if not touched.any():
        return data, 0
    keen = np.quantile(touched[touched > 0], 0.95, method="lower")
    catalogue = np.count_nonzero(np.bincount(data.interactions.indices))
    crawler = touched > max(3 * keen, min(catalogue / 2, 10_000), 20)
    return (data.subset(~crawler[data.actions["user"]]) if crawler.any() else data), int(crawler.sum())
