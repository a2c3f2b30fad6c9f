import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.item_knn import LONGEST_HISTORY, ItemKnn, ItemKnnParams
from app.algorithms.selection import NO_SCORE
from app.errors import TrainingError
from tests.algorithms import plain_neighbours as plain
from tests.algorithms.datasets import dataset_of, query_for

OPTIONS = [*plain.OPTIONS, {"similarity": "adjusted_cosine"}]


def fit(data, **params):
    return ItemKnn.fit(data, ItemKnnParams(**{"shrinkage": 0, **params}), Context())


def similarities(model, data):
    count = data.item_count
    return np.array(
        [plain.spread(model.similar(i, data, np.arange(count) != i, count), count) for i in range(count)]
    )


@pytest.mark.parametrize(("combine", "expected"), [("mean", 4.5), ("weighted", 4.6502)])
def test_the_textbook_example(combine, expected):
    data = plain.ratings_of(plain.TEXTBOOK)
    model, alice = fit(data, similarity="adjusted_cosine", k=2, combine=combine), query_for(data, 0)
    assert similarities(model, data)[4] == pytest.approx([0.8049, 0, 0, 0.4331, 0], abs=1e-4)
    assert model.predict(alice, data, np.array([4], np.int32)) == pytest.approx([expected], abs=1e-4)
    assert model.top(alice, data, np.arange(5) == 4, 1).scores == pytest.approx([expected], abs=1e-4)
    assert [reason.items for reason in model.explainer(alice, data)(4)] == [(0,), (3,)]


@pytest.mark.parametrize("combine", ["mean", "weighted", "adjusted"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_ratings_follow_the_formulas(options, combine):
    table, options = plain.random_table(-10, 10), {**options, "k": 4, "combine": combine}
    data, expected = plain.ratings_of(table), plain.rating_similarities(table.T, options)
    model = fit(data, **options)
    np.testing.assert_allclose(similarities(model, data), expected, atol=1e-5)
    for user in range(3):
        ratings = [plain.prediction(table.T, expected, item, user, options) for item in range(20)]
        predicted = model.predict(query_for(data, user), data, np.arange(20, dtype=np.int32))
        np.testing.assert_allclose(predicted, ratings, atol=1e-3)


def test_by_default_neighbours_adjust_what_both_biases_expect():
    table, options = plain.random_table(-10, 10), {"similarity": "pearson", "k": 4, "shrinkage": 5}
    data, items = plain.ratings_of(table), np.arange(20, dtype=np.int32)
    known = table.T, plain.expected_ratings(table).T, plain.rating_similarities(table.T, options)
    ratings = [plain.baseline_prediction(*known, item, 0, 4) for item in items]
    np.testing.assert_allclose(
        fit(data, **options).predict(query_for(data, 0), data, items), ratings, atol=1e-3
    )


@pytest.mark.parametrize("filled", [0.12, 0.6])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_interest_follows_the_formulas(options, filled):
    table = plain.random_table(0, 1, 40, 50, filled)
    # Everyone has an item and every item a customer.
    table[np.arange(50) % 40, np.arange(50)] = 1
    data, weights = plain.events_of(table)
    expected, model = plain.interest_similarities(weights.T, options), fit(data, **options)
    np.testing.assert_allclose(similarities(model, data), expected, atol=1e-5)
    scores = np.log2(1 + weights[0]) @ expected ** options.get("amplification", 1)
    np.testing.assert_allclose(np.maximum(model.scores(query_for(data, 0), data), 0), scores, atol=1e-4)


@pytest.mark.parametrize("similarity", ["cosine", "pearson", "jaccard"])
def test_long_histories_counted_as_bits_give_the_same_similarities(similarity):
    random = np.random.default_rng(0)
    bought = random.random((200, 50)) < random.uniform(0, 0.6, (200, 1))
    bought[:, 0] |= ~bought.any(axis=1)
    data, options = dataset_of(*np.nonzero(bought)), {"similarity": similarity}
    expected = plain.interest_similarities(data.interactions.toarray().T.astype(float), options)
    np.testing.assert_allclose(similarities(fit(data, **options), data), expected, atol=1e-5)


@pytest.mark.parametrize("k", [1, 2, 7, 30])
def test_exactly_the_k_nearest_are_kept_even_among_ties(k):
    users, items = np.nonzero(np.random.default_rng(0).random((12, 60)) < 0.3)
    data = dataset_of(users, items)
    every = np.sort(similarities(fit(data, similarity="cosine", k=60), data))
    kept = np.sort(similarities(fit(data, similarity="cosine", k=k), data))
    np.testing.assert_array_equal(kept[:, -k:], every[:, -k:])
    assert not kept[:, :-k].any()


def test_an_item_that_two_people_rated_is_predicted_but_not_listed():
    table = plain.random_table(1, 5)
    table[:, 0] = [np.nan, 5, 4.9, *[np.nan] * 27]
    data = plain.ratings_of(table)
    query, model = query_for(data, 0), fit(data, similarity="cosine")
    assert np.isfinite(model.predict(query, data, np.array([0], np.int32))).all()
    assert model.scores(query, data)[0] == NO_SCORE
    assert fit(data, similarity="cosine", min_support=2).scores(query, data)[0] > NO_SCORE


def test_a_disliked_item_is_no_reason_for_its_neighbours():
    data = dataset_of([0, 0, 1, 1, 2, 2], [0, 1, 2, 3, 0, 2], ratings=[5, 5, 5, 5, 1, 5])
    assert fit(data).top(query_for(data, 2), data, np.ones(4, bool), 4).items.tolist() == [3]


@pytest.mark.parametrize("ratings", [False, True])
def test_a_robot_makes_no_neighbours(ratings):
    count = LONGEST_HISTORY + 1
    users, items = [0] * count + [1, 1], [*range(count), 7, 9]
    data = dataset_of(users, items, ratings=[5] * len(users) if ratings else None)
    model = fit(data, similarity="cosine")
    assert model.similar(7, data, np.ones(count, bool), 10).items.tolist() == [9]


def test_neighbours_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(TrainingError, match="fewer neighbours"):
        ItemKnn.fit(plain.ratings_of(plain.TEXTBOOK), ItemKnnParams(), Context(memory_bytes=100))
