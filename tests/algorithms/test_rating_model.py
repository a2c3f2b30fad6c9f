"""What all six rating predictors must do."""

from functools import cache

import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.table import algorithm_named, parse_params
from app.errors import TrainingError
from tests.algorithms.datasets import START, dataset_of, query_for
from tests.algorithms.ratings import fit, from_table, planted, predicted_table, scale, stranger, unknown_rmse

# The most RMSE against the planted truth. The items' means have about 0.8.
BOUNDS = {"mf_bayes": 0.18, "mf_als": 0.25, "mf_sgd": 0.3, "svd": 0.55, "naive_bayes": 0.5, "clusters": 0.45}
TRUTH, TABLE = planted()
ITEMS = np.arange(TABLE.shape[1], dtype=np.int32)

pytestmark = pytest.mark.parametrize("name", BOUNDS)


@cache
def fitted(name):
    data = from_table(TABLE)
    return fit(name, data), data


def test_planted_tastes_are_recovered(name):
    assert unknown_rmse(*fitted(name), TRUTH, TABLE) < BOUNDS[name]


@pytest.mark.parametrize(("lowest", "highest"), [(0, 10), (-10, 10)])
def test_the_same_defaults_serve_any_scale(name, lowest, highest):
    def moved(ratings):
        return lowest + (ratings - 1) * (highest - lowest) / 4

    data = from_table(moved(TABLE), feedback=scale(lowest, highest))
    expected = moved(predicted_table(*fitted(name)))
    assert np.abs(predicted_table(fit(name, data), data) - expected).mean() < 0.01 * (highest - lowest)


def test_a_new_customers_latest_ratings_count_at_once(name):
    model, data = fitted(name)
    fan = int(TRUTH.std(axis=1).argmax())
    earlier, later = 6 - TRUTH[fan, :25], TRUTH[fan, :25]
    before = model.predict(stranger(ITEMS[:25], earlier), data, ITEMS[25:])
    after = model.predict(stranger([*ITEMS[:25], *ITEMS[:25]], [*earlier, *later]), data, ITEMS[25:])
    assert np.array_equal(after, model.predict(stranger(ITEMS[:25], later), data, ITEMS[25:]))
    assert np.corrcoef(after, TRUTH[fan, 25:])[0, 1] > 0.8
    assert np.corrcoef(before, TRUTH[fan, 25:])[0, 1] < 0


def test_shares_add_up_to_the_predicted_rating(name):
    _, table = planted(users=60, items=90, density=0.8)
    data = from_table(table)
    model, query = fit(name, data), query_for(data, 3)
    for item, rating in enumerate(model.predict(query, data, ITEMS[:5])):
        reasons = model.rating_explainer(query, data)(item)
        assert sum(reason.share for reason in reasons) == pytest.approx(rating, abs=1e-3)


def test_an_item_with_few_ratings_is_predicted_but_not_listed(name):
    table = np.column_stack((TABLE, [5, 5] + [np.nan] * (len(TABLE) - 2)))
    data, rare, allowed = from_table(table), len(ITEMS), np.ones(len(ITEMS) + 1, bool)
    model, query = fit(name, data), query_for(data, 7)
    assert sorted(model.top(query, data, allowed, 99).items) == ITEMS.tolist()
    assert np.isfinite(model.predict(query, data, np.array([rare], np.int32))).all()
    assert rare in fit(name, data, min_support=2).top(query, data, allowed, 99).items


def test_without_ratings_there_is_no_evidence(name):
    data = dataset_of([0, 0, 1], [0, 1, 1])
    model, query = fit(name, data), stranger([0], [5])
    assert np.isnan(model.predict(query, data, ITEMS[:3])).all()
    assert not len(model.top(query, data, np.ones(2, bool), 2).items)
    assert model.rating_explainer(query, data)(1) == []


def test_an_empty_history_is_left_to_the_fallback(name):
    model, data = fitted(name)
    assert np.isnan(model.predict(Query(data.actions[:0], START), data, ITEMS)).all()


def test_a_fit_past_the_memory_budget_is_refused(name):
    with pytest.raises(TrainingError, match="budget"):
        algorithm_named(name).fit(from_table(TABLE), parse_params(name, {}), Context(memory_bytes=1000))
