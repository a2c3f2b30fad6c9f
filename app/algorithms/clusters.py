"""Users clustered by their ratings, with k-means on the known ratings only."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Floats, Ints, fast_kernel
from app.algorithms.rating_model import RatingModel, RatingParams, Slots
from app.algorithms.rating_table import RatingTable
from app.algorithms.rating_validation import settle
from app.algorithms.reasons import Explainer, Reason, no_reasons
from app.errors import TrainingError

Distance = Literal["euclidean", "manhattan", "cosine", "pearson"]
EUCLIDEAN, MANHATTAN, COSINE, PEARSON = range(4)
CHOICES = {"clusters": (2, 4, 8, 16), "shrinkage": (3.0, 1.0, 30.0, 300.0)}
# An item's mean and a user's offset count this many imagined average ratings.
BIAS_SHRINKAGE = 3
# Ratings × clusters × passes: about an hour on a small machine.
MOST_WORK = 5e12


class ClustersParams(RatingParams):
    clusters: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="How many groups users are put in. By default chosen on held-out ratings.",
    )
    distance: Distance = Field(
        "euclidean", description="From a user to a centroid, over the items they rated."
    )
    center: bool = Field(
        True, description="Take out how far above the items' means a user rates, and add it to predictions."
    )
    shrinkage: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="Ratings at an item's mean added to a cluster's own. By default chosen on held-out ones.",
    )
    iterations: int = Field(30, ge=1, le=1000, description="The most passes; it stops once nobody moves.")
    restarts: int = Field(
        3, ge=1, le=50, description="How many random starts are tried; the tightest is kept."
    )
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Chooses the random starts.")

    @property
    def metric(self) -> int:
        return get_args(Distance).index(self.distance)


class Clustering(NamedTuple):
    # slots × clusters: the average rating, and how many members gave one.
    centroids: Floats
    raters: Ints
    sizes: Ints
    # The mean distance of a user from their centroid, after each pass.
    losses: list[float]


@dataclass(eq=False, kw_only=True)
class Clusters(RatingModel):
    """Groups of users with like ratings: a customer gets the average ratings of the nearest group."""

    name = "clusters"
    params_type = ClustersParams

    params: ClustersParams
    item_means: Floats
    centroids: Floats
    raters: Ints
    sizes: Ints

    @classmethod
    def fit(cls, data: Dataset, params: ClustersParams, context: Context) -> Self:
        params, choice = settle(cls, data, params, CHOICES, context.stage(0, 0.9))
        table, context = RatingTable(data), context.stage(0.9, 1)
        ratings, (users, items) = table.by_user, table.by_user.shape
        clusters = min(params.clusters or 1, users)
        context.require_memory(48 * clusters * items, "Lower clusters")
        if (ratings.nnz + items) * clusters * params.iterations * params.restarts > MOST_WORK:
            raise TrainingError("This would train for hours. Lower clusters, iterations or restarts.")
        # The overall mean is 0 in standard units.
        sums = np.bincount(ratings.indices, ratings.data, items)
        means = (sums / (table.rated.support + min(params.shrinkage or 0, BIAS_SHRINKAGE))).astype(np.float32)
        excess = np.bincount(table.user_of_cell, ratings.data - means[ratings.indices], users)
        offsets = _offsets(excess, np.diff(ratings.indptr), params)
        values = (ratings.data - offsets[table.user_of_cell]).astype(np.float32)
        runs = (
            _cluster(
                table,
                values,
                means,
                params,
                run,
                context.stage(run / params.restarts, (run + 1) / params.restarts),
            )
            for run in range(params.restarts)
        )
        centroids, raters, sizes, losses = min(runs, key=lambda run: run.losses[-1:])
        return cls(
            params=params,
            rated=table.rated,
            item_means=means,
            centroids=centroids,
            raters=raters,
            sizes=sizes,
            report=choice
            | {
                "ratings": ratings.nnz,
                "sizes": sizes.tolist(),
                "iterations": len(losses),
                "loss": losses,
            },
        )

    def estimates(self, query: Query, slots: Slots) -> Floats | None:
        if (place := self._place(query)) is None:
            return None
        cluster, _, offset = place
        return self.centroids[slots, cluster] + np.float32(offset)

    def slot_explainer(self, query: Query) -> Explainer:
        if (place := self._place(query)) is None:
            return no_reasons
        cluster, distance, offset = place
        bias = (
            [Reason("baseline", offset * self.rated.spread, label="user_bias")] if self.params.center else []
        )

        def explain(slot: int) -> list[Reason]:
            average = self.rated.mean + float(self.centroids[slot, cluster]) * self.rated.spread
            figures = {
                "cluster": cluster,
                "members": int(self.sizes[cluster]),
                "raters": int(self.raters[slot, cluster]),
                "distance": distance * (self.rated.spread if self.params.metric < COSINE else 1),
            }
            return [Reason("signal", average, label="cluster_average", figures=figures), *bias]

        return explain

    def effort(self, query: Query, live: Live) -> float:
        return 50 + self.rated.item_count / 150 + len(query.history) * (0.1 + len(self.sizes) / 1000)

    def _place(self, query: Query) -> tuple[int, float, float] | None:
        """The nearest cluster, its distance, and the customer's offset."""
        slots, ratings = self.rated.ratings_in(query.history)
        if not len(slots):
            return None
        offset = float(_offsets((ratings - self.item_means[slots]).sum(), len(slots), self.params))
        starts = np.array([0, len(slots)], np.int32)
        (cluster,), (distance,) = _nearest(
            starts, slots, ratings - offset, self.centroids, self.params.metric
        )
        return int(cluster), float(distance), offset


