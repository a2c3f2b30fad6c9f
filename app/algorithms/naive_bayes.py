"""The probability of each rating level, taking a customer's other ratings to be independent given it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Live, Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Floats, Ints, Longs, kernel
from app.algorithms.rated import shortened
from app.algorithms.rating_model import RatingModel, RatingParams, Slots
from app.algorithms.rating_table import RatingTable
from app.algorithms.rating_validation import settle
from app.algorithms.reasons import Explainer, Reason
from app.algorithms.selection import NO_SCORE, sift_down
from app.errors import TrainingError

# How many users gave a neighbour the level `given` and the item itself the level `level`.
TALLY = np.dtype([("count", "i4"), ("given", "u1"), ("level", "u1"), ("padding", "u2")])
Tallies = NDArray[np.void]

CHOICES = {"smoothing": (5.0, 1.0, 20.0)}
# A user with more ratings than this is no person, and would cost the square of their number.
MOST_RATINGS = 10_000
# Pairs of ratings by one user: about an hour on a small machine.
MOST_WORK = 1e12
# A running product moves into a logarithm before it can underflow.
SMALLEST_PRODUCT = 1e-200


class NaiveBayesParams(RatingParams):
    smoothing: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="Imagined ratings per level, spread like an item's own, that are added to every count. "
        "By default chosen on held-out ratings.",
    )
    neighbours: int = Field(
        100, ge=1, le=1000, description="How many of the most correlated items are evidence about an item."
    )
    levels: int = Field(
        11, ge=2, le=101, description="More distinct ratings than this are rounded into as many even bins."
    )
    history_items: int = Field(
        500, ge=1, le=MOST_RATINGS, description="How many of the customer's latest ratings are evidence."
    )
    estimate: Literal["mean", "mode"] = Field(
        "mean", description="Predict the expected rating, or the most probable level."
    )


class Evidence(NamedTuple):
    """Item i's neighbours lie from starts[i], and the tallies of neighbour n from tally_starts[n]."""

    starts: Longs
    neighbours: Ints
    tally_starts: Longs
    tallies: Tallies


@dataclass(eq=False, kw_only=True)
class NaiveBayes(RatingModel):
    """The probability of each rating level, given what the customer gave the most related items.

    P(level | ratings) ∝ P(level) · Π P(rating of j | level), counted among those who rated both items.
    """

    name = "naive_bayes"
    params_type = NaiveBayesParams

    params: NaiveBayesParams
    # The rating that each level stands for, in standard units, and the ratings at which levels part.
    levels: Floats
    borders: Floats
    # slots × levels
    priors: Doubles
    evidence: Evidence

    @classmethod
    def fit(cls, data: Dataset, params: NaiveBayesParams, context: Context) -> Self:
        params, choice = settle(cls, data, params, CHOICES, context.stage(0, 0.75))
        table, context = RatingTable(data), context.stage(0.75, 1)
        ratings, items = table.by_user, len(table.rated.items)
        borders = _borders(ratings.data, params.levels)
        level_of = np.searchsorted(borders, ratings.data)
        overall = np.bincount(level_of, minlength=len(borders) + 1)
        levels = (np.bincount(level_of, ratings.data, len(overall)) / overall.clip(1)).astype(np.float32)
        cells = ratings.indices.astype(np.int64) * len(levels) + level_of
        counts = np.bincount(cells, minlength=items * len(levels)).reshape(items, len(levels))
        # One imagined rating a level is enough for a prior, which is used once and not once a neighbour.
        smoothed = counts + min(params.smoothing or 0, 1) * len(levels) * overall / max(ratings.nnz, 1)
        priors = smoothed / smoothed.sum(axis=1, keepdims=True)
        coded = ratings.astype(np.int32)
        coded.data[:] = level_of
        evidence = _gather_evidence(coded, levels, counts @ levels / table.rated.support, params, context)
        report = choice | {"ratings": ratings.nnz, "levels": len(levels), "pairs": len(evidence.neighbours)}
        return cls(
            params=params,
            rated=table.rated,
            levels=levels,
            borders=borders,
            priors=priors,
            evidence=evidence,
            report=report,
        )

    def estimates(self, query: Query, slots: Slots) -> Floats | None:
        logs = self._log_likelihoods(query, slots)
        if logs is None:
            return None
        return (self._weights(self._probabilities(logs, slots)) @ self.levels).astype(np.float32)

    def slot_explainer(self, query: Query) -> Explainer:
        return partial(self._reasons, query)

    def effort(self, query: Query, live: Live) -> float:
        matched = min(len(query.history) * 5 / max(len(self.priors), 1), 1) * len(self.evidence.tallies)
        return 80 + self.priors.size / 40 + len(self.evidence.neighbours) / 800 + matched / 300

    def _reasons(self, query: Query, slot: int) -> list[Reason]:
        slots = np.array([slot], np.int32)
        logs = self._log_likelihoods(query, slots)
        if logs is None or np.isnan(probabilities := self._probabilities(logs, slots)).any():
            return []
        ratings = (self.levels.astype(np.float64) * self.rated.spread + self.rated.mean).round(5) + 0.0
        shares = self._weights(probabilities)[0] * ratings
        figures = np.column_stack((ratings, probabilities[0], self.priors[slot], np.exp(logs[0])))
        return [
            Reason(
                "level",
                float(share),
                label=f"{row[0]:g}",
                figures=dict(zip(("rating", "probability", "prior", "likelihood"), row, strict=True)),
            )
            for share, row in zip(shares, figures.tolist(), strict=True)
        ]

    def _log_likelihoods(self, query: Query, slots: Slots) -> Doubles | None:
        own = self.rated.ratings_in(shortened(query.history, self.params.history_items))
        if not len(own.items):
            return None
        given = np.full(len(self.priors), -1, np.int32)
        given[own.items] = np.searchsorted(self.borders, own.ratings)
        targets = np.arange(len(self.priors), dtype=np.int32)[slots]
        return _log_likelihoods(
            targets, given, self.priors, float(self.params.smoothing or 0), *self.evidence
        )

    def _probabilities(self, logs: Doubles, slots: Slots) -> Doubles:
        """NaN where every level is ruled out, which only happens without smoothing."""
        with np.errstate(invalid="ignore"):
            joint: Doubles = self.priors[slots] * np.exp(logs - logs.max(axis=1, keepdims=True))
            joint /= joint.sum(axis=1, keepdims=True)
        return joint

    def _weights(self, probabilities: Doubles) -> Doubles:
        if self.params.estimate == "mean":
            return probabilities
        winners = np.eye(len(self.levels))[probabilities.argmax(axis=1)]
        return np.where(np.isnan(probabilities), np.nan, winners)


