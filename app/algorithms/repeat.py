"""What a customer is due to buy again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Doubles, Floats, kernel
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.selection import NO_SCORE
from app.records import DAY, UNKNOWN_TIME

# The columns of a tally.
BASKETS, REPEATS, TIMED_REPEATS, GAP_SUM = range(4)
# Right after a purchase, an item keeps this share of the score that it has once it is due.
EARLY_SHARE = 0.5


class RepeatParams(Params):
    decay: float = Field(0.9, ge=0.01, le=1, description="What each later basket multiplies a purchase by.")
    shrinkage: float = Field(
        10, gt=0, le=1e6, description="How many average baskets are added to each item's own."
    )


@dataclass(eq=False, kw_only=True)
class Repeat(Model):
    """What this customer is due to buy again. Ask with `repeats=true`, or bought items are left out.

    score = Σ decay^(baskets since) · √(the item's repurchase rate) · due, where due rises from a half to 1
    over the item's usual time between purchases.
    """

    name = "repeat"
    params_type = RepeatParams

    params: RepeatParams
    # For each item and lastly for any newer one: the share of its baskets that repeat an earlier one.
    rates: Floats
    # Likewise the mean days between two of them, or 0 if that is unknown.
    gaps: Floats

    @classmethod
    def fit(cls, data: Dataset, params: RepeatParams, context: Context) -> Self:
        context.progress(0)
        tallies = _tally(data.actions, data.item_count + 1)
        totals, prior = tallies.sum(axis=0), params.shrinkage
        rate = (totals[REPEATS] + 1) / (totals[BASKETS] + 2)
        gap = totals[GAP_SUM] / max(totals[TIMED_REPEATS], 1)
        rates = (tallies[:, REPEATS] + prior * rate) / (tallies[:, BASKETS] + prior)
        gaps = (tallies[:, GAP_SUM] + prior * gap) / (tallies[:, TIMED_REPEATS] + prior)
        report = {"repeat_share": float(totals[REPEATS] / max(totals[BASKETS], 1)), "gap_days": float(gap)}
        return cls(params=params, rates=rates.astype(np.float32), gaps=gaps.astype(np.float32), report=report)

    def scores(self, query: Query, live: Live) -> Floats:
        return _due(query.history, query.now, self.params.decay, self.rates, self.gaps)

    def explainer(self, query: Query, live: Live) -> Explainer:
        scores = self.scores(query, live)

        def explain(item: int) -> list[Reason]:
            if item >= len(scores) or scores[item] == NO_SCORE:
                return []
            known = min(item, len(self.rates) - 1)
            figures = {"repurchase_rate": float(self.rates[known]), "usual_days": float(self.gaps[known])}
            return [Reason("item", float(scores[item]), (item,), figures=figures)]

        return explain

    def effort(self, query: Query, live: Live) -> float:
        return len(self.rates) / 500 + len(query.history) / 20


@kernel
def _tally(actions: Actions, item_count: int) -> Doubles:
    tallies, latest = np.zeros((item_count, 4)), np.full(item_count, -1, np.int64)
    for row in range(len(actions)):
        action = actions[row]
        if action["weight"] <= 0 or action["kind"] == RATING:
            continue
        item, earlier = action["item"], actions[latest[action["item"]]]
        again = latest[item] >= 0 and earlier["user"] == action["user"]
        if not again or earlier["basket"] != action["basket"]:
            tallies[item, BASKETS] += 1
            tallies[item, REPEATS] += again
            if again and earlier["time"] != UNKNOWN_TIME:
                tallies[item, TIMED_REPEATS] += 1
                tallies[item, GAP_SUM] += (action["time"] - earlier["time"]) / DAY
        latest[item] = row
    return tallies


@kernel
def _due(history: Actions, now: int, decay: float, rates: Floats, gaps: Floats) -> Floats:
    size = 0
    for row in range(len(history)):
        size = max(size, history[row]["item"] + 1)
    scores, dues = np.full(size, NO_SCORE, np.float32), np.zeros(size, np.float32)
    counted = np.full(size, -1, np.int32)
    for row in range(len(history) - 1, -1, -1):
        action = history[row]
        item, known = action["item"], min(action["item"], len(rates) - 1)
        if action["weight"] <= 0 or action["kind"] == RATING or counted[item] == action["basket"]:
            continue
        if counted[item] < 0:
            waited = max(now - action["time"], 0) / DAY / gaps[known] if gaps[known] > 0 else 1.0
            scores[item], dues[item] = 0, EARLY_SHARE + (1 - EARLY_SHARE) * min(waited, 1.0)
        counted[item] = action["basket"]
        since = float(max(history[-1]["basket"] - action["basket"], 0))
        scores[item] += action["weight"] * decay**since * rates[known] ** 0.5 * dues[item]
    return scores
