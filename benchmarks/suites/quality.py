"""Top-N quality of a default `auto` on the final cut, through the commands and the API, beside tuned peers."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh64_hexdigest

from app.algorithms.metrics import coverage, list_metrics, mean_popularity, paired_bootstrap
from app.settings import Settings
from benchmarks import baselines
from benchmarks.baselines import OWN_MOST_BOUGHT, TUNED_ALS, Choice, Lists, Past
from benchmarks.report import Options, Row
from benchmarks.server import command, scratch_shop
from benchmarks.trials import TRIALS, Trial
from tests.service import Process

EVENTS_PER_POST = 1000
# Long enough that a stale list is still full without the items that were posted since.
STALE_LENGTH = 100
LABELS = {"ndcg": "NDCG", "recall": "Recall", "hit_rate": "HR"}


class Goal(NamedTuple):
    targets: dict[str, float]
    k: int = 10
    repeats: bool = False
    published: str = ""


GOALS = {
    "Online Retail": [Goal({"ndcg": 0.40}, repeats=True), Goal({"ndcg": 0.14})],
    "MovieTweetings": [Goal({"ndcg": 0.15})],
    "MovieLens 1M": [Goal({"ndcg": 0.22})],
    "Gowalla": [Goal({"recall": 0.195, "ndcg": 0.165}, k=20, published=".187 / .158")],
    "Beauty": [Goal({"hit_rate": 0.11, "ndcg": 0.070}, published=".093 / .053")],
}


class Card(NamedTuple):
    """How one model's lists did. `figures` has one value for each customer."""

    figures: dict[str, np.ndarray]
    coverage: float
    popularity: float

    @property
    def ndcg(self) -> float:
        return float(self.figures["ndcg"].mean())

    def told(self, goal: Goal) -> str:
        means = " / ".join(f"{self.figures[metric].mean():.4f}" for metric in goal.targets)
        return f"{means} (coverage {self.coverage:.1%}, popularity {self.popularity:.1%})"


class Contest:
    """One data set at one cut. What the peers found is kept in the work folder."""

    def __init__(self, options: Options, name: str, *, development: bool) -> None:
        self.options, self.name, self.development = options, name, development
        self.trial = TRIALS[name](options, development=development).sampled(options.scale)
        self.past, self.dated = Past(self.trial.past), "time" in self.trial.past.columns
        self.peers = baselines.DATED_PEERS if self.dated else baselines.UNDATED_PEERS
        self._fitted = lru_cache(1)(lambda peer, **choice: self.peers[peer].fit(self.past, **choice))

    def card(self, lists: Lists, goal: Goal, trial: Trial | None = None) -> Card:
        """A customer with no list scores 0. An item's popularity is the share of customers who had it."""
        truths = (trial or self.trial).truths(repeats=goal.repeats)
        listed = [lists.get(user, [])[: goal.k] for user in truths]
        number = {item: at for at, item in enumerate(self.past.items)}
        numbered = [[number[item] for item in items if item in number] for items in listed]
        shares = np.bincount(self.past.latest(1).indices) / len(self.past.users)
        figures = list_metrics(listed, list(truths.values()), goal.k)
        return Card(figures, coverage(numbered, len(number)), mean_popularity(numbered, shares))

    def peer_card(self, peer: str, goal: Goal, trial: Trial | None = None) -> Card:
        """With a later `trial`, the peer is told its histories but is not fitted again."""
        grid, trial = self.peers[peer].grid, trial or self.trial
        choice = (
            baselines.search(grid, lambda tried: self._rehearsal.quality(peer, tried, goal)) if grid else {}
        )
        lists = self._kept(
            (peer, choice, goal.repeats, len(trial.past)), lambda: self._lists(peer, choice, goal, trial)
        )
        return self.card(lists, goal, trial)

    def quality(self, peer: str, choice: Choice, goal: Goal) -> float:
        def measure() -> list[float]:
            return [self.card(self._lists(peer, choice, each, self.trial), each).ndcg for each in goals]

        goals = GOALS[self.name]
        return self._kept((peer, choice), measure)[goals.index(goal)]

    @cached_property
    def _rehearsal(self) -> Contest:
        return self if self.development else Contest(self.options, self.name, development=True)

    def _lists(self, peer: str, choice: Choice, goal: Goal, trial: Trial) -> Lists:
        users = list(trial.truths(repeats=goal.repeats))
        return self.past.lists(self._fitted(peer, **choice), trial.past, users, goal.k, repeats=goal.repeats)

    def _kept(self, key: object, work: Callable[[], Any]) -> Any:
        described = repr((self.name, self.development, self.options.scale, key))
        path = self.options.work / "peers" / f"{xxh64_hexdigest(described.encode())}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(work()))
        return json.loads(path.read_text())


def run(options: Options, *, development: bool = False) -> Iterator[Row]:
    if options.wants("ranx"):
        yield _evaluator_row(Contest(options, "Online Retail", development=True))
    for name in filter(options.wants, GOALS):
        contest = Contest(options, name, development=development)
        trial, goals = contest.trial, GOALS[name]
        with _trained_shop(options, trial.past, None if contest.dated else trial.catalogue) as settings:
            yield from (_row(contest, goal, _served(settings, goal)) for goal in goals)
            if contest.dated:
                served = [_served(settings, goal, None if goal.repeats else STALE_LENGTH) for goal in goals]
                posted, later = trial.halfway()
                _post(settings, posted)
                for goal, stale in zip(goals, served, strict=True):
                    yield _freshness_row(contest, goal, later, stale, _served(settings, goal))
        if trial.everything is not None:
            with _trained_shop(options, trial.everything, trial.catalogue) as settings:
                for goal in goals:
                    row = _row(contest, goal, _served(settings, goal), ", with text, guests and returns")
                    yield row._replace(target="", met=None)


