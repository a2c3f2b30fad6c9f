import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.implicit_als import ImplicitAls, ImplicitAlsParams
from app.algorithms.implicit_solver import Solver
from app.algorithms.selection import NO_SCORE
from app.errors import TrainingError
from app.records import Kind
from tests.algorithms.datasets import dataset_of, query_for, tastes

PENALTY = 2.0


@pytest.fixture(scope="module")
def data():
    return tastes(80, 40)


def fit(data, **params):
    return ImplicitAls.fit(
        data, ImplicitAlsParams(**{"factors": 6, "regularization": PENALTY, **params}), Context()
    )


def plain_loss(boosts, x, y):
    return np.sum((1 + boosts) * ((boosts > 0) - x @ y.T) ** 2) + PENALTY * (np.sum(x * x) + np.sum(y * y))


def plain_system(boosts, held):
    return held.T * (1 + boosts) @ held + PENALTY * np.eye(held.shape[1]), held.T @ (
        (1 + boosts) * (boosts > 0)
    )


def plain_move(boosts, moving, held, step):
    """Two conjugate-gradient steps reach the best point in the span of two preconditioned residuals."""
    inverse, moved = np.linalg.inv(plain_system(0 * boosts[0], held)[0]), []
    for row, x in zip(boosts, moving, strict=True):
        system, target = plain_system(row, held)
        first = inverse @ (target - system @ x)
        span = np.linalg.qr(np.column_stack([first, inverse @ system @ first]))[0]
        moved.append(
            x + step * span @ np.linalg.solve(span.T @ system @ span, span.T @ (target - system @ x))
        )
    return np.array(moved)


@pytest.mark.parametrize(("factors", "step"), [(6, 1.0), (6, 0.4), (40, 1.0)])
def test_each_pass_and_its_loss_match_plain_numpy(data, factors, step):
    solver, identity = Solver(data.interactions, factors, PENALTY, 0, Context()), np.eye(factors)
    boosts = data.interactions.toarray().astype(float)
    x, y = (side.factors(identity).astype(float) for side in (solver.users, solver.items))
    for _ in range(3):
        x = plain_move(boosts, x, y, step)
        y = plain_move(boosts.T, y, x, step)
        assert solver.iterate(step) == pytest.approx(plain_loss(boosts, x, y), rel=1e-4)
        np.testing.assert_allclose(solver.items.factors(identity), y, atol=1e-3)


@pytest.mark.parametrize("alpha", [0.5, 4, 200])
def test_a_customer_is_folded_in_exactly(data, alpha):
    model = fit(data, alpha=alpha)
    y = model.item_vectors().astype(float)
    visit = dataset_of(
        [0] * 5, [3, 7, 3, 11, 2], kinds=[Kind.PURCHASE, Kind.VIEW, Kind.CART, Kind.CART, Kind.DISLIKE]
    )
    weights = np.zeros(40)
    weights[[3, 7, 11]] = 1.6, 0.15, 0.6
    expected = y @ np.linalg.solve(*plain_system(alpha * np.log2(1 + weights), y))
    np.testing.assert_allclose(model.scores(query_for(visit, 0), data), expected, atol=1e-3)
    assert {reason.items for reason in model.explainer(query_for(visit, 0), data)(15)} == {(3,), (7,), (11,)}


def test_the_loss_falls_until_the_tolerance_is_reached(data):
    losses = np.array(fit(data, iterations=100, tolerance=1e-3).report["loss"])
    gains = -np.diff(losses) / losses[:-1]
    assert (gains[:-1] >= 1e-3).all()
    assert 0 <= gains[-1] < 1e-3
    assert len(fit(data, iterations=40, tolerance=0).report["loss"]) == 40


def test_damping_slows_the_descent(data):
    assert (
        fit(data, iterations=3, damping=0.8).report["loss"][-1] > fit(data, iterations=3).report["loss"][-1]
    )


def test_early_stopping_takes_the_best_pass_on_held_out_pairs(data):
    report = fit(data, iterations=50, tolerance=0, holdout=0.2).report
    assert len(report["holdout_error"]) < 50
    assert report["iterations"] == np.argmin(report["holdout_error"]) + 1
    assert min(report["holdout_error"]) < 0.35


def test_an_ensemble_is_the_mean_of_its_seeds(data):
    query, model = query_for(data, 0), fit(data, ensemble=2, seed=5, iterations=2)
    first, second = (fit(data, seed=seed, iterations=2).scores(query, data) for seed in (5, 6))
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(model.scores(query, data), (first + second) / 2, atol=1e-5)
    shares = [reason.share for reason in model.explainer(query, data)(4)]
    assert sum(shares) == pytest.approx((first[4] + second[4]) / 2, abs=1e-3)


def test_similar_items_go_by_cosine(data):
    model = fit(data)
    unit = model.item_vectors() / np.linalg.norm(model.item_vectors(), axis=1, keepdims=True)
    items, scores = model.similar(0, data, np.arange(40) > 0, 39)
    np.testing.assert_allclose(scores, unit[items] @ unit[0], atol=1e-5)


def test_an_item_that_nobody_wanted_has_no_score():
    data = dataset_of([0, 0, 1], [0, 2, 0], item_count=3)
    assert fit(data).scores(query_for(data, 1), data)[1] == NO_SCORE


@pytest.mark.parametrize("regularization", [1e-3, 1e6])
@pytest.mark.parametrize("alpha", [0, 1000])
def test_extreme_parameters_stay_finite(regularization, alpha):
    data = tastes(8, 12)
    model = fit(data, factors=64, regularization=regularization, alpha=alpha, iterations=60, tolerance=0)
    assert np.isfinite(model.report["loss"]).all()
    assert np.isfinite(model.scores(query_for(data, 0), data)).all()
    assert np.isfinite(model.similar(0, data, np.ones(12, bool), 12).scores).all()


def test_a_fit_past_the_budget_is_refused_before_it_starts():
    data = dataset_of([0], [0], item_count=1_000_000)
    with pytest.raises(TrainingError, match="Lower factors"):
        fit(data, factors=512)
    with pytest.raises(TrainingError, match="hours"):
        ImplicitAls.fit(data, ImplicitAlsParams(factors=512, iterations=1000), Context(memory_bytes=1 << 50))