def _borders(ratings: Floats, most_levels: int) -> Floats:
    """Halfway between the ratings that occur, or between the even bins that hold any."""
    centres = np.unique(ratings)
    if len(centres) > most_levels:
        lowest, step = centres[0], (centres[-1] - centres[0]) / (most_levels - 1)
        centres = lowest + step * np.unique(np.rint((centres - lowest) / step))
    return ((centres[1:] + centres[:-1]) / 2).astype(np.float32)


def _gather_evidence(
    coded: csr_array[np.int32], levels: Floats, means: Doubles, params: NaiveBayesParams, context: Context
) -> Evidence:
    by_user = coded[np.flatnonzero(np.diff(coded.indptr) <= MOST_RATINGS)]
    by_item = by_user.T.tocsr()
    work = np.append(0, np.diff(by_user.indptr)[by_item.indices].cumsum())[by_item.indptr]
    if work[-1] > MOST_WORK:
        raise TrainingError("These ratings are too many for naive_bayes. Use mf_als or mf_sgd.")
    most = np.minimum(
        np.diff(work), params.neighbours * np.minimum(np.diff(by_item.indptr), len(levels) ** 2)
    )
    context.require_memory(3 * TALLY.itemsize * most.sum(), "Lower neighbours or levels")
    deviations = (levels[by_user.data] - means[by_user.indices]).astype(np.float32)
    sides = by_user.indptr, by_user.indices, by_user.data, by_item.indptr, by_item.indices, by_item.data
    blocks = [
        (first, last, int(most[first:last].sum())) for first, last in context.blocks(work, per_worker=8)
    ]
    shared = (*sides, deviations, levels, means, params.neighbours)
    parts = [_count_block((0, 0, 0), *shared)]
    for done in range(0, len(blocks), 2 * context.map.width):
        context.progress(done / len(blocks))
        parts += context.map(_count_block, blocks[done : done + 2 * context.map.width], *shared)
    sizes, neighbours, tally_sizes, tallies = map(np.concatenate, zip(*parts, strict=True))
    return Evidence(np.append(0, sizes.cumsum()), neighbours, np.append(0, tally_sizes.cumsum()), tallies)


