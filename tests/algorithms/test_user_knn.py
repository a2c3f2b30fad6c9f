import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.selection import NO_SCORE
from app.algorithms.user_knn import UserKnn, UserKnnParams
from tests.algorithms import plain_neighbours as plain
from tests.algorithms.datasets import START, dataset_of, query_for


def model_with(**params):
    return UserKnn(params=UserKnnParams(**{"shrinkage": 0, **params}))


def similarities(model, data, user):
    return plain.spread(model.similar_users(query_for(data, user), data, 100), data.customer_count)


@pytest.mark.parametrize(("combine", "expected"), [("mean", 4.0), ("adjusted", 4.8720)])
def test_the_textbook_example(combine, expected):
    data = plain.ratings_of(plain.TEXTBOOK)
    model, alice = model_with(similarity="pearson", k=2, combine=combine), query_for(data, 0)
    assert similarities(model, data, 0) == pytest.approx([0, 0.8528, 0.7071, 0, 0], abs=1e-4)
    assert model.predict(alice, data, np.array([4], np.int32)) == pytest.approx([expected], abs=1e-4)
    assert model.top(alice, data, np.arange(5) == 4, 1).scores == pytest.approx([expected], abs=1e-4)
    for reasons in (model.explainer(alice, data)(4), model.rating_explainer(alice, data)(4)):
        assert [reason.user for reason in reasons if reason.kind == "user"] == [1, 2]
        assert sum(reason.share for reason in reasons) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("combine", ["mean", "weighted", "adjusted"])
@pytest.mark.parametrize("options", plain.OPTIONS, ids=str)
def test_ratings_follow_the_formulas(options, combine):
    table, options = plain.random_table(-10, 10), {**options, "k": 4, "combine": combine}
    data, expected = plain.ratings_of(table), plain.rating_similarities(table, options)
    model, items = model_with(min_support=1, **options), np.array([3, *range(20)], np.int32)
    for user in range(3):
        np.testing.assert_allclose(similarities(model, data, user), expected[user], atol=1e-5)
        ratings = [plain.prediction(table, expected, user, item, options) for item in items]
        np.testing.assert_allclose(model.predict(query_for(data, user), data, items), ratings, atol=1e-3)
        scores = model.score(query_for(data, user), data, items)
        np.testing.assert_allclose(scores, np.nan_to_num(ratings, nan=NO_SCORE), atol=1e-3)


def test_by_default_neighbours_adjust_what_both_biases_expect():
    table, options = plain.random_table(-10, 10), {"similarity": "pearson", "k": 4, "shrinkage": 5}
    data, items = plain.ratings_of(table), np.arange(20, dtype=np.int32)
    model, query = UserKnn.fit(data, UserKnnParams(min_support=1, **options), Context()), query_for(data, 0)
    known = table, plain.expected_ratings(table), plain.rating_similarities(table, options)
    ratings = [plain.baseline_prediction(*known, 0, item, 4) for item in items]
    np.testing.assert_allclose(model.predict(query, data, items), ratings, atol=1e-3)
    np.testing.assert_allclose(model.score(query, data, items), ratings, atol=1e-3)


def test_an_item_newer_than_the_model_is_measured_from_the_overall_mean():
    table = np.array([[5, 1, np.nan], [5, 1, 5]])
    model = UserKnn.fit(plain.ratings_of(table[:, :2]), UserKnnParams(shrinkage=0), Context())
    data, offset = plain.ratings_of(table), 2 / 13
    predicted = model.predict(query_for(data, 0), data, np.array([2], np.int32))
    assert predicted == pytest.approx([3 + (5 - 3 - offset) / 1.2], abs=1e-4)


@pytest.mark.parametrize("options", plain.OPTIONS, ids=str)
def test_interest_follows_the_formulas(options):
    data, weights = plain.events_of(plain.random_table(0, 1))
    expected, model = plain.interest_similarities(weights, options)[0], model_with(**options)
    np.testing.assert_allclose(similarities(model, data, 0), expected, atol=1e-5)
    influence = expected ** options.get("amplification", 1)
    scores = np.maximum(model.scores(query_for(data, 0), data), 0)
    np.testing.assert_allclose(scores, influence @ weights / influence.sum(), atol=1e-5)


