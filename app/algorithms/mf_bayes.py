"""Bayesian factorization of ratings by Gibbs sampling, which learns its own penalties.

It extends Salakhutdinov and Mnih's model in two ways. A vector's prior mean is a regression on traits that
sum up who touched what, whatever the rating. And each user has a steadiness, which scales the precision of
both their vector and their ratings: erratic raters teach the items less, and fold-in need not know it.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import Dataset, Matrix
from app.algorithms.factor_training import Decomposition, FactorParams, Trainer, iterations_field, train
from app.algorithms.fold_in import FoldedFactorization
from app.algorithms.kernel import Doubles, Floats
from app.algorithms.least_squares import Rows, solve_in_parallel, solving_work
from app.algorithms.rated import Rated
from app.algorithms.rating_table import RatingTable
from app.algorithms.subspace import improved, random_subspace

BURN_IN_SHARE = 0.2
# The penalties are learned only after this many sweeps, when the vectors mean something.
WARM_UP = 3
# The samples of a model hold at most this many numbers: a list passes over all of them.
MOST_NUMBERS = 24_000_000
MOST_TRAITS = 64
TRAIT_ITERATIONS = 4
# In a row's traits, a column counts as its popularity to minus this power.
POPULARITY_DISCOUNT = 0.25
# Weak priors: the scatter of vectors, the squared effect of a trait, and the shape of users' steadiness.
PRIOR_SCATTER, PRIOR_EFFECT, STEADINESS_SHAPE = 0.3, 0.02, 8.0
# No rating is taken to be more exact than this, or a table that can be fitted exactly would overflow.
LEAST_NOISE = 0.01
# The first passes need some penalty, or a user with fewer ratings than factors has no single solution.
LEAST_PENALTY = 0.01


class MfBayesParams(FactorParams):
    iterations: int = iterations_field(120)
    regularization: float = Field(
        30, ge=0, le=1e4, description="The penalty of the first three passes; later ones learn their own."
    )
    samples: int = Field(
        32, ge=1, le=256, description="The most draws that are kept and averaged. Requests slow with each."
    )
    implicit: bool = Field(True, description="Also learn from who touched what, by any kind of event.")


class Side:
    """The users or the items: vector ~ Normal(traits · effects, (steadiness · precision)⁻¹)."""

    def __init__(self, ratings: Matrix, traits: Floats, vectors: Floats, penalty: float) -> None:
        self.ratings, self.traits, self.vectors = ratings, traits, vectors
        self.steadiness = np.ones(len(vectors), np.float32)
        self.precision: Doubles = max(penalty, LEAST_PENALTY) * np.eye(vectors.shape[1])
        self.effects: Doubles = np.zeros((traits.shape[1], vectors.shape[1]))
        self.trait_penalties: Doubles = np.full(traits.shape[1], 10.0)

    def draw_prior(self, random: np.random.Generator) -> None:
        """The conjugate posterior of a multivariate regression: Wishart, then matrix normal, then gamma."""
        count, width = self.vectors.shape
        weighted = self.traits.T * self.steadiness
        system = (weighted @ self.traits).astype(np.float64)
        # The small share on the diagonal outweighs the rounding of single precision.
        system += np.diag(self.trait_penalties + 1e-4 * system.diagonal())
        effects = np.linalg.solve(system, weighted @ self.vectors)
        rest = (self.vectors - self.traits @ effects.astype(np.float32)).astype(np.float64)
        scatter = (rest.T * self.steadiness) @ rest + (effects.T * self.trait_penalties) @ effects
        # Bartlett's decomposition of a Wishart draw.
        triangle = np.tril(random.standard_normal((width, width)), -1)
        triangle += np.diag(np.sqrt(random.chisquare(count + width + 1 - np.arange(width))))
        root = np.linalg.solve(np.linalg.cholesky(scatter + PRIOR_SCATTER * np.eye(width)).T, triangle)
        self.precision = root @ root.T
        noise = np.linalg.solve(np.linalg.cholesky(system).T, random.standard_normal(effects.shape))
        self.effects = effects + noise @ np.linalg.inv(root)
        sizes = np.square(self.effects @ root).sum(axis=1)
        self.trait_penalties = random.gamma(1 + width / 2, 2 / (PRIOR_EFFECT + sizes))

    def draw_steadiness(self, errors: Floats, random: np.random.Generator) -> None:
        """`errors` is each row's sum of squared errors over the noise variance."""
        rest = self.vectors - self.traits @ self.effects.astype(np.float32)
        surprise = errors + np.einsum("rf,rf->r", rest @ self.precision.astype(np.float32), rest)
        evidence = np.diff(self.ratings.indptr) + self.vectors.shape[1]
        draws = random.gamma(STEADINESS_SHAPE + evidence / 2, 1 / (STEADINESS_SHAPE + surprise / 2))
        self.steadiness = draws.astype(np.float32)

    def prior(self, noise: float) -> tuple[Floats, Floats]:
        """The precision and the pulls by trait, against squared errors of this variance."""
        precision = self.precision * noise
        return precision.astype(np.float32), (self.effects @ precision).astype(np.float32)


class TableWithTraits(RatingTable):
    def __init__(self, data: Dataset, params: MfBayesParams, context: Context) -> None:
        super().__init__(data)
        counts = data.pair_sums(np.ones(len(data.actions), np.float32))
        touched: Matrix = counts[self.users][:, self.rated.items].sign()
        self._settings = params, context
        self.traits = []
        # The items come first, so that the imprints which remain are those that describe a user.
        for side in (touched.T.tocsr(), touched):
            self.imprints = _imprints(side, params, context)
            self.traits.append(_traits(side @ self.imprints, np.diff(side.indptr)))

    def for_data(self, data: Dataset) -> Self:
        return type(self)(data, *self._settings)


