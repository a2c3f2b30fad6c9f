"""ease, rp3beta and sequence against their formulas in plain NumPy."""

import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.ease import Ease, EaseParams
from app.algorithms.links import MOST_ACTIONS, Links
from app.algorithms.rp3beta import Rp3beta, Rp3betaParams
from app.algorithms.sequence import Sequence, SequenceParams
from app.errors import TrainingError
from app.records import DAY
from tests.algorithms.datasets import START, dataset_of

USERS, ITEMS = 150, 40


def scattered():
    """Each customer's items in a random order, and the same as a 0/1 table."""
    random = np.random.default_rng(0)
    chances = 1 / np.arange(3, ITEMS + 3)
    lists = [
        random.choice(ITEMS, random.integers(1, 12), replace=False, p=chances / chances.sum())
        for _ in range(USERS)
    ]
    data = dataset_of(np.arange(USERS).repeat([*map(len, lists)]), np.concatenate(lists))
    return lists, data, data.interactions.toarray().astype(np.float64)


def dense(model):
    table = np.zeros((model.links.item_count,) * 2)
    for item, row in enumerate(table):
        linked, weights = model.links.row(item)
        assert (np.diff(np.abs(weights)) <= 0).all()
        row[linked] = weights
    return table


def off_diagonal(table):
    return table - np.diag(table.diagonal())


@pytest.mark.parametrize(("dropout", "damping"), [(0, 0), (2, 0.5)])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(dropout, damping):
    _, data, bought = scattered()
    sizes = bought.sum(axis=1)
    counts = sizes**-damping * sizes.sum() / (sizes ** (1 - damping)).sum()
    gram, expected = bought.T * counts @ bought, np.zeros((ITEMS, ITEMS))
    penalised = gram + np.diag(7 + dropout * gram.diagonal())
    for item in range(ITEMS):
        others = np.arange(ITEMS) != item
        expected[others, item] = np.linalg.solve(penalised[others][:, others], gram[others, item])
    model = Ease.fit(data, EaseParams(regularization=7, dropout=dropout, activity_damping=damping), Context())
    np.testing.assert_allclose(dense(model), expected, atol=2e-4)
    scores = model.scores(Query(data.history(3), START), data)
    np.testing.assert_allclose(np.nan_to_num(scores, neginf=0), bought[3] @ expected, atol=5e-4)


def test_ease_in_blocks_finds_nearly_all_links_of_the_exact_solution():
    random = np.random.default_rng(0)
    users = np.arange(2000).repeat(4)
    data = dataset_of(users, users % 20 * 10 + random.integers(10, size=len(users)))
    exact, blocked = (Ease.fit(data, EaseParams(exact_items=size), Context()) for size in (200, 60))
    assert exact.report["blocks"] == 1 < blocked.report["blocks"]
    # A block's edge can cut a few links of a group.
    assert np.mean(np.abs(dense(blocked) - dense(exact))[dense(exact) > 0.005] < 0.002) > 0.95


def test_ease_refuses_a_dense_matrix_beyond_the_budget():
    with pytest.raises(TrainingError, match="exact_items"):
        Ease.fit(scattered()[1], EaseParams(neighbours=1), Context(memory_bytes=2_500))


def test_rp3beta_is_a_walk_through_customers_held_back_by_popularity():
    _, data, bought = scattered()
    popularity = bought.sum(axis=0)
    there, back = (bought / popularity).T, bought / bought.sum(axis=1, keepdims=True)
    expected = off_diagonal(there**0.7 @ back**0.7 / popularity**0.4)
    model = Rp3beta.fit(data, Rp3betaParams(alpha=0.7, beta=0.4), Context())
    np.testing.assert_allclose(dense(model), expected, rtol=1e-4)
    few = dense(Rp3beta.fit(data, Rp3betaParams(alpha=0.7, beta=0.4, neighbours=3), Context()))
    np.testing.assert_allclose(np.sort(few)[:, -4:], np.sort(expected)[:, -4:] * [0, 1, 1, 1], rtol=1e-4)


def test_sequence_counts_what_follows_within_the_window():
    lists, data, bought = scattered()
    expected, popularity = np.zeros((ITEMS, ITEMS)), bought.sum(axis=0)
    for items in lists:
        for at, item in enumerate(items):
            for steps, later in enumerate(items[at + 1 : at + 4]):
                expected[item, later] += 0.6**steps
                expected[later, item] += 0.25 * 0.6**steps
    expected = expected / np.sqrt(popularity)[:, None] / popularity**0.2
    model = Sequence.fit(data, SequenceParams(window=3, decay=0.6, backward=0.25, beta=0.2), Context())
    np.testing.assert_allclose(dense(model), expected, rtol=1e-4)
    scores = model.scores(Query(dataset_of([0] * 4, [9, 5, 2, 7]).actions, START), data)
    np.testing.assert_allclose(
        np.nan_to_num(scores, neginf=0), [1, 0.6, 0.36] @ expected[[7, 2, 5]], rtol=1e-4
    )


@pytest.mark.parametrize("algorithm", [Ease, Rp3beta, Sequence])
def test_with_a_half_life_a_recent_habit_outweighs_an_older_and_larger_one(algorithm):
    """Thirty customers went from item 0 to item 1 long ago, and ten from 0 to 2 lately."""
    days = np.repeat([0, 100], [60, 20])
    data = dataset_of(np.arange(40).repeat(2), [0, 1] * 30 + [0, 2] * 10, times=START + days * DAY)
    for half_life, strongest in ((None, 1), (10, 2)):
        model = algorithm.fit(data, algorithm.params_type(half_life_days=half_life), Context())
        assert model.links.row(0).items[0] == strongest


@pytest.mark.parametrize("algorithm", [Ease, Rp3beta, Sequence])
def test_only_the_latest_actions_of_an_endless_history_are_learned_from(algorithm):
    items = [0, 1] + [2, 3] * (MOST_ACTIONS // 2)
    links = dense(algorithm.fit(dataset_of([0] * len(items), items), algorithm.params_type(), Context()))
    assert links[2, 3] > 0
    assert not links[:2].any()


def test_a_link_is_found_only_among_the_first_of_its_row():
    links = Links(np.int32([0, 3, 4]), np.int32([5, 6, 7, 7]), np.float32([4, 3, 2, 1]))
    sources = np.int32([1, 0, 9])
    assert links.toward(sources, 7).tolist() == links.toward(sources, 7, first=3).tolist() == [1, 2, 0]
    assert links.toward(sources, 7, first=2).tolist() == [1, 0, 0]
