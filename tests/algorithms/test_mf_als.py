import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.mf_als import BIAS_PENALTY, AlternatingTrainer, MfAlsParams
from app.algorithms.rating_table import RatingTable
from tests.algorithms.datasets import query_for
from tests.algorithms.ratings import fit, from_table, planted, predicted_table, stranger

TABLE = planted()[1]
DATA = from_table(TABLE)


def test_the_loss_is_the_stated_objective_and_never_rises():
    params = MfAlsParams(factors=3, regularization=2, count_exponent=0.5)
    trainer = AlternatingTrainer(RatingTable(DATA), params, 0, Context())
    losses = [trainer.step() for _ in range(8)]
    (users, items), known = trainer.vectors(), ~np.isnan(TABLE)
    standard = (TABLE - np.nanmean(TABLE)) / np.nanstd(TABLE)
    errors = standard - users[:, :-1] @ items[:, :-1].T - users[:, -1:] - items[:, -1]
    squares = known.sum(axis=1) ** 0.5 @ users**2 + known.sum(axis=0) ** 0.5 @ items**2
    objective = np.nansum(errors**2) + 2 * squares @ [1, 1, 1, BIAS_PENALTY]
    assert losses[-1] == pytest.approx(objective / known.sum(), rel=1e-4)
    assert (np.diff(losses) < 0).all()


def test_folding_a_trained_user_in_gives_their_trained_vector():
    trainer = AlternatingTrainer(RatingTable(DATA), MfAlsParams(factors=3, regularization=4), 0, Context())
    for _ in range(6):
        trainer.step()
    customer = fit("mf_als", DATA, factors=3, regularization=4, iterations=5).customer(query_for(DATA, 9))
    assert customer[0] == pytest.approx(trainer.vectors()[0][9], abs=1e-5)


def test_with_no_penalty_enough_factors_reproduce_the_known_ratings():
    data = from_table(TABLE[:8, :8])
    # A trace of a penalty remains, which stops mattering as the two sides reach the same scale.
    model = fit("mf_als", data, factors=8, regularization=0, iterations=300)
    errors = predicted_table(model, data) - TABLE[:8, :8]
    assert np.nanmax(np.abs(errors)) < 0.01


def test_a_ratings_share_is_what_it_adds_beyond_the_items_bias():
    model, target = fit("mf_als", DATA, factors=3), np.array([0], np.int32)
    query = stranger([1, 2, 3], [5, 2, 4])
    (share,) = (reason.share for reason in model.explainer(query, DATA)(0) if reason.items == (1,))
    expected = model.rated.mean + model.rated.spread * model.vectors[1, 0, -1]
    neutral = stranger([1, 2, 3], [expected, 2, 4])
    change = model.predict(query, DATA, target) - model.predict(neutral, DATA, target)
    assert share == pytest.approx(change[0], abs=1e-5)
