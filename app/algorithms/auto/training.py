"""How auto trains: replay the latest windows, learn a ranker for each question, then refit on everything."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, get_args

import numpy as np

from app.algorithms.auto.calendar import period_days
from app.algorithms.auto.cases import Case, Question, Window, cases, windows
from app.algorithms.auto.examples import Batch, Example, examples_of
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.search import searched
from app.algorithms.auto.sources import Settings, Sources
from app.algorithms.auto.text import Text
from app.algorithms.auto.validation import MOST_JUDGED, choose_ranker, judged_among, prior_for
from app.algorithms.context import Context
from app.algorithms.data import Dataset, Matrix
from app.algorithms.kernel import Doubles
from app.algorithms.metrics import paired_bootstrap
from app.algorithms.pauses import without_pause
from app.algorithms.splits import time_split

QUESTIONS: tuple[Question, ...] = get_args(Question)
MOST_WINDOWS = 4
# Actions that all the replayed fits may read between them, and what one item costs in actions.
FIT_BUDGET, ITEM_COST = 3_500_000, 40
# The search may cost this share of that budget.
SEARCH_SHARE = 0.3
MOST_CASES: dict[Question, int] = {"new": 24_000, "repeats": 8_000, "cart": 3_000}
BYTES_PER_CASE, BYTES_PER_ACTION = 25_000, 200
# A small shop is judged on older windows too, until it has this many examples.
FEWEST_JUDGED = 400
# A version is clearly worse if it loses this share of the serving one's NDCG, with 95% confidence of a loss.
CLEAR_LOSS = 0.05


class Trained(NamedTuple):
    sources: Sources
    rankers: dict[str, Ranker]
    report: dict[str, Any]


@dataclass
class Lessons:
    """One question's examples: those of the windows that judge, and those of the ones before."""

    latest: list[Example] = field(default_factory=list)
    older: list[Example] = field(default_factory=list)

    def add(self, examples: list[Example]) -> None:
        """Only judging needs an example whose candidates are all misses."""
        judged = len(judged_among(self.latest))
        is_judging, room = judged < FEWEST_JUDGED, MOST_JUDGED - judged
        for example in examples:
            judges = is_judging and example.opening and room > 0
            room -= judges
            if judges or example.gains.any():
                (self.latest if is_judging else self.older).append(example)


@dataclass
class Replay:
    """What the replayed windows have shown so far."""

    settings: Settings
    text: Matrix | Text
    lessons: dict[Question, Lessons] = field(default_factory=lambda: {each: Lessons() for each in QUESTIONS})
    # The serving version's NDCG on the first judged examples.
    rival: Doubles | None = None
    report: dict[str, Any] = field(default_factory=lambda: {"windows": 0})


def train(
    data: Dataset, profiles: Matrix, effort: float, context: Context, incumbent: Trained | None
) -> Trained:
    data, pause = without_pause(data)
    replay = _replayed(data, profiles, effort, context.stage(0, 0.6), incumbent)
    report = {**replay.report, "settings": replay.settings._asdict()}
    report |= {"clearly_worse": False, "questions": {}}
    rankers: dict[str, Ranker] = {}
    for at, question in enumerate(QUESTIONS):
        lessons, stage = replay.lessons.pop(question), context.stage(0.6 + at / 30, 0.6 + at / 30)
        choice = choose_ranker(question, lessons.latest, lessons.older, stage)
        rankers[question] = choice.ranker if choice else prior_for(question)
        if choice:
            report["questions"][question] = choice.report
        if choice and question == "new":
            report |= {"validation": choice.report, **_verdict(choice.figures, replay.rival)}
    del lessons
    sources = Sources.fit(data, replay.settings, replay.text, context.stage(0.7, 1))
    sources.calendar = sources.calendar._replace(pause=pause)
    return Trained(sources, rankers, report)


