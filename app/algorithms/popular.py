"""What everyone buys: time-decayed basket counts, their trend, and the best rated."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Doubles, Floats, Ints, Mask, kernel
from app.algorithms.pauses import without_pause
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.selection import NO_SCORE, Ranking, best
from app.records import DAY, UNKNOWN_TIME

Measure = Literal["bestselling", "trending", "rating"]

# The columns of a tally.
USUAL, LATELY, RATING_SUM, RATING_COUNT = range(4)
HALF_LIVES_PER_SPAN = 24
# A trend compares the usual half-life with one this many times shorter.
TREND_RATIO = 4
# Very old events still order the items that have nothing newer.
FAINTEST = 1e-6
# One customer's repeats of an item fade: the n-th basket counts for 1 / n^this.
REPEAT_DAMPING = 0.5


class PopularParams(Params):
    by: Measure = Field("bestselling", description="What to rank by.")
    half_life_days: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description="Days until a basket counts half. By default a 24th of the data's span, from 1 to 30, "
        "and a long silence late in the data does not count.",
    )
    shrinkage: float = Field(
        10, ge=0, le=1e6, description="How many average ratings are added to each item's own, for `rating`."
    )


@dataclass(eq=False, kw_only=True)
class Popular(Model):
    """Bestsellers by recent baskets, risers against their usual share, or the best shrunk mean rating."""

    name = "popular"
    params_type = PopularParams
    abilities = frozenset({"recommend", "predict"})

    params: PopularParams
    tallies: Doubles
    clock: int
    half_life: float

    @classmethod
    def fit(cls, data: Dataset, params: PopularParams, context: Context | None = None) -> Self:
        if params.half_life_days is None:
            data, _ = without_pause(data)
            half_life = min(max(data.clock.span / HALF_LIVES_PER_SPAN, DAY), 30 * DAY)
        else:
            half_life = params.half_life_days * DAY
        empty = cls(params=params, tallies=np.zeros((0, 4)), clock=data.clock.end, half_life=float(half_life))
        return replace(
            empty.extended(data.actions, data.item_count), report={"half_life_days": half_life / DAY}
        )

    def extended(self, actions: Actions, item_count: int) -> Self:
        """This model with more actions counted. Those after its clock count as happening at it."""
        tallies = np.zeros((item_count, 4))
        tallies[: len(self.tallies)] = self.tallies
        _tally(actions, self.clock, self.half_life, tallies)
        return replace(self, tallies=tallies)

    def scores(self, query: Query, live: Live) -> Floats:
        return self.measure(self.params.by)

    def top(self, query: Query, live: Live, allowed: Mask, k: int) -> Ranking:
        return self.leaders(self.params.by, allowed, k)

    def leaders(self, by: Measure, allowed: Mask, k: int) -> Ranking:
        return best(self.measure(by), allowed, k)

    def measure(self, by: Measure) -> Floats:
        return (
            self._bestselling if by == "bestselling" else self._trending if by == "trending" else self._rating
        )

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        means = np.append(self._rating, NO_SCORE)[np.minimum(items, len(self._rating))]
        return np.where(means > NO_SCORE, means, np.float32("nan"))

    def explainer(self, query: Query, live: Live) -> Explainer:
        return partial(self.reasons, self.params.by)

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        return partial(self.reasons, "rating")

    def reasons(self, by: Measure, item: int) -> list[Reason]:
        scores = self.measure(by)
        known = item < len(scores) and scores[item] > NO_SCORE
        return [Reason("signal", float(scores[item]), label=by)] if known else []

    def effort(self, query: Query, live: Live) -> float:
        return len(self.tallies) / 1000

    @cached_property
    def _bestselling(self) -> Floats:
        return _where_counted(self.tallies[:, USUAL], self.tallies[:, USUAL])

    @cached_property
    def _trending(self) -> Floats:
        """(lately − expected) / √(expected + 1), expecting the item's usual share of sales."""
        usual, lately = self.tallies[:, USUAL], self.tallies[:, LATELY]
        expected = usual * (lately.sum() / max(usual.sum(), FAINTEST))
        # With one moment of data nothing rises or falls, and the last term puts the larger seller first.
        return _where_counted((lately - expected) / np.sqrt(expected + 1) + 1e-6 * usual, usual)

    @cached_property
    def _rating(self) -> Floats:
        """(sum + shrinkage · overall mean) / (count + shrinkage)"""
        sums, counts = self.tallies[:, RATING_SUM], self.tallies[:, RATING_COUNT]
        prior = self.params.shrinkage * sums.sum() / max(counts.sum(), 1)
        return _where_counted((sums + prior) / np.maximum(counts + self.params.shrinkage, 1), counts)


def _where_counted(scores: Doubles, counts: Doubles) -> Floats:
    return np.where(counts > 0, scores, NO_SCORE).astype(np.float32)


@kernel
def _tally(actions: Actions, clock: int, half_life: float, tallies: Doubles) -> None:
    last_user, last_basket = np.full(len(tallies), -1, np.int32), np.zeros(len(tallies), np.int32)
    counted, baskets = np.zeros(len(tallies), np.float32), np.zeros(len(tallies), np.float32)
    for row in range(len(actions)):
        action = actions[row]
        item = action["item"]
        if action["kind"] == RATING:
            tallies[item, RATING_SUM] += action["rating"]
            tallies[item, RATING_COUNT] += 1
        if action["weight"] <= 0:
            continue
        if last_user[item] != action["user"]:
            counted[item], baskets[item] = 0, 1
        elif last_basket[item] != action["basket"]:
            counted[item], baskets[item] = 0, baskets[item] + 1
        last_user[item], last_basket[item] = action["user"], action["basket"]
        # A basket counts once for an item, by its strongest action.
        gain = max(action["weight"] - counted[item], 0)
        counted[item] += gain
        gain /= baskets[item] ** REPEAT_DAMPING
        # An undated event is as good as one a half-life old.
        age = 1.0 if action["time"] == UNKNOWN_TIME else max(clock - action["time"], 0) / half_life
        decay = 0.5**age if clock != UNKNOWN_TIME else 1.0
        tallies[item, USUAL] += gain * (decay + FAINTEST)
        tallies[item, LATELY] += gain * decay**TREND_RATIO
