"""The loop and the guards that the four factorizations share."""

import numpy as np
import pytest

from app.algorithms.least_squares import solving_work
from app.errors import TrainingError
from tests.algorithms.datasets import dataset_of, query_for
from tests.algorithms.ratings import fit, from_table, planted, predicted_table, unknown_rmse

TRUTH, TABLE = planted(density=0.3)
DATA = from_table(TABLE)
OVERFITTING = {
    "mf_sgd": {"factors": 30, "iterations": 300, "regularization": 0, "learning_rate": 0.03},
    "mf_als": {"factors": 6, "iterations": 60, "regularization": 0.01},
}
every_factorization = pytest.mark.parametrize("name", ["mf_sgd", "mf_als", "mf_bayes", "svd"])


def error(name, **params):
    return unknown_rmse(fit(name, DATA, **params), DATA, TRUTH, TABLE)


@every_factorization
def test_the_loss_is_reported_for_each_iteration_and_falls(name):
    report = fit(name, DATA, factors=4, iterations=15).report
    assert report["iterations"] == len(report["loss"]) == 15
    assert report["loss"][-1] < report["loss"][0]


@every_factorization
def test_tolerance_ends_a_run_that_has_settled(name):
    losses = fit(name, DATA, factors=4, iterations=200, tolerance=0.02).report["loss"]
    changes = np.abs(np.diff(losses)) / losses[1:]
    assert changes[-1] < 0.02 <= changes[:-1].min(initial=1)


@every_factorization
def test_damped_steps_lower_the_loss_more_slowly(name):
    full, damped = (fit(name, DATA, factors=4, iterations=2, damping=d).report["loss"] for d in (0, 0.9))
    assert damped[-1] > full[-1]


@every_factorization
def test_early_stopping_refits_with_the_best_number_of_passes(name):
    model = fit(name, DATA, factors=4, iterations=40, holdout=0.2)
    best = int(np.argmin(model.report["holdout_rmse"])) + 1
    plain = model.params.model_dump() | {"iterations": best, "holdout": 0}
    assert np.array_equal(model.vectors, fit(name, DATA, **plain).vectors)


@every_factorization
def test_the_seed_alone_decides_the_model(name):
    first, again, other = (fit(name, DATA, factors=4, iterations=3, seed=seed).vectors for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@every_factorization
def test_all_guards_together_work_on_two_ratings(name):
    data = dataset_of([0, 1], [0, 0], ratings=[2, 4])
    model = fit(name, data, holdout=0.5, damping=0.5, ensemble=3, tolerance=0.1)
    assert np.isfinite(predicted_table(model, data)).all()


@pytest.mark.parametrize("name", OVERFITTING)
@pytest.mark.parametrize("guard", ["holdout", "ensemble", "damping"])
def test_each_guard_lessens_overfitting(name, guard):
    # Exact steps are taken half way: at a tenth, they are still undoing their random start when the run ends.
    strength = {"holdout": 0.2, "ensemble": 6, "damping": 0.5 if name == "mf_als" else 0.9}[guard]
    assert error(name, **OVERFITTING[name], **{guard: strength}) < error(name, **OVERFITTING[name])


@pytest.mark.parametrize("name", ["mf_sgd", "mf_als"])
def test_without_biases_none_is_learned_or_folded_in(name):
    model = fit(name, DATA, biases=False)
    customer = model.customer(query_for(DATA, 0))
    assert np.abs([*model.vectors[..., -1].ravel(), *customer[:, -1]]).max() < 1e-9
    assert np.abs(customer[:, :-1]).max() > 0.01


def test_hours_of_work_are_refused_at_once():
    with pytest.raises(TrainingError, match="Lower factors, iterations or ensemble"):
        fit("mf_als", DATA, factors=512, iterations=5000, ensemble=16)


def test_the_fits_that_choose_a_penalty_count_as_work(monkeypatch):
    monkeypatch.setattr(
        "app.algorithms.factor_training.MOST_WORK", 2 * solving_work(DATA.ratings.nnz, 190, 5)
    )
    assert fit("mf_als", DATA, factors=4, iterations=1, regularization=1).report["iterations"] == 1
    with pytest.raises(TrainingError, match="too long"):
        fit("mf_als", DATA, factors=4, iterations=1)