@contextmanager
def _trained_shop(options: Options, events: pl.DataFrame, items: pl.DataFrame | None) -> Iterator[Settings]:
    if "time" in events.columns:
        events = events.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")))
    with scratch_shop(options, auto_train=False) as settings:
        for kind, frame in (("events", events), ("items", items)):
            if frame is not None:
                frame.write_parquet(path := settings.data_dir.with_name(f"{kind}.parquet"))
                command(settings, "import", kind, path)
        command(settings, "train")
        yield settings


def _served(settings: Settings, goal: Goal, length: int | None = None) -> Lists:
    path, repeats = settings.data_dir.with_name("lists.parquet"), ["--repeats"] * goal.repeats
    command(settings, "export", "recommendations", path, "-n", length or goal.k, *repeats)
    rows = pl.read_parquet(path).select("rank", user="user_id", item="item_id")
    return dict(rows.sort("rank").group_by("user").agg("item").iter_rows())


def _post(settings: Settings, events: pl.DataFrame) -> None:
    events = events.select(
        user_id="user", item_id="item", timestamp=pl.col("time") // 1_000_000, type=pl.lit("purchase")
    )
    with Process(settings, "--no-jobs") as server:
        for batch in events.iter_slices(EVENTS_PER_POST):
            server.client.write("events", batch.to_dicts())


def _row(contest: Contest, goal: Goal, lists: Lists, variant: str = "") -> Row:
    ours = contest.card(lists, goal)
    peers = [peer for peer in contest.peers if goal.repeats or peer != OWN_MOST_BOUGHT]
    cards = {peer: contest.peer_card(peer, goal) for peer in peers}
    best = max(cards, key=lambda peer: cards[peer].ndcg)
    told = [f"{peer} {card.told(goal)}" for peer, card in cards.items()]
    reached = all(ours.figures[metric].mean() >= target for metric, target in goal.targets.items())
    return Row(
        _title(contest, goal, variant),
        ours.told(goal),
        "; ".join(told + [f"best published {goal.published}"] * bool(goal.published)),
        _gain(ours, cards[best], best),
        " / ".join(f"{target:.3f}" for target in goal.targets.values()) * (not contest.development),
        None if contest.development else reached and ours.ndcg > cards[best].ndcg,
    )


def _freshness_row(contest: Contest, goal: Goal, later: Trial, stale_lists: Lists, lists: Lists) -> Row:
    """The stale list is the one from before the post, less what it may no longer hold."""
    if not goal.repeats:
        had = set(later.past.select("user", "item").iter_rows())
        stale_lists = {
            user: [item for item in items if (user, item) not in had] for user, items in stale_lists.items()
        }
    ours, stale = (contest.card(each, goal, later) for each in (lists, stale_lists))
    peer = contest.peer_card(TUNED_ALS, goal, later)
    return Row(
        _title(contest, goal, ", freshness"),
        ours.told(goal),
        f"its stale list {stale.told(goal)}; {TUNED_ALS}, recalculated {peer.told(goal)}",
        f"{_gain(ours, stale, 'the stale list')}; {_gain(ours, peer, TUNED_ALS)}",
        "above both",
        ours.ndcg > max(stale.ndcg, peer.ndcg),
    )


def _evaluator_row(contest: Contest) -> Row:
    import ranx

    goal, truths = Goal({}), contest.trial.truths(repeats=False)
    scorer = baselines.bestsellers(contest.past, 7)
    lists = contest.past.lists(scorer, contest.trial.past, list(truths), goal.k, repeats=False)
    ours = contest.card(lists, goal).figures
    qrels = ranx.Qrels({user: dict.fromkeys(items, 1) for user, items in truths.items()})
    ranks = {user: {item: goal.k - at for at, item in enumerate(items)} for user, items in lists.items()}
    theirs = ranx.evaluate(qrels, ranx.Run(ranks), [f"{metric}@{goal.k}" for metric in ours])
    gap = max(abs(figures.mean() - theirs[f"{metric}@{goal.k}"]) for metric, figures in ours.items())
    return Row(
        f"The evaluator: {', '.join(ours)}",
        f"NDCG {ours['ndcg'].mean():.6f}",
        f"`ranx` {theirs[f'ndcg@{goal.k}']:.6f}",
        f"differ by at most {gap:.0e}",
        "equal",
        bool(gap < 1e-9),
    )


def _title(contest: Contest, goal: Goal, variant: str) -> str:
    question = (", repeats" if goal.repeats else ", new items") * (len(GOALS[contest.name]) > 1)
    metrics = " / ".join(f"{LABELS[metric]}@{goal.k}" for metric in goal.targets)
    return f"{contest.name}{question}{variant}; {metrics}"


def _gain(ours: Card, theirs: Card, name: str) -> str:
    gain = paired_bootstrap(ours.figures["ndcg"], theirs.figures["ndcg"])
    return f"NDCG {gain.value:+.4f} ({gain.low:+.4f} to {gain.high:+.4f}) over {name}"
