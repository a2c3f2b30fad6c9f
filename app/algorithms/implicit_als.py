"""Confidence-weighted factorization of events, with each customer folded in per request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset, Matrix, without_empty_columns
from app.algorithms.implicit_fold_in import Decomposition, add_products, fold_in, solve
from app.algorithms.implicit_solver import Solver
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, Mask
from app.algorithms.reasons import Explainer, Reason, item_reasons
from app.algorithms.selection import NO_SCORE, Ranking, best, empty_ranking
from app.algorithms.vectors import padded_width
from app.errors import TrainingError

# The default penalty, as a share of the largest singular value that chance alone would give the data.
NOISE_SHARE = 0.45
# Early stopping ends after this many iterations with no gain, and judges by at most this many pairs.
PATIENCE = 3
MOST_HELD_OUT = 100_000
# Multiply-adds: some hours on a small machine.
MOST_WORK = 2e14


class ImplicitAlsParams(Params):
    factors: int = Field(64, ge=1, le=512, description="How many numbers describe an item.")
    iterations: int = Field(15, ge=1, le=1000, description="The most passes over the data.")
    regularization: float | None = Field(
        None,
        ge=1e-3,
        le=1e6,
        description="The penalty on squared factors. By default it is scaled to how dense the data is.",
    )
    alpha: float = Field(
        4, ge=0, le=1000, description="A pair's confidence is 1 + alpha · log₂(1 + its summed event weights)."
    )
    tolerance: float = Field(
        1e-4,
        ge=0,
        le=1,
        description="Stop once a pass lowers the loss by less than this share; 0 never does.",
    )
    damping: float = Field(0, ge=0, le=0.99, description="The share of each step that is held back.")
    holdout: float = Field(
        0,
        ge=0,
        le=0.5,
        description="The share of pairs held out to find the best number of passes, before a fit on all.",
    )
    ensemble: int = Field(1, ge=1, le=16, description="How many decompositions are averaged.")
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Chooses the random start.")

    def boosts(self, weights: Floats) -> Floats:
        """Confidence above 1, for summed event weights."""
        boosts: Floats = np.log1p(weights) * np.float32(self.alpha / np.log(2))
        return boosts


@dataclass(eq=False, kw_only=True)
class ImplicitAls(Model):
    """Factorization of events, in which more and stronger events make an interest more certain.

    A customer is x = (YᵀY + penalty · I + Σ (c − 1) · y yᵀ)⁻¹ Σ c · y over the items that they want, and an
    item scores x · y.
    """

    name = "implicit_als"
    params_type = ImplicitAlsParams
    abilities = frozenset({"recommend", "similar_items", "map"})

    params: ImplicitAlsParams
    members: list[Decomposition]
    # Whether anybody wanted the item. The others have zero factors.
    known: Mask

    @classmethod
    def fit(cls, data: Dataset, params: ImplicitAlsParams, context: Context) -> Self:
        return cls.fit_matrix(data.interactions, params, context)

    @classmethod
    def fit_matrix(cls, weights: Matrix, params: ImplicitAlsParams, context: Context) -> Self:
        """Fits any users × items matrix of positive weights."""
        _check_budget(weights, params, context)
        boosts, known = without_empty_columns(weights)
        boosts.data = params.boosts(boosts.data)
        penalty = params.regularization or _default_penalty(boosts)
        report: dict[str, Any] = {"regularization": penalty}
        iterations = params.iterations
        if params.holdout and int(boosts.nnz * params.holdout):
            errors = _held_out_errors(boosts, params, penalty, context.stage(0, 0.5))
            report["holdout_error"], iterations = errors, int(np.argmin(errors)) + 1
            context = context.stage(0.5, 1)
        members, curves = [], []
        for member in range(params.ensemble):
            stage = context.stage(member / params.ensemble, (member + 1) / params.ensemble)
            solver = Solver(boosts, params.factors, penalty, params.seed + member, stage)
            curves.append(_converge(solver, iterations, params, stage))
            spread, rotation = solver.items.axes()
            factors = np.zeros((len(known), params.factors), np.float32)
            factors[known] = solver.items.factors(rotation)
            members.append(Decomposition(factors, (spread + penalty).astype(np.float32)))
        report |= {"iterations": len(curves[0]), "loss": curves[0]}
        return cls(params=params, members=members, known=known, report=report)

    def scores(self, query: Query, live: Live) -> Floats:
        items, boosts = self._wanted(query)
        if not self.known[items].any():
            return np.empty(0, np.float32)
        return self._products([fold_in(*member, items, boosts) for member in self.members])

    def explainer(self, query: Query, live: Live) -> Explainer:
        """The system is symmetric, so the score is also Σ c · y · A⁻¹ y_item over the customer's items."""
        items, boosts = self._wanted(query)
        theirs = [member.factors[items] for member in self.members]

        def explain(item: int) -> list[Reason]:
            if item >= len(self.known) or not self.known[item]:
                return []
            closeness = [
                own @ solve(factors, diagonal, items, boosts, factors[item])
                for own, (factors, diagonal) in zip(theirs, self.members, strict=True)
            ]
            return item_reasons(items, (1 + boosts) * np.mean(closeness, axis=0))

        return explain

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        """By the cosine of the factors."""
        if item >= len(self.known) or not self.known[item]:
            return empty_ranking()
        products = self._products([member.factors[item] for member in self.members])
        return best(products / (self._lengths * self._lengths[item]), allowed, k)

    def item_vectors(self) -> Floats:
        return np.hstack([member.factors for member in self.members])

    def effort(self, query: Query, live: Live) -> float:
        return self.params.ensemble * self.params.factors * (len(self.known) + 20 * len(query.history)) / 7000

    def _wanted(self, query: Query) -> tuple[Ints, Floats]:
        items, weights = summed_interests(query.history, len(self.known))
        return items, self.params.boosts(weights)

    def _products(self, vectors: list[Floats]) -> Floats:
        """Each item's mean product with one vector for each member."""
        products = self._blank_scores.copy()
        for member, vector in zip(self.members, vectors, strict=True):
            add_products(member.factors, vector / np.float32(len(vectors)), products)
        return products

    @cached_property
    def _blank_scores(self) -> Floats:
        return np.where(self.known, np.float32(0), NO_SCORE)

    @cached_property
    def _lengths(self) -> Floats:
        squares = [np.einsum("if,if->i", member.factors, member.factors) for member in self.members]
        lengths: Floats = np.sqrt(np.mean(squares, axis=0) + 1e-30)
        return lengths