@kernel
def _count_block(
    block: tuple[int, int, int],
    user_starts: Ints,
    items: Ints,
    item_levels: Ints,
    item_starts: Ints,
    users: Ints,
    user_levels: Ints,
    deviations: Floats,
    levels: Floats,
    means: Doubles,
    most_neighbours: int,
) -> tuple[Ints, Ints, Ints, Tallies]:
    """For each item, the neighbours with the largest |covariance| · √overlap, and their tallies."""
    first, last, most_tallies = block
    sizes, tallies = np.zeros(last - first, np.int32), np.zeros(most_tallies, TALLY)
    neighbours, tally_sizes = np.empty(most_tallies, np.int32), np.zeros(most_tallies, np.int32)
    products, overlaps = np.zeros(len(means), np.float32), np.zeros(len(means), np.float32)
    met, place_of = np.empty(len(means), np.int32), np.full(len(means), -1, np.int32)
    chosen, strengths = np.empty(most_neighbours, np.int32), np.empty(most_neighbours, np.float32)
    counts = np.zeros((most_neighbours, len(levels), len(levels)), np.int32)
    pair = tally = 0
    for item in range(first, last):
        met_count = 0
        for rater in range(item_starts[item], item_starts[item + 1]):
            deviation = np.float32(levels[user_levels[rater]] - means[item])
            for cell in range(np.uint32(user_starts[users[rater]]), np.uint32(user_starts[users[rater] + 1])):
                other = np.uint32(items[cell])
                if overlaps[other] == 0:
                    met[met_count] = other
                    met_count += 1
                products[other] += deviation * deviations[cell]
                overlaps[other] += 1
        chosen.fill(-1)
        strengths.fill(NO_SCORE)
        for other in met[:met_count]:
            strength = np.float32(abs(products[other]) / math.sqrt(overlaps[other]))
            if other != item and strength > strengths[0]:
                sift_down(chosen, strengths, most_neighbours, other, float(strength))
            products[other] = overlaps[other] = 0

        for place in range(most_neighbours):
            if chosen[place] >= 0:
                place_of[chosen[place]] = place
        for rater in range(item_starts[item], item_starts[item + 1]):
            for cell in range(np.uint32(user_starts[users[rater]]), np.uint32(user_starts[users[rater] + 1])):
                place = place_of[np.uint32(items[cell])]
                if place >= 0:
                    counts[place, item_levels[cell], user_levels[rater]] += 1
        for place in range(most_neighbours):
            if chosen[place] < 0:
                continue
            neighbours[pair], place_of[chosen[place]] = chosen[place], -1
            for given in range(len(levels)):
                for level in range(len(levels)):
                    if counts[place, given, level]:
                        entry = tallies[tally]
                        entry["count"], entry["given"], entry["level"] = (
                            counts[place, given, level],
                            given,
                            level,
                        )
                        counts[place, given, level] = 0
                        tally_sizes[pair] += 1
                        tally += 1
            sizes[item - first] += 1
            pair += 1
    return sizes, neighbours[:pair], tally_sizes[:pair], tallies[:tally]


@kernel
def _log_likelihoods(
    targets: Ints,
    given: Ints,
    priors: Doubles,
    smoothing: float,
    starts: Longs,
    neighbours: Ints,
    tally_starts: Longs,
    tallies: Tallies,
) -> Doubles:
    """Σ log (agreeing + imagined · P(rating of j)) / (raters at that level + imagined), for each level."""
    level_count = priors.shape[1]
    logs, imagined = np.zeros((len(targets), level_count)), smoothing * level_count
    agreeing, raters, products = np.zeros(level_count), np.zeros(level_count), np.empty(level_count)
    for row, target in enumerate(targets):
        products.fill(1)
        for pair in range(starts[target], starts[target + 1]):
            own = given[neighbours[pair]]
            if own < 0:
                continue
            for place in range(tally_starts[pair], tally_starts[pair + 1]):
                tally = tallies[place]
                raters[tally["level"]] += tally["count"]
                agreeing[tally["level"]] += tally["count"] * (tally["given"] == own)
            expected = imagined * priors[neighbours[pair], own]
            for level in range(level_count):
                products[level] *= (agreeing[level] + expected) / max(raters[level] + imagined, 1e-300)
                agreeing[level] = raters[level] = 0
                if 0 < products[level] < SMALLEST_PRODUCT:
                    logs[row, level] += np.log(products[level])
                    products[level] = 1
        for level in range(level_count):
            logs[row, level] += np.log(products[level])
    return logs
