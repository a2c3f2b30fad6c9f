"""Asking a model what the service would have answered, and comparing that with what customers then did."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from app.algorithms import metrics
from app.algorithms.feedback import PURCHASE, RATING, Actions
from app.algorithms.kernel import Doubles, Ints
from app.algorithms.metrics import Estimate
from app.algorithms.rated import Rated, latest_ratings
from app.jobs.trials import EvaluationRequest, counts_as_hit
from app.records import GUEST, Events
from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.serving.predictions import ratings_for
from app.serving.view import View
from app.state.live import LiveState

# The last fallback lists the newest items, which are the very ones that were first sold after the cut.
UNSCORED_SOURCE = "catalogue"
# With fewer customers, a normal interval promises more than it knows.
FEWEST_FOR_VERDICT = 20


class Case(NamedTuple):
    """One customer, with the products that they went on to choose and the ratings that they went on to give."""

    user: int
    chosen: set[int]
    rated: Rated


def cases_of(past: LiveState, held: Events, request: EvaluationRequest) -> list[Case]:
    """A random sample of the customers who have a past and something to foresee, the same in every round."""
    actions, catalogue = past.interpret(held[held["user"] != GUEST]), past.catalogue
    is_hit = (actions["weight"] > 0) & np.isin(actions["kind"], counts_as_hit(past, request))
    is_hit &= catalogue.offered()[actions["item"]]
    users, starts, sizes = np.unique(actions["user"], return_index=True, return_counts=True)
    lots = np.random.default_rng([request.seed, 1]).random(len(past.customers.ids))
    cases: list[Case] = []
    for place in np.argsort(lots[users]).tolist():
        user, rows = int(users[place]), slice(starts[place], starts[place] + sizes[place])
        history, later = past.history(user), actions[rows]
        chosen = set(later["item"][is_hit[rows]].tolist()) - (set() if request.repeats else _had(history))
        case = Case(user, chosen, latest_ratings(later))
        if len(history) and (chosen or len(case.rated.items)):
            cases.append(case)
        if len(cases) == request.max_customers:
            break
    return cases


def _had(history: Actions) -> set[int]:
    is_settled = (history["kind"] == PURCHASE) | (history["kind"] == RATING) | (history["weight"] < 0)
    return set(history["item"][is_settled].tolist())


@dataclass
class Scorecard:
    """One model's answers over all rounds."""

    request: EvaluationRequest
    seconds: float = 0
    # One entry for each list: whose it is, and each of its figures.
    users: list[int] = field(default_factory=list)
    figures: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # One for each round.
    coverages: list[float] = field(default_factory=list)
    answers: int = 0
    fallbacks: int = 0
    predicted: list[float] = field(default_factory=list)
    actual: list[float] = field(default_factory=list)

    def ask(
        self, view: View, cases: Sequence[Case], popularity: Doubles, progress: Callable[[float], None]
    ) -> None:
        """`popularity` is the share of customers who had each product."""
        model, ids, lists = view.served.model, view.state.customers.ids, []
        choosers = [case for case in cases if case.chosen]
        for done, case in enumerate(choosers):
            progress(done / len(choosers))
            lists.append(self._list_for(view, ids[case.user]))
            self.users.append(case.user)
            self.figures["mean_popularity"].append(metrics.mean_popularity(lists[-1:], popularity))
        raters = [case for case in cases if len(case.rated.items) and model and "predict" in model.abilities]
        answers = ratings_for(
            view, [ids[case.user] for case in raters], [case.rated.items for case in raters]
        )
        for case, answer in zip(raters, answers, strict=True):
            self.predicted += answer.ratings.tolist()
            self.actual += case.rated.ratings.tolist()
        truths = [case.chosen for case in choosers]
        for name, values in metrics.list_metrics(lists, truths, self.request.n).items():
            self.figures[name] += values.tolist()
        if lists:
            on_sale = int(np.count_nonzero(view.state.catalogue.offered()))
            self.coverages.append(metrics.coverage(lists, on_sale))

    def summary(self, baseline: Scorecard) -> dict[str, Any]:
        measured: dict[str, Any] = {}
        if self.users:
            shares = {name: metrics.mean_interval(self._by_customer(name)) for name in self.figures}
            shares["mean_popularity"] = shares.pop("mean_popularity")
            measured = {name: _within(share, 0, 1) for name, share in shares.items()}
            # It grows with the number of lists, so it is a count and not an estimate.
            measured["coverage"] = {"value": float(np.mean(self.coverages)), "low": None, "high": None}
        if self.actual:
            measured["rmse"] = _within(metrics.rmse(self.predicted, self.actual), 0, np.inf)
            measured["mae"] = _within(metrics.mae(self.predicted, self.actual), 0, np.inf)
        lift, verdict = self._against(baseline) if self.users and self is not baseline else (None, None)
        return {
            "baseline": self is baseline,
            "seconds": self.seconds,
            "metrics": measured,
            "lift": lift,
            "verdict": verdict,
            "fallback_share": self.fallbacks / max(self.answers, 1),
        }

    def _list_for(self, view: View, user_id: str) -> Ints:
        asked = RecommendationRequest(user_id=user_id, n=self.request.n, repeats=self.request.repeats)
        listed, catalogue = pipeline.recommend(view, asked), view.state.catalogue
        self.answers += len(listed)
        self.fallbacks += sum(item["source"] != view.served.name for item in listed)
        scored = catalogue.known(item["item_id"] for item in listed if item["source"] != UNSCORED_SOURCE)
        return catalogue.products[scored]

    def _by_customer(self, figure: str) -> Doubles:
        """One customer's lists in several folds are not independent evidence, so they count as one."""
        _, places, counts = np.unique(self.users, return_inverse=True, return_counts=True)
        means: Doubles = np.bincount(places, self.figures[figure]) / counts
        return means

    def _against(self, baseline: Scorecard) -> tuple[dict[str, float] | None, str]:
        """The ratio of the two NDCGs less 1, with its interval by the delta method on paired customers."""
        ours, theirs = self._by_customer("ndcg"), baseline._by_customer("ndcg")
        gain = metrics.mean_interval(ours - theirs)
        verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"
        verdict = verdict if len(ours) >= FEWEST_FOR_VERDICT else "unclear"
        if not theirs.any():
            return None, verdict
        ratio = ours.mean() / theirs.mean()
        lift = metrics.mean_interval(ratio - 1 + (ours - ratio * theirs) / theirs.mean())
        return _within(lift, -1, np.inf), verdict


def _within(estimate: Estimate, lowest: float, highest: float) -> dict[str, float]:
    return {name: float(np.clip(bound, lowest, highest)) for name, bound in estimate._asdict().items()}
