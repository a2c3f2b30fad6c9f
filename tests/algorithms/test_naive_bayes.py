import numpy as np
import pytest
from scipy.special import softmax

from tests.algorithms.datasets import query_for
from tests.algorithms.ratings import fit, from_table, planted, stranger

TEXTBOOK = from_table(
    [[1, 3, 3, 2, np.nan], [2, 4, 2, 2, 4], [1, 3, 3, 5, 1], [4, 5, 2, 3, 3], [1, 1, 5, 2, 1]]
)
FIFTH = np.array([4], np.int32)


def figures(model, query, data, item, name):
    return {reason.label: reason.figures[name] for reason in model.rating_explainer(query, data)(item)}


@pytest.mark.parametrize("estimate", ["mean", "mode"])
def test_the_worked_example(estimate):
    model, alice = fit("naive_bayes", TEXTBOOK, smoothing=0, estimate=estimate), query_for(TEXTBOOK, 0)
    likelihoods = figures(model, alice, TEXTBOOK, 4, "likelihood")
    assert likelihoods == pytest.approx({"1": 0.125, "2": 0, "3": 0, "4": 0, "5": 0})
    assert figures(model, alice, TEXTBOOK, 4, "probability")["1"] == 1
    assert model.predict(alice, TEXTBOOK, FIFTH) == pytest.approx([1])


@pytest.mark.parametrize("estimate", ["mean", "mode"])
def test_only_smoothing_answers_for_ratings_that_nobody_shares(estimate):
    odd = stranger([0], [5])
    assert np.isnan(
        fit("naive_bayes", TEXTBOOK, smoothing=0, estimate=estimate).predict(odd, TEXTBOOK, FIFTH)
    )
    assert np.isfinite(fit("naive_bayes", TEXTBOOK, estimate=estimate).predict(odd, TEXTBOOK, FIFTH))


@pytest.mark.parametrize(("items", "neighbours"), [(12, 3), (12, 100), (900, 1000)])
def test_probabilities_agree_with_plain_counting_even_past_underflow(items, neighbours):
    table = planted(users=80, items=items, density=0.7)[1].round().clip(1, 5)
    data, levels = from_table(table), np.arange(1, 6)
    counts = (table[:, :, None] == levels).sum(axis=0)
    priors = counts + 5 * counts.sum(axis=0) / counts.sum()
    priors /= priors.sum(axis=1, keepdims=True)
    deviations, known = np.nan_to_num(table - np.nanmean(table, axis=0)), ~np.isnan(table) * 1.0
    strengths = np.abs(deviations[:, 0] @ deviations) / np.sqrt(known[:, 0] @ known)
    expected = np.log(priors[0])
    for other in (1 + np.argsort(-strengths[1:]))[:neighbours]:
        raters = (table[:, :1] == levels) * known[:, other, None]
        agreeing = raters[table[:, other] == 4].sum(axis=0)
        expected += np.log((agreeing + 10 * priors[other, 3]) / (raters.sum(axis=0) + 10))
    model = fit("naive_bayes", data, smoothing=2, neighbours=neighbours, history_items=items)
    found = figures(model, stranger(range(items), [4] * items), data, 0, "probability")
    assert list(found.values()) == pytest.approx(softmax(expected), rel=1e-5, abs=0)


def test_continuous_ratings_fall_into_a_few_levels():
    data = from_table(planted()[1])
    assert len(fit("naive_bayes", data, levels=6).explainer(query_for(data, 0), data)(0)) == 6


def test_only_the_latest_ratings_are_evidence():
    data, items = from_table(planted()[1]), np.arange(10, dtype=np.int32)
    model = fit("naive_bayes", data, smoothing=1, history_items=2)
    whole, latest = stranger([20, 21, 22, 23], [1, 5, 2, 4]), stranger([22, 23], [2, 4])
    assert np.array_equal(model.predict(whole, data, items), model.predict(latest, data, items))
