"""The training loop of every rating factorization, with its three guards against overfitting."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.kernel import Floats, Ints
from app.algorithms.rating_model import RatingParams
from app.algorithms.rating_table import RatedItems, RatingTable
from app.algorithms.rating_validation import hold_out
from app.errors import TrainingError

# Early stopping ends after this many iterations with no gain.
PATIENCE = 8
# Multiplications: about half an hour on a small machine.
MOST_WORK = 6e13


def factors_field(default: int) -> Any:
    return Field(default, ge=1, le=512, description="How many numbers describe an item, beside its bias.")


def iterations_field(default: int) -> Any:
    return Field(default, ge=1, le=5000, description="The most passes over the ratings.")


class FactorParams(RatingParams):
    factors: int = factors_field(31)
    iterations: int = iterations_field(20)
    tolerance: float = Field(
        0, ge=0, le=1, description="Stop once a pass changes the loss by less than this share; 0 never does."
    )
    damping: float = Field(0, ge=0, le=0.99, description="The share of each step that is held back.")
    holdout: float = Field(
        0,
        ge=0,
        le=0.5,
        description="The share of ratings held out to find the best number of passes, before a fit on all.",
    )
    ensemble: int = Field(1, ge=1, le=16, description="How many runs from different starts are averaged.")
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Chooses the random start.")


class Decomposition(NamedTuple):
    """Item vectors, and the prior under which a customer is fitted to them (see `least_squares`)."""

    vectors: Floats
    precision: Floats
    # traits × width. A customer's pull is the product of their traits with this.
    pulls: Floats


class Trainer(ABC):
    """One run from one random start. The last entry of each vector is its bias."""

    diverged_loss: ClassVar[float] = np.inf
    cure_for_divergence: ClassVar[str] = "Raise regularization"

    def __init__(self, table: RatingTable, params: Any, run: int, context: Context) -> None:
        self.table, self.params, self.context = table, params, context
        self.random = np.random.default_rng([params.seed, run])
        self.start()

    @staticmethod
    @abstractmethod
    def work(ratings: int, rows: int, width: int) -> float:
        """About the multiplications of one step, for this many users and items together."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def step(self) -> float:
        """Makes one pass, and returns the loss per rating."""

    @abstractmethod
    def vectors(self) -> tuple[Floats, Floats]:
        """The users' and the items', as they now stand."""

    @abstractmethod
    def decompositions(self) -> list[Decomposition]: ...

    def newest_weight(self) -> float:
        """How much the current vectors count in the result, against those of earlier steps."""
        return 1.0

    def estimates(self, users: Ints, slots: Ints) -> Floats:
        user_vectors, item_vectors = self.vectors()
        ours, theirs = user_vectors[users], item_vectors[slots]
        estimates: Floats = np.einsum("pf,pf->p", ours[:, :-1], theirs[:, :-1]) + ours[:, -1] + theirs[:, -1]
        return estimates

    def random_vectors(self, count: int, size: float) -> Floats:
        vectors = self.random.standard_normal((count, self.params.factors + 1), np.float32) * np.float32(size)
        vectors[:, -1] = 0
        return vectors


class Trained(NamedTuple):
    rated: RatedItems
    members: list[Decomposition]
    report: dict[str, Any]


def train(method: type[Trainer], table: RatingTable, params: FactorParams, context: Context) -> Trained:
    if not table.by_user.nnz:
        return Trained(table.rated, [], {"ratings": 0, "iterations": 0, "loss": []})
    check_budget(method, table, params, context)
    report: dict[str, Any] = {"ratings": table.by_user.nnz}
    if params.holdout:
        errors = _held_out_errors(method, table, params, context.stage(0, 0.5))
        report["holdout_rmse"], context = errors, context.stage(0.5, 1)
        if errors:
            params = params.model_copy(update={"iterations": int(np.argmin(errors)) + 1})
    members, curves = [], []
    for run in range(params.ensemble):
        stage = context.stage(run / params.ensemble, (run + 1) / params.ensemble)
        trainer = method(table, params, run, stage)
        curves.append([loss * table.rated.spread**2 for loss in _steps(trainer)])
        members += trainer.decompositions()
    return Trained(table.rated, members, report | {"iterations": len(curves[0]), "loss": curves[0]})


def _steps(trainer: Trainer) -> Iterator[float]:
    params, previous = trainer.params, np.inf
    for done in range(params.iterations):
        trainer.context.progress(done / params.iterations)
        loss = trainer.step()
        if not loss < trainer.diverged_loss:
            raise TrainingError(
                f"Training diverged in iteration {done + 1}: the error grew without bound. "
                f"{trainer.cure_for_divergence}."
            )
        yield loss
        if abs(previous - loss) < params.tolerance * loss:
            return
        previous = loss


def _held_out_errors(
    method: type[Trainer], whole: RatingTable, params: FactorParams, context: Context
) -> list[float]:
    """The RMSE after each pass, until it has stopped falling. Empty if no rating can be spared."""
    held = hold_out(whole.data, params.holdout, params.seed)
    table = whole.for_data(held.rest)
    slots = table.rated.slots(held.items)
    known = slots >= 0
    if not known.any():
        return []
    users = np.searchsorted(table.users, held.users[known]).astype(np.int32)
    actual = table.rated.standardized(held.ratings[known])
    trainer, estimates, errors = method(table, params, 0, context), np.zeros(len(actual)), []
    for _ in _steps(trainer):
        estimates += trainer.newest_weight() * (trainer.estimates(users, slots[known]) - estimates)
        errors.append(float(np.sqrt(np.mean((estimates - actual) ** 2))) * table.rated.spread)
        if len(errors) - np.argmin(errors) > PATIENCE:
            break
    return errors


def check_budget(
    method: type[Trainer], table: RatingTable, params: FactorParams, context: Context, fits: int = 1
) -> None:
    (users, items), ratings, width = table.by_user.shape, table.by_user.nnz, params.factors + 1
    rows = 8 * (users + items) + 2 * params.ensemble * items
    context.require_memory(4 * width * rows + 40 * ratings, "Lower factors or ensemble")
    runs = fits * (params.ensemble + (params.holdout > 0))
    if method.work(ratings, users + items, width) * params.iterations * runs > MOST_WORK:
        raise TrainingError("This would train for too long. Lower factors, iterations or ensemble.")