def _check_budget(weights: Matrix, params: ImplicitAlsParams, context: Context) -> None:
    (users, items), width = weights.shape, padded_width(params.factors)
    rows = 2 * users + (2 + params.ensemble) * items + max(users, items)
    context.require_memory(4 * width * rows + 16 * weights.nnz, "Lower factors or ensemble")
    each_pass = width * (10 * weights.nnz + 3 * width * (users + items))
    if each_pass * params.iterations * params.ensemble > MOST_WORK:
        raise TrainingError("This would train for hours. Lower factors, iterations or ensemble.")


def _default_penalty(boosts: Matrix) -> float:
    """The penalty drops each pattern whose singular value is smaller.

    Pairs scattered at random reach c · (√(pairs a user) + √(pairs an item)).
    """
    if not boosts.nnz:
        return 1.0
    users = np.count_nonzero(np.diff(boosts.indptr))
    noise = np.sqrt(boosts.nnz / users) + np.sqrt(boosts.nnz / boosts.shape[1])
    return float(NOISE_SHARE * (1 + boosts.data.mean()) * noise)


def _converge(solver: Solver, iterations: int, params: ImplicitAlsParams, context: Context) -> list[float]:
    losses: list[float] = []
    for done in range(iterations):
        context.progress(done / iterations)
        losses.append(solver.iterate(1 - params.damping))
        if done and abs(losses[-2] - losses[-1]) < params.tolerance * losses[-2]:
            break
    return losses


def _held_out_errors(
    boosts: Matrix, params: ImplicitAlsParams, penalty: float, context: Context
) -> list[float]:
    """After each pass, the share of held-out pairs that score no higher than a random item."""
    random, pairs = np.random.default_rng(params.seed), boosts.tocoo()
    held = np.zeros(pairs.nnz, np.bool_)
    held[random.choice(pairs.nnz, min(int(pairs.nnz * params.holdout), MOST_HELD_OUT), replace=False)] = True
    users, items = pairs.row[held], pairs.col[held]
    rivals = random.integers(boosts.shape[1], size=len(items))
    kept = csr_array((pairs.data[~held], (pairs.row[~held], pairs.col[~held])), boosts.shape)
    solver, identity = Solver(kept, params.factors, penalty, params.seed, context), np.eye(params.factors)
    errors: list[float] = []
    while len(errors) < params.iterations and (not errors or len(errors) - np.argmin(errors) <= PATIENCE):
        context.progress(len(errors) / params.iterations)
        solver.iterate(1 - params.damping)
        x, y = solver.users.factors(identity), solver.items.factors(identity)
        errors.append(float(np.mean(np.einsum("pf,pf->p", x[users], y[items] - y[rivals]) <= 0)))
    return errors
