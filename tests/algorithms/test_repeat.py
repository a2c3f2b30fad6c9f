import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.repeat import Repeat, RepeatParams
from app.algorithms.selection import NO_SCORE
from app.records import DAY
from tests.algorithms.datasets import START, dataset_of, query_for

USERS, ITEMS, DAYS = 30, 8, 50


def test_scores_follow_the_formula():
    bought = np.random.default_rng(0).random((USERS, DAYS, ITEMS)) < np.linspace(0.01, 0.1, ITEMS)
    users, days, items = bought.nonzero()
    data = dataset_of(users, items, times=START + days * DAY)
    model = Repeat.fit(data, RepeatParams(decay=0.8, shrinkage=5), Context())

    baskets = bought.sum(axis=(0, 1))
    repeats = baskets - bought.any(axis=1).sum(axis=0)
    waits = [sum(np.diff(np.flatnonzero(row)).sum() for row in bought[..., item]) for item in range(ITEMS)]
    rates = (repeats + 5 * (repeats.sum() + 1) / (baskets.sum() + 2)) / (baskets + 5)
    gaps = (np.array(waits) + 5 * sum(waits) / repeats.sum()) / (repeats + 5)
    for user in range(USERS):
        visits = bought[user][bought[user].any(axis=1)]
        waited = bought[user][::-1].argmax(axis=0) + 1
        expected = 0.8 ** np.arange(len(visits))[::-1] @ visits * rates**0.5
        expected *= 0.5 + 0.5 * np.minimum(waited / gaps, 1)
        scores = model.score(Query(data.history(user), START + DAYS * DAY), data, np.arange(ITEMS))
        np.testing.assert_allclose(scores, np.where(expected > 0, expected, NO_SCORE), rtol=1e-5)


def test_two_lines_of_one_order_are_not_a_repurchase():
    data = dataset_of([0, 0, 1, 1], [0, 0, 1, 1], times=START + DAY * np.array([0, 0, 0, 9]))
    model = Repeat.fit(data, RepeatParams(), Context())
    assert model.report == {"repeat_share": pytest.approx(1 / 3), "gap_days": 9}
    assert model.rates[0] < model.rates[1]


def test_a_rated_item_is_not_due():
    data = dataset_of([0, 0], [0, 1], ratings=[5, 5])
    model = Repeat.fit(data, RepeatParams(), Context())
    assert not len(model.top(query_for(data, 0), data, np.ones(2, np.bool_), 5).items)