def test_a_neighbours_latest_rating_counts_in_whatever_order_it_is_read(monkeypatch):
    times = START + np.array([0, 0, 0, 0, 1, 2])
    data = dataset_of([0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 2, 2], ratings=[5, 1, 4, 2, 5, 2], times=times)
    # An audience comes in no stated order.
    both = np.concatenate((data.actions, data.actions[-1:]))
    both["time"][-1], both["rating"][-1] = START + 1, 5
    monkeypatch.setattr(Dataset, "audience", lambda _, items: both[np.isin(both["item"], items)])
    predicted = model_with(combine="mean").predict(query_for(data, 0), data, np.array([2], np.int32))
    assert predicted.tolist() == [2]


def test_guests_and_the_customer_are_not_neighbours():
    data = dataset_of([0, 0, 1, -1, -1], [0, 1, 0, 0, 1], baskets=[0, 0, 0, 9, 9])
    assert UserKnn(params=UserKnnParams()).similar_users(query_for(data, 0), data, 5).items.tolist() == [1]


def test_one_like_is_enough_to_find_similar_users():
    data = dataset_of([0, 1, 2], [0, 0, 1], ratings=[5, 5, 5])
    assert UserKnn(params=UserKnnParams()).similar_users(query_for(data, 0), data, 5).items.tolist() == [1]


def test_an_item_that_two_neighbours_rated_is_not_listed():
    table = np.array([[5, 1, np.nan, np.nan], [5, 1, 5, 4], [4, 2, 5, 4], [5, 2, np.nan, 4]])
    data = plain.ratings_of(table)
    assert model_with(similarity="pearson").top(
        query_for(data, 0), data, np.arange(4) > 1, 2
    ).items.tolist() == [3]


@pytest.mark.parametrize("similarity", ["pearson", "jaccard", "minkowski"])
def test_customers_asked_about_together_get_what_each_gets_alone(similarity, monkeypatch):
    data = plain.ratings_of(plain.random_table(1, 5, users=200, items=60, filled=0.06))
    model, queries = model_with(similarity=similarity, k=3), [query_for(data, user) for user in range(40)]
    items = [np.arange(user, 60, 3, dtype=np.int32) for user in range(40)]
    alone = np.concatenate([model.predict(q, data, wanted) for q, wanted in zip(queries, items, strict=True)])
    monkeypatch.setattr("app.algorithms.nearest_users.READ_AT_ONCE", 7)
    assert np.isfinite(alone).sum() > 20
    np.testing.assert_allclose(np.concatenate(model.predict_many(queries, data, items)), alone, atol=1e-6)


def test_of_equally_near_neighbours_exactly_k_count():
    data = plain.ratings_of(np.array([[5, 1, np.nan], *([5, 1, rating] for rating in (1, 2, 3, 4, 5))]))
    model = model_with(similarity="pearson", k=2, combine="mean")
    assert model.predict(query_for(data, 0), data, np.array([2], np.int32)).tolist() == [1.5]


def test_a_neighbour_who_rates_everything_the_same_has_no_correlation():
    data = plain.ratings_of(np.array([np.linspace(1, 5, 50), np.full(50, 3.7), np.linspace(2, 3, 50)]))
    assert similarities(model_with(similarity="pearson"), data, 0) == pytest.approx([0, 0, 1], abs=1e-5)


@pytest.mark.parametrize("similarity", ["auto", "pearson"])
def test_a_list_reads_a_bounded_number_of_events_and_still_follows_the_taste(similarity, monkeypatch):
    users, items = np.indices((400, 200)).reshape(2, -1)
    known = (users > 0) | (items >= 10)
    data = dataset_of(users[known], items[known], ratings=np.where((users + items) % 2, 1, 5)[known])
    sizes = []
    for name in ("audience", "histories"):

        def counted(self, keys, read=getattr(Dataset, name)):  # noqa: B008
            sizes.append(len(actions := read(self, keys)))
            return actions

        monkeypatch.setattr(Dataset, name, counted)
    model = UserKnn(params=UserKnnParams(similarity=similarity, max_events=40_000))
    listed = model.top(query_for(data, 0), data, np.arange(200) < 10, 5).items
    assert sorted(listed) == [0, 2, 4, 6, 8]
    assert 30_000 < sum(sizes) <= 40_000


def test_wholesalers_who_share_everything_do_not_crowd_out_the_nearest_customer():
    pairs = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 3)]
    pairs += [(user, item) for user in range(2, 12) for item in range(300)]
    data = dataset_of(*zip(*pairs, strict=True))
    model = UserKnn.fit(data, UserKnnParams(candidates=3, k=3), Context())
    assert model.similar_users(query_for(data, 0), data, 1).items.tolist() == [1]
