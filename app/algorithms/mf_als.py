"""Factorization of the known ratings by alternating least squares."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.data import Dataset, Matrix
from app.algorithms.factor_training import (
    Decomposition,
    FactorParams,
    Trainer,
    check_budget,
    iterations_field,
    train,
)
from app.algorithms.fold_in import FoldedFactorization
from app.algorithms.kernel import Floats
from app.algorithms.least_squares import ONCE_EACH, PINNED, Rows, Solution, solve_in_parallel, solving_work
from app.algorithms.rating_table import RatingTable
from app.algorithms.rating_validation import settle

# Biases vary more than factors do, so they bear only this share of the penalty.
BIAS_PENALTY = 0.3
# Without any penalty, a user with fewer ratings than factors has no single solution.
LEAST_PENALTY = 1e-3
# The usual penalty suits noisy ratings. It flattens clear tastes, and is too weak for very sparse ones.
USUAL_PENALTY = 4.0
CHOICES = {"regularization": (USUAL_PENALTY, 1.0, 8.0)}


class MfAlsParams(FactorParams):
    iterations: int = iterations_field(15)
    regularization: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="The penalty on squared factors, for ratings scaled to variance 1. By default chosen on "
        "held-out ratings.",
    )
    count_exponent: float = Field(
        0.25,
        ge=0,
        le=1,
        description="A penalty grows as the count of ratings to this power: 0 is plain, 1 is weighted-λ.",
    )
    biases: bool = Field(True, description="Whether users and items have a bias of their own.")


class AlternatingTrainer(Trainer):
    params: MfAlsParams
    work = staticmethod(solving_work)

    def start(self) -> None:
        self.users, self.items = (self.random_vectors(count, 0.1) for count in self.table.by_user.shape)
        penalty = max(self.params.regularization or 0, LEAST_PENALTY)
        self.penalties = np.full(self.params.factors + 1, penalty, np.float32)
        self.penalties[-1] = self.penalties[-1] * BIAS_PENALTY if self.params.biases else PINNED

    def step(self) -> float:
        by_user, by_item = self.table.by_user, self.table.by_item
        self.users, _ = self._solved(by_user, self.users, self.items)
        self.items, errors = self._solved(by_item, self.items, self.users)
        penalty = self._firmness(by_user) @ self.users**2 + self._firmness(by_item) @ self.items**2
        return float(errors.sum(dtype=np.float64) + penalty @ self.penalties) / by_user.nnz

    def vectors(self) -> tuple[Floats, Floats]:
        return self.users, self.items

    def decompositions(self) -> list[Decomposition]:
        return [Decomposition(self.items, np.diag(self.penalties), np.zeros_like(self.items[:1]))]

    def _firmness(self, ratings: Matrix) -> Floats:
        return (np.diff(ratings.indptr) ** self.params.count_exponent).astype(np.float32)

    def _solved(self, ratings: Matrix, vectors: Floats, others: Floats) -> Solution:
        zeros = np.zeros_like(vectors)
        rows = Rows(
            ratings.indptr, ratings.indices, ratings.data, self._firmness(ratings), zeros, zeros, vectors
        )
        precision = np.diag(self.penalties)
        return solve_in_parallel(rows, others, ONCE_EACH, precision, self.params.damping, self.context)


@dataclass(eq=False, kw_only=True)
class MfAls(FoldedFactorization):
    """Factorization of ratings that solves exactly for all users, then all items, in turn.

    It minimises Σ (rating − mean − biases − p · q)² + regularization · Σ count^count_exponent · |vector|².
    """

    name = "mf_als"
    params_type = MfAlsParams

    params: MfAlsParams

    @classmethod
    def fit(cls, data: Dataset, params: MfAlsParams, context: Context) -> Self:
        table, trials = RatingTable(data), len(CHOICES["regularization"]) * (params.regularization is None)
        check_budget(AlternatingTrainer, table, params, context, fits=trials + 1)
        params, choice = settle(cls, data, params, CHOICES, context.stage(0, 0.75))
        trained = train(AlternatingTrainer, table, params, context.stage(0.75, 1))
        trained.report.update(choice)
        return cls(params=params, **cls.fields_from(trained))

    def firmness(self, count: int) -> float:
        return float(count**self.params.count_exponent)
