"""Auto as the service sees it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.auto.cases import excluded, question_of
from app.algorithms.auto.explanation import reasons_for
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.signals import FIRST_TEXT, SIGNALS
from app.algorithms.auto.sources import Sources
from app.algorithms.auto.training import Trained, train, within_memory, without_crawlers
from app.algorithms.content import Content, ContentParams
from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import ACTION, RATING
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.predictor import fit_best_predictor
from app.algorithms.reasons import Explainer, Reason, no_reasons
from app.algorithms.rules import Companions, Rules, RulesParams
from app.algorithms.selection import NO_SCORE, Ranking, best, empty_ranking

# An item with none of these has no score.
EVIDENCE = [*range(FIRST_TEXT), SIGNALS.index("popular_ever"), SIGNALS.index("own_baskets")]
# What ease, rp3beta, sequence and content count for in an item's neighbours.
NEIGHBOUR_WEIGHTS = (0.45, 0.25, 0.15, 0.15)
MOST_NEWCOMERS = 1000
# Newcomers are placed among this many ranked items. Past them, scores fall by this much per log of the place.
COMPARED, STEEPNESS = 20, 2
SCORED_AT_ONCE = 50_000


class AutoParams(Params):
    effort: float = Field(
        1, ge=0.1, le=10, description="Scales the work spent on replaying the past and searching settings."
    )


@dataclass(eq=False, kw_only=True)
class Auto(Model):
    """Tunes itself: it ranks candidates from several sources as this shop's latest orders suggest."""

    name = "auto"
    params_type = AutoParams
    abilities = frozenset({"recommend", "predict", "similar_items", "bought_together", "map"})

    sources: Sources
    rankers: dict[str, Ranker]
    content: Content
    rules: Rules
    predictor: Model | None

    @classmethod
    def fit(cls, data: Dataset, params: AutoParams, context: Context, incumbent: Auto | None = None) -> Self:
        """`report["clearly_worse"]` says whether the incumbent did clearly better on the same split."""
        has_ratings = bool((data.actions["kind"] == RATING).any())
        end = 0.7 if has_ratings else 0.95
        content = Content.fit(data, ContentParams(), context.stage(0, 0.05))
        serving = Trained(incumbent.sources, incumbent.rankers, incumbent.report) if incumbent else None
        learned, crawlers = without_crawlers(within_memory(data, context))
        sources, rankers, report = train(
            learned, content.profiles.by_item, params.effort, context.stage(0.05, end), serving
        )
        report |= {"crawlers": crawlers, "actions": len(learned.actions)}
        rules = Rules.fit(learned, RulesParams(), context.stage(end, end + 0.05))
        predictor = fit_best_predictor(data, context.stage(end + 0.05, 1)) if has_ratings else None
        if predictor:
            report["predictor"] = {"algorithm": predictor.name, **predictor.report}
        return cls(
            sources=sources, rankers=rankers, content=content, rules=rules, predictor=predictor, report=report
        )

    def top(self, query: Query, live: Live, allowed: Mask, k: int) -> Ranking:
        ranking = self._ranked(query, allowed, k)
        newcomers = self._newcomers(query, live)
        return ranking if newcomers is None else _merged(ranking, newcomers, allowed, k)

    def score(self, query: Query, live: Live, items: Ints) -> Floats:
        scores = self._ranker_scores(query, items)
        if newcomers := self._newcomers(query, live):
            floors = np.full(max(items.max(initial=0), newcomers.items.max()) + 1, NO_SCORE)
            floors[newcomers.items] = newcomers.scores
            np.maximum(scores, floors[items], out=scores)
        return scores

    def scores(self, query: Query, live: Live) -> Floats:
        return self.score(query, live, np.arange(live.item_count, dtype=np.int32))

    def explainer(self, query: Query, live: Live) -> Explainer:
        newcomers = self._newcomers(query, live) or empty_ranking()

        def explain(item: int) -> list[Reason]:
            (ranked,) = self._ranker_scores(query, np.array([item], np.int32))
            score = float(newcomers.scores[newcomers.items == item].max(initial=ranked))
            if score == NO_SCORE:
                return []
            if score == ranked:
                return reasons_for(self.sources, self.rankers[question_of(query)], query, item)
            terms = self.content.explainer(query, live)(item)
            return [*terms, Reason("baseline", score - sum(term.share for term in terms))]

        return explain

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        if self.predictor is None:
            return super().predict(query, live, items)
        return self.predictor.predict(query, live, items)

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        return self.predictor.rating_explainer(query, live) if self.predictor else no_reasons

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        if not self._has_history(item):
            return self.content.similar(item, live, allowed, k)
        rows = [links.row(item) for links in self.sources.links]
        items, places = np.unique(np.concatenate([row.items for row in rows]), return_inverse=True)
        parts = [
            weight * row.scores / np.abs(row.scores).max(initial=1e-20)
            for row, weight in zip(rows, NEIGHBOUR_WEIGHTS, strict=True)
        ]
        scores = np.bincount(places, np.concatenate(parts)).astype(np.float32)
        newcomers = empty_ranking()
        if self._has_newcomers(live):
            viewed = np.zeros(1, ACTION)
            viewed["item"], viewed["weight"] = item, 1
            newer, closeness = self._closest_newcomers(Query(viewed, 0, focus=1), live)
            # One as close as the closest text of all gets half of the best neighbour's score.
            closest = max(rows[-1].scores.max(initial=1e-20), closeness.max(initial=0))
            newcomers = Ranking(newer, closeness * np.float32(scores.max(initial=0) / closest / 2))
        return _merged(Ranking(items[scores > 0], scores[scores > 0]), newcomers, allowed, k)

    def bought_together(self, items: Ints, allowed: Mask, k: int) -> Companions:
        return self.rules.bought_together(items, allowed, k)

    def item_vectors(self) -> Floats:
        return self.sources.factors.item_vectors()

    def effort(self, query: Query, live: Live) -> float:
        effort = 80 + len(self.sources.traits) / 10_000
        if live.text_revision <= self.content.profiles.revision:
            return effort
        by_content = (
            self.content.profiles.effort if self._ends_unknown(query) else self.content.profiles.edit_effort
        )
        return 3 * effort + by_content(live)

    def _ranked(self, query: Query, allowed: Mask, k: int) -> Ranking:
        return self.rankers[question_of(query)].best(*self.sources.candidates(query, allowed, k), k)

    def _ranker_scores(self, query: Query, items: Ints) -> Floats:
        scores = np.full(len(items), NO_SCORE)
        known = np.flatnonzero(items < len(self.sources.traits))
        for first in range(0, len(known), SCORED_AT_ONCE):
            places = known[first : first + SCORED_AT_ONCE]
            signals = self.sources.signals(query, items[places].astype(np.int32))
            ranked = self.rankers[question_of(query)].scores(signals)
            scores[places] = np.where((signals[:, EVIDENCE] > 0).any(axis=1), ranked, NO_SCORE)
        return scores

    def _newcomers(self, query: Query, live: Live) -> Ranking | None:
        """What only text newer than the model can offer: new items, and the like of a history's new items.

        The n-th closest, at a cosine of c, gets the score that the ranker gives to place n + n / c.
        """
        if live.text_revision <= self.content.profiles.revision or not self._has_newcomers(live):
            return None
        unseen = np.ones(max(live.item_count, len(self.sources.traits)), np.bool_)
        seen = excluded(query)
        unseen[seen[seen < len(unseen)]] = False
        if self._ends_unknown(query):
            items, closeness = self.content.top(query, live, unseen, MOST_NEWCOMERS)
        else:
            items, closeness = self._closest_newcomers(query, live)
        if not len(items):
            return None
        lead = self._ranked(query, unseen, COMPARED).scores
        if not len(lead) or not self._has_history(query.history["item"][-100:]).any():
            # With nothing else known of the customer, the best item is a mere bestseller, and text comes first.
            return Ranking(items, closeness + np.float32(lead[:1].sum()))
        places = np.arange(1, len(items) + 1) * (1 + 1 / closeness)
        beyond = np.log(np.maximum(places / len(lead), 1))
        scores = np.interp(places, np.arange(1, len(lead) + 1), lead) - STEEPNESS * beyond
        return Ranking(items, scores.astype(np.float32))

    def _has_newcomers(self, live: Live) -> bool:
        """Whether an item that nobody had wanted by the fit has been given text since."""
        return not self._has_history(self.content.profiles.edits(live).items).all()

    def _closest_newcomers(self, query: Query, live: Live) -> Ranking:
        edited, closeness = self.content.edited_scores(query, live)
        wanted = (closeness > 0) & ~self._has_history(edited) & np.isin(edited, excluded(query), invert=True)
        places, closeness = best(closeness, wanted, MOST_NEWCOMERS)
        return Ranking(edited[places], closeness)

    def _ends_unknown(self, query: Query) -> bool:
        return len(query.history) > 0 and not self._has_history(query.history["item"][-1])

    def _has_history(self, items: Ints | int) -> Mask:
        known = self.sources.factors.known
        if not len(known):
            return np.zeros_like(items, np.bool_)
        found: Mask = known.take(items, mode="clip") & (items < len(known))
        return found


def _merged(first: Ranking, second: Ranking, allowed: Mask, k: int) -> Ranking:
    """The best k allowed items of both, each with its higher score."""
    items, scores = (np.concatenate(pair) for pair in zip(first, second, strict=True))
    order = np.lexsort((items, -scores))
    order = order[np.sort(np.unique(items[order], return_index=True)[1])]
    order = order[items[order] < len(allowed)]
    order = order[allowed[items[order]]][:k]
    return Ranking(items[order], scores[order])
