import numpy as np
import pytest

from app.algorithms.contract import Query
from app.algorithms.mf_bayes import Side
from tests.algorithms.datasets import START, dataset_of, tastes
from tests.algorithms.ratings import NOISE, fit, from_table, planted, unknown_rmse

TRUTH, TABLE = planted()
DATA = from_table(TABLE)


def test_the_noise_is_learned_whatever_the_starting_penalty():
    for penalty in (0.1, 100):
        losses = fit("mf_bayes", DATA, factors=4, regularization=penalty).report["loss"]
        assert np.mean(losses[-50:]) ** 0.5 == pytest.approx(NOISE, rel=0.12)


def test_damped_draws_sample_the_same_posterior():
    free, damped = (
        fit("mf_bayes", DATA, factors=2, iterations=300, damping=d).report["loss"] for d in (0, 0.6)
    )
    assert np.mean(damped[150:]) == pytest.approx(np.mean(free[150:]), rel=0.02)


def test_far_too_many_factors_do_not_overfit():
    few, many = (unknown_rmse(fit("mf_bayes", DATA, factors=k), DATA, TRUTH, TABLE) for k in (2, 40))
    assert many < few + 0.05


def test_the_drawn_prior_finds_the_effects_and_the_covariance():
    random = np.random.default_rng(0)
    traits, effects = random.standard_normal((5000, 3), np.float32), np.array([[1, 0], [0, -2], [0.5, 0.5]])
    covariance = np.array([[0.5, 0.2], [0.2, 0.3]])
    vectors = traits @ effects + random.multivariate_normal([0, 0], covariance, 5000)
    side = Side(None, traits, vectors.astype(np.float32), 1)
    side.draw_prior(random)
    assert side.effects == pytest.approx(effects, abs=0.05)
    assert np.linalg.inv(side.precision) == pytest.approx(covariance, abs=0.04)


def test_purchases_alone_give_a_customer_personal_ratings():
    data, items = tastes(), np.arange(40, 60, dtype=np.int32)
    buyer = Query(dataset_of([0] * 6, [1, 5, 9, 13, 17, 21]).actions, START)
    ratings = fit("mf_bayes", data, factors=7).predict(buyer, data, items)
    assert ratings[items % 4 == 1].min() > ratings[items % 4 != 1].max()
    assert np.isnan(fit("mf_bayes", data, iterations=5, implicit=False).predict(buyer, data, items)).all()


def test_chains_share_the_kept_samples():
    model = fit("mf_bayes", DATA, factors=2, iterations=20, samples=6, ensemble=2)
    assert model.vectors.shape == (TABLE.shape[1], 6, 3)
