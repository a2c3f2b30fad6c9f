"""Association rules: those who have these items also have that one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from app.algorithms.baskets import Baskets, Source, baskets_of, verdicts
from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import RATING
from app.algorithms.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.rule_mining import Search, mine
from app.algorithms.selection import NO_SCORE, Ranking, best_positive

# The limits below apply when min_support is left out.
# A basket this many times the median, within these sizes, is a wholesaler's or a bot's.
OUTSIZED, OUTSIZED_FROM, OUTSIZED_ALWAYS = 20, 100, 2000
# Past this many pairs of lines, an even sample of the baskets is used.
MOST_PAIRS = 1_000_000_000
RULE_BUDGET, RULES_PER_LEFT = 3_000_000, (5, 50)
BASKETS_PER_SHRINKAGE, MOST_SHRINKAGE = 200, 20


class RulesParams(Params):
    source: Literal["auto", "baskets", "histories", "ratings"] = Field(
        "auto",
        description="What counts as a basket: an order, all that a customer bought, or what a customer rated "
        "above their mean. By default the first of these that the data has.",
    )
    min_support: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Find every rule that holds in this share of baskets. By default each item keeps its "
        "strongest rules among those that hold at least twice and more often than chance.",
    )
    min_confidence: float = Field(0, ge=0, le=1, description="The lowest confidence of a rule.")
    min_lift: float = Field(0, ge=0, le=1e9, description="The lowest lift of a rule.")
    max_left: int = Field(2, ge=1, le=10, description="The most items on a rule's left side.")
    max_basket: int | None = Field(
        None,
        ge=2,
        le=1_000_000,
        description="Larger baskets are left out. By default none with min_support, else the outsized ones.",
    )
    shrinkage: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="Added to the left side's count when ranking, so that 2 of 2 does not beat 90 of 100. "
        "By default 0 with min_support, else up to 20 as the data grows.",
    )
    dislikes: bool = Field(False, description="Also learn rules from and about dislikes.")
    use_scale: bool = Field(
        True,
        description="Whether a high rating is a like, and a low one a dislike, whatever the user's mean.",
    )
    history_items: int = Field(
        100, ge=1, le=10_000, description="How many of a customer's latest items rules are matched against."
    )


class Rule(NamedTuple):
    left: tuple[int, ...]
    right: int
    support: float
    confidence: float
    lift: float


class Companions(NamedTuple):
    """Items, best first, with the figures of the most confident rule that leads to each."""

    items: Ints
    scores: Floats
    support: Doubles
    confidence: Doubles
    lift: Doubles


class RuleTable(NamedTuple):
    """Left side i has the rules from offsets[i] to offsets[i + 1]. Tokens are as in `baskets`."""

    lefts: Ints
    left_counts: Ints
    offsets: Ints
    # The left sides in order of their first token, and where each token's begin.
    by_first: Ints
    first_offsets: Ints
    rights: Ints
    counts: Ints
    strengths: Floats


@dataclass(eq=False, kw_only=True)
class Rules(Model):
    """Association rules over baskets or likes, with support, confidence and lift, ranked by confidence.

    An item's score is count / (left count + shrinkage) of its best rule, less that of its best dislike rule.
    """

    name = "rules"
    params_type = RulesParams
    abilities = frozenset({"recommend", "similar_items", "bought_together"})

    params: RulesParams
    source: Source
    item_count: int
    basket_count: int
    token_counts: Ints
    shrinkage: float
    table: RuleTable

    @classmethod
    def fit(cls, data: Dataset, params: RulesParams, context: Context) -> Self:
        wanted = None if params.source == "auto" else params.source
        every_basket, source = baskets_of(data, wanted, dislikes=params.dislikes, use_scale=params.use_scale)
        context.progress(0.1)
        baskets = _usable(every_basket, params)
        total, width = baskets.lines.shape
        token_counts = np.bincount(baskets.lines.indices, minlength=width).astype(np.int32)
        search = _search(params, total, token_counts)
        found = mine(baskets, token_counts, search, context.stage(0.1, 1))

        confidence = found.counts / found.left_counts[found.parents]
        lift = confidence * total / token_counts[found.rights]
        kept = (confidence >= params.min_confidence) & (lift >= params.min_lift - 1e-12)
        sizes = np.bincount(found.parents[kept], minlength=len(found.lefts))
        lefts = found.lefts[sizes > 0]
        table = RuleTable(
            lefts=lefts,
            left_counts=found.left_counts[sizes > 0],
            offsets=np.append(0, sizes[sizes > 0]).cumsum(dtype=np.int32),
            by_first=np.argsort(lefts[:, 0], kind="stable").astype(np.int32),
            first_offsets=np.bincount(lefts[:, 0] + 1, minlength=width + 1).cumsum(dtype=np.int32),
            rights=found.rights[kept],
            counts=found.counts[kept],
            strengths=found.strengths[kept],
        )
        shrinkage = params.shrinkage
        if shrinkage is None:
            usual = min(total // BASKETS_PER_SHRINKAGE, MOST_SHRINKAGE)
            shrinkage = usual if params.min_support is None else 0
        return cls(
            params=params,
            source=source,
            item_count=data.item_count,
            basket_count=total,
            token_counts=token_counts,
            shrinkage=float(shrinkage),
            table=table,
            report={
                "source": source,
                "baskets": total,
                "baskets_left_out": len(every_basket.owners) - total,
                "min_baskets": search.min_count,
                "shrinkage": shrinkage,
                "rules": len(table.rights),
            },
        )

    def scores(self, query: Query, live: Live) -> Floats:
        _, confidence, _ = self._fire(self._tokens(query, live))
        scores = confidence[: self.item_count]
        if self.params.dislikes:
            scores = scores - confidence[self.item_count :]
        return np.where(scores > 0, scores, NO_SCORE)

    def explainer(self, query: Query, live: Live) -> Explainer:
        numbers, confidence, _ = self._fire(self._tokens(query, live))

        def explain(item: int) -> list[Reason]:
            tokens = range(item, len(numbers), self.item_count) if item < self.item_count else ()
            return [self._reason(numbers[each], confidence[each]) for each in tokens if confidence[each] > 0]

        return explain

    def bought_together(self, items: Ints, allowed: Mask, k: int) -> Companions:
        """What goes with one item or a cart, by how far its rules hold beyond chance (see `rule_mining`)."""
        numbers, _, strengths = self._fire(items[items < self.item_count])
        scores = strengths[: self.item_count]
        scores[items[items < self.item_count]] = 0
        ranking = best_positive(scores, k, allowed)
        return Companions(*ranking, *self._figures(numbers[ranking.items]))

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        companions = self.bought_together(np.array([item], np.int32), allowed, k)
        return Ranking(companions.items, companions.scores)

    def rules(self, numbers: Ints | None = None) -> Iterator[Rule]:
        """These rules, or all, in tokens."""
        numbers = np.arange(len(self.table.rights), dtype=np.int32) if numbers is None else numbers
        columns = (
            self.table.lefts[self._parents(numbers)],
            self.table.rights[numbers],
            *self._figures(numbers),
        )
        for left, *rest in zip(*(column.tolist() for column in columns), strict=True):
            yield Rule(tuple(token for token in left if token >= 0), *rest)

    def effort(self, query: Query, live: Live) -> float:
        # Popular items, which histories are full of, begin many more rules than the average item.
        share = min(10 * min(len(query.history), self.params.history_items) / max(self.item_count, 1), 1)
        return (
            60 + len(query.history) / 10 + len(self.token_counts) / 250 + share * len(self.table.rights) / 300
        )

    def _fire(self, tokens: Ints) -> tuple[Ints, Floats, Floats]:
        return _fire(np.unique(tokens).astype(np.int32), self.table, self.shrinkage)

    def _tokens(self, query: Query, live: Live) -> Ints:
        history = query.history
        signs = np.sign(history["weight"]).astype(np.float64)
        rated = history["kind"] == RATING
        if self.source == "ratings" and rated.any():
            ratings = history["rating"][rated]
            mean = ratings.mean(dtype=np.float64, keepdims=True)
            signs[rated] = verdicts(ratings, mean, live.feedback, self.params.use_scale)
        usable = (signs != 0 if self.params.dislikes else signs > 0) & (history["item"] < self.item_count)
        items, signs = history["item"][usable][::-1], signs[usable][::-1]
        latest = np.sort(np.unique(items, return_index=True)[1])[: self.params.history_items]
        tokens: Ints = np.where(signs[latest] < 0, items[latest] + self.item_count, items[latest])
        return tokens

    def _parents(self, numbers: Ints) -> Longs:
        return np.subtract(self.table.offsets.searchsorted(numbers, "right"), 1)

    def _figures(self, numbers: Ints) -> tuple[Doubles, Doubles, Doubles]:
        counts = self.table.counts[numbers].astype(np.float64)
        confidence = counts / self.table.left_counts[self._parents(numbers)]
        lift = confidence * self.basket_count / self.token_counts[self.table.rights[numbers]]
        return counts / max(self.basket_count, 1), confidence, lift

    def _reason(self, number: int, confidence: float) -> Reason:
        (rule,) = self.rules(np.array([number], np.int32))
        *left, right = (
            "likes" if token < self.item_count else "dislikes" for token in (*rule.left, rule.right)
        )
        return Reason(
            "rule",
            float(confidence if rule.right < self.item_count else -confidence),
            items=tuple(token % self.item_count for token in rule.left),
            label=f"{', '.join(left)} → {right}" if self.params.dislikes else None,
            figures={"support": rule.support, "confidence": rule.confidence, "lift": rule.lift},
        )


def _usable(baskets: Baskets, params: RulesParams) -> Baskets:
    sizes = np.diff(baskets.lines.indptr)
    if not len(sizes) or (params.min_support is not None and not params.max_basket):
        return baskets
    largest = params.max_basket or np.clip(OUTSIZED * np.median(sizes), OUTSIZED_FROM, OUTSIZED_ALWAYS)
    rows = np.flatnonzero(sizes <= largest)
    if params.min_support is None:
        rows = rows[:: 1 + int(np.square(sizes[rows], dtype=np.float64).sum() // MOST_PAIRS)]
    return baskets if len(rows) == len(sizes) else Baskets(baskets.lines[rows], baskets.owners[rows])


def _search(params: RulesParams, total: int, token_counts: Ints) -> Search:
    if params.min_support is not None:
        return Search(max(math.ceil(params.min_support * total - 1e-9), 1), params.max_left)
    per_left = np.clip(RULE_BUDGET // max(int((token_counts > 1).sum()), 1), *RULES_PER_LEFT)
    # Ten baskets can prove nothing, so they need only beat chance; ten thousand must by three deviations.
    deviations = min(math.log10(max(total, 10)) - 1, 3.0)
    return Search(2, params.max_left, int(per_left), deviations)


@kernel
def _fire(tokens: Ints, table: RuleTable, shrinkage: float) -> tuple[Ints, Floats, Floats]:
    """For each right side: its best rule that the tokens satisfy, its confidence, and all their strength."""
    width = len(table.first_offsets) - 1
    # The last entry answers for the −1 that pads a left side.
    held = np.zeros(width + 1, np.bool_)
    held[width] = True
    for token in tokens:
        held[token] = True
    numbers = np.zeros(width, np.int32)
    confidences, strengths = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for token in tokens:
        for left in table.by_first[table.first_offsets[token] : table.first_offsets[token + 1]]:
            satisfied = True
            for place in range(1, table.lefts.shape[1]):
                satisfied &= held[table.lefts[left, place]]
            if not satisfied:
                continue
            for rule in range(table.offsets[left], table.offsets[left + 1]):
                right, count = table.rights[rule], table.counts[rule]
                confidence = np.float32(count / (table.left_counts[left] + shrinkage))
                strengths[right] += max(table.strengths[rule], 0)
                if confidence > confidences[right] or (
                    confidence == confidences[right] and count > table.counts[numbers[right]]
                ):
                    numbers[right], confidences[right] = rule, confidence
    return numbers, confidences, strengths
