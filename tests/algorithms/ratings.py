"""Ratings for the tests of the predictors."""

import numpy as np

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.feedback import Feedback
from app.algorithms.table import algorithm_named, parse_params
from tests.algorithms.datasets import START, dataset_of

NOISE = 0.3


def from_table(table, **fields):
    """A users × items table in which NaN is unknown."""
    table = np.array(table, float)
    users, items = np.nonzero(~np.isnan(table))
    return dataset_of(users, items, ratings=table[users, items], item_count=table.shape[1], **fields)


def planted(users=150, items=40, density=0.5, seed=0):
    """The true ratings, of biases and two factors, and a table of some of them with noise."""
    random = np.random.default_rng(seed)
    truth = 3 + 0.55 * random.normal(size=(users, 2)) @ random.normal(size=(2, items))
    truth += random.normal(0, 0.3, (users, 1)) + random.normal(0, 0.3, items)
    noisy = truth + random.normal(0, NOISE, truth.shape)
    return truth, np.where(random.random(truth.shape) < density, noisy, np.nan)


def scale(lowest, highest):
    return Feedback(lowest_rating=lowest, highest_rating=highest, like_threshold=0.3 * lowest + 0.7 * highest)


def fit(name, data, **params):
    return algorithm_named(name).fit(data, parse_params(name, params), Context())


def stranger(items, ratings):
    """A customer whom no model has seen, with these ratings, oldest first."""
    times = START + np.arange(len(items))
    return Query(dataset_of([0] * len(items), items, ratings=ratings, times=times).actions, START)


def predicted_table(model, data):
    items = np.arange(data.item_count, dtype=np.int32)
    return np.array(
        [model.predict(Query(data.history(u), START), data, items) for u in range(data.user_count)]
    )


def unknown_rmse(model, data, truth, table):
    return np.sqrt(np.mean((predicted_table(model, data) - truth)[np.isnan(table)] ** 2))
