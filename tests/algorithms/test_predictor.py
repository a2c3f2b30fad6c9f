import numpy as np

from app.algorithms import predictor
from app.algorithms.context import Context
from app.algorithms.predictor import fit_best_predictor
from app.algorithms.rating_validation import hold_out
from tests.algorithms.datasets import dataset_of, tastes
from tests.algorithms.ratings import from_table, planted, unknown_rmse

TRUTH, TABLE = planted()


def test_too_few_ratings_give_no_model():
    assert fit_best_predictor(from_table(TABLE[:3, :6]), Context()) is None
    assert fit_best_predictor(dataset_of(range(99), range(99)), Context()) is None


def test_the_winner_is_refitted_on_all_ratings_and_the_comparison_reported():
    data = from_table(TABLE)
    model = fit_best_predictor(data, Context())
    errors = {trial["algorithm"]: trial["rmse"] for trial in model.report["compared"]}
    assert errors["mf_bayes"] < errors["mf_als"] < errors["popular"]
    assert (model.report["algorithm"], model.report["ratings"]) == ("mf_bayes", data.ratings.nnz)
    assert unknown_rmse(model, data, TRUTH, TABLE) < 0.2


def test_with_one_rating_a_customer_the_items_means_serve():
    data = dataset_of(range(40), [0, 1] * 20, ratings=[5, 2] * 20)
    assert fit_best_predictor(data, Context()).name == "popular"


def test_past_the_limit_some_customers_are_learned_from_and_all_are_served(monkeypatch):
    monkeypatch.setattr(predictor, "MOST_RATINGS", 1500)
    data = from_table(TABLE)
    model = fit_best_predictor(data, Context())
    assert 1500 <= model.report["ratings"] < 1540
    assert unknown_rmse(model, data, TRUTH, TABLE) < 0.25


def test_a_held_out_pair_leaves_no_trace_and_no_customer_is_emptied():
    data = tastes()
    held = hold_out(data, 1, seed=0, most_customers=50)
    pairs = set(zip(held.users.tolist(), held.items.tolist(), strict=True))
    assert len(pairs) == 50 * 13 == data.ratings.nnz - held.rest.ratings.nnz
    assert not pairs & set(held.rest.actions[["user", "item"]].tolist())
    assert np.diff(held.rest.ratings.indptr).min() == 1
    assert np.array_equal(held.ratings, data.ratings[held.users, held.items])