class GibbsTrainer(Trainer):
    table: TableWithTraits
    params: MfBayesParams
    work = staticmethod(solving_work)

    def start(self) -> None:
        table, params = self.table, self.params
        users, items = (self.random_vectors(count, 0.1) for count in table.by_user.shape)
        item_traits, user_traits = table.traits
        self.users = Side(table.by_user, user_traits, users, params.regularization)
        self.items = Side(table.by_item, item_traits, items, params.regularization)
        self.noise, self.sweeps = 0.7, 0
        room = max(min(params.samples, MOST_NUMBERS // items.size) // params.ensemble, 1)
        spaced = np.linspace(params.iterations, params.iterations * BURN_IN_SHARE, room, endpoint=False)
        self.sweeps_to_keep = set(np.ceil(spaced).astype(int).tolist())
        self.kept: list[Decomposition] = []

    def step(self) -> float:
        users, items = self.users, self.items
        if self.sweeps >= WARM_UP:
            users.draw_prior(self.random)
            items.draw_prior(self.random)
        users.draw_steadiness(self._draw_vectors(users, items) / self.noise, self.random)
        errors, count = float(self._draw_vectors(items, users).sum(dtype=np.float64)), users.ratings.nnz
        self.noise = max((1 + errors / 2) / self.random.gamma(1 + count / 2), LEAST_NOISE)
        self.sweeps += 1
        if self.sweeps in self.sweeps_to_keep:
            self.kept.append(self._current())
        return errors / float(users.steadiness @ np.diff(users.ratings.indptr))

    def vectors(self) -> tuple[Floats, Floats]:
        return self.users.vectors, self.items.vectors

    def decompositions(self) -> list[Decomposition]:
        return self.kept or [self._current()]

    def newest_weight(self) -> float:
        """Weights each sweep by its number, which fades out the burn-in wherever the run ends."""
        return 2 / (self.sweeps + 1)

    def _current(self) -> Decomposition:
        return Decomposition(self.items.vectors, *self.users.prior(self.noise))

    def _draw_vectors(self, side: Side, other: Side) -> Floats:
        """A damped draw keeps part of the last one and widens the noise to match, so it is still exact."""
        ratings, damping = side.ratings, self.params.damping
        precision, pulls = side.prior(self.noise)
        noise = self.random.standard_normal(side.vectors.shape, np.float32)
        noise *= np.sqrt(self.noise * (1 + damping) / (1 - damping) / side.steadiness)[:, None]
        cells, firmness = (ratings.indptr, ratings.indices, ratings.data), np.ones_like(side.steadiness)
        rows = Rows(*cells, firmness, side.traits @ pulls, noise, side.vectors)
        side.vectors, errors = solve_in_parallel(
            rows, other.vectors, other.steadiness, precision, damping, self.context
        )
        return errors


def _imprints(touched: Matrix, params: MfBayesParams, context: Context) -> Floats:
    """columns × axes: what touching a column adds to a row's traits, scaled so that each trait is about 1."""
    rows, columns = touched.shape
    if not (params.implicit and touched.nnz):
        return np.zeros((columns, 0), np.float32)
    counts = np.diff(touched.indptr)
    rank = min(math.isqrt(min(rows, columns)), touched.nnz // (rows + columns) + 4, MOST_TRAITS)
    context.require_memory(24 * rank * (rows + columns), "Set implicit to false")
    discounts = (touched.sum(axis=0) ** -POPULARITY_DISCOUNT).astype(np.float32)
    cells = np.divide(discounts[touched.indices], np.sqrt(counts).repeat(counts), dtype=np.float32)
    scaled: Matrix = csr_array((cells, touched.indices, touched.indptr), touched.shape)
    subspace = random_subspace(scaled, rank, np.random.default_rng(params.seed))
    for _ in range(TRAIT_ITERATIONS):
        context.progress(0)
        subspace = improved(scaled, subspace)
    imprints = subspace.axes * discounts[:, None] * subspace.inverse_strengths() * math.sqrt(rows)
    return imprints.astype(np.float32)


def _traits(imprint_sums: Floats, counts: ArrayLike) -> Floats:
    """1 and, if there are imprints, how much each row touched and where that lies on their axes."""
    sizes = np.asarray(counts, np.float32)[:, None]
    if not imprint_sums.shape[1]:
        return np.ones_like(sizes)
    return np.hstack((np.ones_like(sizes), np.log(sizes), imprint_sums / np.sqrt(sizes)))


@dataclass(eq=False, kw_only=True)
class MfBayes(FoldedFactorization):
    """Bayesian factorization of ratings: the most accurate predictor, with no penalty to tune.

    A rating is the mean, over draws of the item vectors, of the customer's posterior mean under each.
    """

    name = "mf_bayes"
    params_type = MfBayesParams

    params: MfBayesParams
    # slots × axes: what touching an item adds to a customer's traits.
    imprints: Floats

    @classmethod
    def fit(cls, data: Dataset, params: MfBayesParams, context: Context) -> Self:
        table = TableWithTraits(data, params, context)
        trained = train(GibbsTrainer, table, params, context)
        trained.report["samples"] = len(trained.members)
        return cls(params=params, imprints=table.imprints, **cls.fields_from(trained))

    def traits(self, query: Query, own: Rated) -> Floats | None:
        if not self.params.implicit:
            return super().traits(query, own)
        slots = np.unique(self.rated.slots(query.history["item"]))
        slots = slots[slots >= 0]
        if not len(slots):
            return None
        sums = self.imprints[slots].sum(axis=0, keepdims=True)
        return _traits(sums, [len(slots)]).ravel()
