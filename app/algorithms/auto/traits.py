"""What is known of an item, whoever asks: how it sells, how old it is, and who buys it."""

import numpy as np

from app.algorithms.auto.calendar import ERAS, Calendar, age_of, era_of
from app.algorithms.auto.history import VISIT_GAP
from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.feedback import Actions
from app.algorithms.kernel import Doubles, Floats, Longs, kernel
from app.algorithms.popular import LATELY, USUAL, Popular, PopularParams
from app.algorithms.repeat import Repeat, RepeatParams
from app.records import DAY, UNKNOWN_TIME

# "popular" counts baskets, "adopted" each customer's first, and "browsed" the same with long visits damped.
# "returning" counts those firsts that came a day or more after the customer's own, among those who lacked the item.
# Each step from "long" to "moment" quarters the half-life, and no ending means one period.
POPULARITY_SIGNALS = (
    *("popular_ever", "popular_long", "popular", "popular_lately", "popular_now"),
    *("adopted", "adopted_lately", "adopted_now", "adopted_moment", "browsed_long", "browsed_lately"),
    *("returning_long", "returning", "returning_lately"),
)
ITEM_SIGNALS = (
    *POPULARITY_SIGNALS,
    *("item_age", "repurchase_rate", "approval", "audience_activity", "audience_progress", "saturation"),
    "spectrum_length",
)
# In periods.
OLDEST = 4.0
# How many actions the expectation counts for, beside an item's own.
SHRINKAGE = 3
SMOOTH = 0.5
LIKED, ADOPTED, BROWSED, RETURNING = 0, 1, 5, 7
HELD, ACTIVITY_SUM, PROGRESS_SUM, DOUBTED, AGE = range(10, 15)


def item_traits(
    data: Dataset, calendar: Calendar, spectrum_lengths: Floats, context: Context
) -> tuple[Floats, Floats]:
    """items × ITEM_SIGNALS, and items × ERAS of popularity.

    Popularity is relative to the mean item's, and keeps its meaning as a shop grows.
    """
    long, short = (
        Popular.fit(data, PopularParams(half_life_days=n * calendar.period / DAY)) for n in (4, 0.25)
    )
    tallies, eras = _tally(data.actions, data.offsets, calendar, data.item_count)
    liked, doubted = tallies[:, LIKED], tallies[:, DOUBTED]
    baskets = [model.tallies[:, column] for model in (long, short) for column in (USUAL, LATELY)]
    ever = liked / max(liked.sum(), 1e-9)
    families = (baskets, list(tallies[:, ADOPTED:BROWSED].T), list(tallies[:, BROWSED:RETURNING].T))
    shares = [ever, *(share for counts in families for share in _shares(counts, ever))]
    lacking = np.maximum(1 - tallies[:, HELD] / max(tallies[:, RETURNING + 1].sum(), 1e-9), 0.1)
    shares += [share / lacking for share in _shares(list(tallies[:, RETURNING:HELD].T), ever)]
    active = np.count_nonzero(liked)

    def mean(sums: Doubles, counts: Doubles) -> Doubles:
        means: Doubles = (sums + SHRINKAGE * sums.sum() / max(counts.sum(), 1e-9)) / (counts + SHRINKAGE)
        return means

    repeat = Repeat.fit(data, RepeatParams(), context)
    columns = [
        *(4 * active * share for share in shares),
        16 * tallies[:, AGE],
        10 * repeat.rates[:-1] * (repeat.report["repeat_share"] > 0),
        4 * (doubted.sum() / max((liked + doubted).sum(), 1e-9) - mean(doubted, liked + doubted)),
        np.exp(mean(tallies[:, ACTIVITY_SUM], liked)),
        16 * mean(tallies[:, PROGRESS_SUM], liked),
        lacking**-4 - 1,
        spectrum_lengths,
    ]
    eras *= 4 * active / np.maximum(eras.sum(axis=0), 1)
    return np.stack(columns, axis=1, dtype=np.float32), eras


def _shares(counts: list[Doubles], expected: Doubles) -> list[Doubles]:
    """Each item's share of ever shorter counts. Where a count is small, the share before it prevails."""
    shares = []
    for count in counts:
        expected = expected * (count + SMOOTH) / (expected * count.sum() + SMOOTH)
        shares.append(expected)
    return shares


@kernel
def _tally(actions: Actions, offsets: Longs, calendar: Calendar, item_count: int) -> tuple[Doubles, Floats]:
    """Each customer counts once for an item, by their strongest action."""
    tallies, eras = np.zeros((item_count, AGE + 1)), np.zeros((item_count, ERAS), np.float32)
    # For the customer at hand, and cleared after each.
    counted = np.zeros(item_count)
    for user in range(len(offsets) - 1):
        first, end = offsets[user], offsets[user + 1]
        activity, visit_end, damping = np.log(end - first + 1), first, 1.0
        returned = 0.0
        for row in range(first, end):
            if row == visit_end:
                visit_end += 1
                while (
                    visit_end < end
                    and actions[visit_end]["time"] < actions[visit_end - 1]["time"] + VISIT_GAP
                ):
                    visit_end += 1
                damping = 1 / np.sqrt(visit_end - row)
            time, item, weight = actions[row]["time"], actions[row]["item"], actions[row]["weight"]
            age = 1.0 if time == UNKNOWN_TIME else max(age_of(time, calendar), 0)
            tally = tallies[item]
            tally[AGE] = max(tally[AGE], min(age, OLDEST))
            tally[DOUBTED] += weight <= 0
            gain = weight - counted[item]
            if gain <= 0:
                continue
            is_first, counted[item] = counted[item] == 0, weight
            eras[item, era_of(age, calendar)] += gain
            tally[LIKED] += gain
            tally[ACTIVITY_SUM] += gain * activity
            tally[PROGRESS_SUM] += gain * (row - first + 0.5) / (end - first)
            decay = 0.5 ** (age / 4) if calendar.clock != UNKNOWN_TIME else 1.0
            tally[BROWSED] += gain * damping * decay
            tally[BROWSED + 1] += gain * damping * decay**16
            if time > actions[first]["time"] + DAY:
                tally[RETURNING] += gain * decay
                tally[RETURNING + 1] += gain * decay**4
                tally[RETURNING + 2] += gain * decay**16
                returned += gain * decay**4
            tally[HELD] -= returned * is_first
            for step in range(BROWSED - ADOPTED):
                decay = decay**4 if decay > 1e-9 else 0.0
                tally[ADOPTED + step] += gain * decay
        # HELD sums the returning firsts that a customer made after having the item.
        for row in range(first, end):
            item = actions[row]["item"]
            tallies[item, HELD] += returned * (counted[item] > 0)
            counted[item] = 0
    return tallies, eras