def _replayed(
    data: Dataset, profiles: Matrix, effort: float, context: Context, incumbent: Trained | None
) -> Replay:
    """Each window's signals come from sources that were fitted on the data before it."""
    active = int(np.count_nonzero(np.bincount(data.actions["item"])))
    fits = effort * FIT_BUDGET / (len(data.actions) + ITEM_COST * active + 1)
    count, replay = (
        int(np.clip(fits, 1, MOST_WINDOWS)),
        Replay(_scaled_settings(data, active, context), profiles),
    )
    share = min(effort, context.memory_bytes / 3 / BYTES_PER_CASE / sum(MOST_CASES.values()))
    room = {question: int(most * share / count) for question, most in MOST_CASES.items()}
    if data.interactions.nnz > 0.99 * np.count_nonzero(data.actions["weight"] > 0):
        room["repeats"] = 0
    for number, (window, before) in enumerate(islice(windows(data), count)):
        stage = context.stage(number / count, (number + 1) / count)
        asked = {question: cases(window, question, room[question]) for question in QUESTIONS}
        sources = Sources.fit(before, replay.settings, profiles, stage.stage(0, 0.6))
        if number == 0:
            sources = searched(sources, before, asked["new"], SEARCH_SHARE * fits, stage.stage(0.6, 0.7))
            replay.settings, replay.text = sources.settings, sources.text
            if incumbent:
                replay.rival = _rival(incumbent, window, before, sources, asked["new"], stage.stage(0.7, 0.7))
        for at, question in enumerate(QUESTIONS):
            part = stage.stage(0.7 + at / 10, 0.8 + at / 10)
            replay.lessons[question].add(examples_of(asked[question], sources, data.item_count, part))
        replay.report = {"windows": number + 1, "split": "time" if window.by_time else "order"}
        del sources, window, before
    return replay


def _rival(
    incumbent: Trained, window: Window, before: Dataset, sources: Sources, asked: list[Case], context: Context
) -> Doubles | None:
    """The serving version's NDCG on the cases that judge the new one.

    If it has seen part of the window, its settings and ranker are put on sources that have not.
    """
    if window.by_time and incumbent.sources.calendar.clock < window.data.actions["time"][window.held].min():
        sources = incumbent.sources
    else:
        scaled = {name: getattr(sources.settings, name) for name in ("period_days", "neighbours")}
        sources = sources.with_settings(before, incumbent.sources.settings._replace(**scaled), context)
    opening = [case for case in asked if case.opening][: 2 * MOST_JUDGED]
    if not (judged := judged_among(examples_of(opening, sources, before.item_count, context))):
        return None
    batch = Batch.of(judged)
    return batch.quality(incumbent.rankers["new"].scores(batch.signals))


def _verdict(figures: Doubles, rival: Doubles | None) -> dict[str, Any]:
    if rival is None:
        return {}
    shared = min(len(figures), len(rival))
    gain, score = paired_bootstrap(figures[:shared], rival[:shared]), float(rival[:shared].mean())
    return {
        "incumbent": {"score": score, "gain": gain._asdict()},
        "clearly_worse": gain.high < 0 and -gain.value > CLEAR_LOSS * score,
    }


def _scaled_settings(data: Dataset, active: int, context: Context) -> Settings:
    return Settings(period_days(data), int(np.clip(context.memory_bytes / 400 / max(active, 1), 10, 200)))


def without_crawlers(data: Dataset) -> tuple[Dataset, int]:
    """Leaves out whoever touched half of the catalogue and several times as much of it as the keenest few."""
    touched = np.diff(data.interactions.indptr)
    if not touched.any():
        return data, 0
    keen = np.quantile(touched[touched > 0], 0.95, method="lower")
    catalogue = np.count_nonzero(np.bincount(data.interactions.indices))
    crawler = touched > max(3 * keen, min(catalogue / 2, 10_000), 20)
    return (data.subset(~crawler[data.actions["user"]]) if crawler.any() else data), int(crawler.sum())


def within_memory(data: Dataset, context: Context) -> Dataset:
    """The latest actions that the budget has room for, or an even sample of customers if they are undated."""
    share = context.memory_bytes / BYTES_PER_ACTION / max(len(data.actions), 1)
    if share >= 1:
        return data
    latest = time_split(data.actions, share)
    if 0.5 * share < latest.mean() < 1.1 * share:
        return data.subset(latest)
    return data.subset((np.random.default_rng(0).random(data.user_count) < share)[data.actions["user"]])
