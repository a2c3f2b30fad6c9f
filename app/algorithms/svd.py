"""Truncated SVD of ratings less each user's mean, with unknown ratings taken to be at that mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import Dataset
from app.algorithms.factor_training import Decomposition, FactorParams, Trainer, train
from app.algorithms.factorization import Factorization
from app.algorithms.kernel import Floats
from app.algorithms.rating_table import RatingTable
from app.algorithms.rating_validation import settle
from app.algorithms.reasons import Explainer, Reason, no_reasons
from app.algorithms.subspace import improved, random_subspace

# Iterating on more axes than are kept makes the kept ones converge much sooner.
SPARE_AXES = 10
RANKS = (1, 2, 3, 5, 8, 12, 20, 32)


class SvdParams(FactorParams):
    factors: int | None = Field(  # type: ignore[assignment]
        None, ge=1, le=512, description="The rank. By default the one that predicts held-out ratings best."
    )
    regularization: float = Field(
        0, ge=0, le=1e6, description="Taken off each singular value, for ratings scaled to variance 1."
    )


class SubspaceTrainer(Trainer):
    @staticmethod
    def work(ratings: int, rows: int, width: int) -> float:
        return 10.0 * (width + SPARE_AXES) * (ratings + rows * width)

    def start(self) -> None:
        ratings = self.table.by_user
        self.means = (ratings.sum(axis=1) / np.diff(ratings.indptr)).astype(np.float32)
        deviations = ratings.data - self.means[self.table.user_of_cell]
        self.centred = csr_array((deviations, ratings.indices, ratings.indptr), ratings.shape)
        self.total = float(np.square(deviations).sum(dtype=np.float64))
        self.subspace = random_subspace(self.centred, self.params.factors + SPARE_AXES, self.random)

    def step(self) -> float:
        """The loss is the squared error over the whole matrix, unknown cells included."""
        self.subspace = improved(self.centred, self.subspace, self.params.damping)
        axes, coordinates, strengths = (part[..., : self.params.factors] for part in self.subspace)
        kept = (strengths - self.params.regularization).clip(0)
        roots = np.sqrt(kept * self.subspace.inverse_strengths()[: self.params.factors])
        self.users = np.column_stack((coordinates * roots, self.means))
        self.items = np.column_stack((axes * roots, np.zeros(len(axes), np.float32)))
        return max(self.total - float(kept @ (2 * strengths - kept)), 0) / self.centred.nnz

    def vectors(self) -> tuple[Floats, Floats]:
        return self.users, self.items

    def decompositions(self) -> list[Decomposition]:
        no_prior = np.zeros((0, 0), np.float32)
        return [Decomposition(self.items, no_prior, no_prior)]


@dataclass(eq=False, kw_only=True)
class Svd(Factorization):
    """The customer's mean rating plus the projection of their deviations from it on the leading axes."""

    name = "svd"
    params_type = SvdParams

    @classmethod
    def fit(cls, data: Dataset, params: SvdParams, context: Context) -> Self:
        params, choice = settle(cls, data, params, {"factors": RANKS}, context.stage(0, 0.8))
        table = RatingTable(data)
        trained = train(SubspaceTrainer, table, params, context.stage(0.8, 1))
        trained.report.update(choice)
        if trained.members:
            users, items = table.by_user.shape
            rank = trained.members[0].vectors.shape[1] - 1
            trained.report.update(rank=rank, compression_ratio=rank * (users + 1 + items) / (users * items))
        return cls(params=params, **cls.fields_from(trained))

    def customer(self, query: Query) -> Floats | None:
        slots, ratings = self.rated.ratings_in(query.history)
        if not len(slots):
            return None
        customer: Floats = np.tensordot(ratings - ratings.mean(), self.vectors[slots], 1)
        customer[:, -1] = ratings.mean()
        return customer

    def slot_explainer(self, query: Query) -> Explainer:
        own = self.rated.ratings_in(query.history)
        if not len(own.items):
            return no_reasons
        mean, theirs = float(own.ratings.mean()), self.vectors[own.items]
        usual = Reason("baseline", self.rated.mean + mean * self.rated.spread, label="user_mean")
        weights = (own.ratings - mean) / self.vectors.shape[1]
        return lambda slot: [
            usual,
            *self.rating_reasons(own, weights * np.tensordot(theirs, self.vectors[slot], 2)),
        ]