def _offsets(excess: ArrayLike, counts: ArrayLike, params: ClustersParams) -> Doubles:
    offsets: Doubles = np.divide(excess, np.add(counts, BIAS_SHRINKAGE)) * params.center
    return offsets


def _cluster(
    table: RatingTable, values: Floats, means: Floats, params: ClustersParams, run: int, context: Context
) -> Clustering:
    """Lloyd's algorithm, starting from clusters of one random user each."""
    ratings, (users, items) = table.by_user, table.by_user.shape
    seeds = np.random.default_rng([params.seed, run]).permutation(users)[: params.clusters]
    # Users start in one more cluster, which has no centroid.
    members = np.full(users, len(seeds), np.int32)
    members[seeds] = np.arange(len(seeds))
    blocks = [
        ratings.indptr[first : last + 1] for first, last in context.blocks(ratings.indptr, per_worker=1)
    ]
    losses: list[float] = []
    settled = not users
    while True:
        context.progress(len(losses) / params.iterations)
        cells = ratings.indices.astype(np.int64) * (len(seeds) + 1) + members[table.user_of_cell]
        shape = items, len(seeds) + 1
        sizes = np.bincount(members, minlength=shape[1])[:-1].astype(np.int32)
        raters = np.bincount(cells, minlength=items * shape[1]).reshape(shape)[:, :-1].compress(sizes > 0, 1)
        sums = np.bincount(cells, values, items * shape[1]).reshape(shape)[:, :-1].compress(sizes > 0, 1)
        excess = (sums - raters * means[:, None]) / np.maximum(raters + (params.shrinkage or 0), 1)
        centroids = np.ascontiguousarray(means[:, None] + excess, np.float32)
        if settled or len(losses) == params.iterations:
            return Clustering(centroids, raters.astype(np.int32), sizes[sizes > 0], losses)
        parts = context.map(_nearest, blocks, ratings.indices, values, centroids, params.metric)
        nearest, distances = map(np.concatenate, zip(*parts, strict=True))
        losses.append(float(distances.mean()) * (table.rated.spread if params.metric < COSINE else 1))
        settled, members = np.array_equal(nearest, members), nearest


@fast_kernel
def _nearest(
    starts: Ints, slots: Ints, values: Floats, centroids: Floats, metric: int
) -> tuple[Ints, Floats]:
    """Each user's nearest centroid and its distance: per rating, or 1 − the cosine or the correlation."""
    clusters = centroids.shape[1]
    nearest, distances = np.zeros(len(starts) - 1, np.int32), np.full(len(starts) - 1, np.inf, np.float32)
    gaps, sums, squares = np.empty(clusters), np.empty(clusters), np.empty(clusters)
    for user in range(len(nearest)):
        gaps.fill(0)
        sums.fill(0)
        squares.fill(0)
        own_sum = own_squares = 0.0
        for cell in range(starts[user], starts[user + 1]):
            value, slot = np.float64(values[cell]), np.uint32(slots[cell])
            own_sum += value
            own_squares += value * value
            for cluster in range(clusters):
                average = np.float64(centroids[slot, cluster])
                gaps[cluster] += abs(value - average) if metric == MANHATTAN else (value - average) ** 2
                sums[cluster] += average
                squares[cluster] += average * average
        count = starts[user + 1] - starts[user]
        for cluster in range(clusters):
            distance = np.sqrt(gaps[cluster] / count) if metric == EUCLIDEAN else gaps[cluster] / count
            if metric >= COSINE:
                centring = (metric == PEARSON) / count
                product = (own_squares + squares[cluster] - gaps[cluster]) / 2 - centring * own_sum * sums[
                    cluster
                ]
                lengths = (own_squares - centring * own_sum**2) * (
                    squares[cluster] - centring * sums[cluster] ** 2
                )
                distance = 1 - product / np.sqrt(lengths) if lengths > 1e-9 else 1.0
            if distance < distances[user]:
                nearest[user], distances[user] = cluster, distance
    return nearest, distances
