import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import ItemText
from app.algorithms.user_model import UserModel, UserModelParams
from app.records import Kind
from tests.algorithms.datasets import START, dataset_of
from tests.algorithms.test_content import fitted as fitted_content
from tests.algorithms.test_content import having, random_titles, reference_profiles

TITLES = random_titles(60)
PROFILES = reference_profiles(TITLES, TITLES)
EVERY_ITEM = np.arange(60, dtype=np.int32)
METHODS = ["ridge", "classifier"]


def rating(ratings):
    data = dataset_of([0] * len(ratings), range(len(ratings)), ratings=ratings, item_count=60)
    return Query(data.actions, START)


def fitted(titles=TITLES, **params):
    data = dataset_of([], [], item_count=len(titles), text=lambda item: ItemText(*titles[item : item + 1]))
    return UserModel.fit(data, UserModelParams(**params), Context()), data


def test_ridge_predicts_as_scikit_learn_does():
    ratings = np.random.default_rng(0).integers(1, 6, 30)
    model, live = fitted(regularization=0.7)
    expected = Ridge(0.7).fit(PROFILES[:30], ratings).predict(PROFILES)
    assert model.predict(rating(ratings), live, EVERY_ITEM) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("penalty", [0.01, 0.5])
def test_classifier_ranks_by_the_log_odds_of_scikit_learn(penalty):
    liked = np.random.default_rng(0).random(30) < 0.7
    model, live = fitted(method="classifier", regularization=penalty)
    reference = LogisticRegression(alpha=penalty, fit_intercept=False, tol=1e-9).fit(PROFILES[:30], liked)
    scores = model.scores(rating(np.where(liked, 5, 1)), live)
    assert scores.clip(0) == pytest.approx(reference.decision_function(PROFILES).clip(0), abs=5e-3)


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_which_word_a_customer_likes_and_says_so(method):
    model, live = fitted(
        ["red wine", "red tea", "green wine", "green tea", "red hat", "green hat", ""], method=method
    )
    query, items = rating([5, 5, 1, 2]), np.array([4, 5, 6, 99], np.int32)
    red, green, *unknown = model.predict(query, live, items)
    assert red > 3.25 > green
    assert np.isnan(unknown).all()
    baseline, term = model.rating_explainer(query, live)(4)
    assert (term.label, baseline.share + term.share) == ("red", pytest.approx(red))
    assert (model.score(query, live, items) > 0).tolist() == [True, False, False, False]


@pytest.mark.parametrize("method", METHODS)
def test_events_alone_rank_by_their_weights_and_predict_nothing(method):
    model, live = fitted(["a x", "b y", "c z", "a", "b", "c"], method=method)
    query = having(0, 1, 2, 0, kinds=[Kind.PURCHASE, Kind.VIEW, Kind.DISLIKE, Kind.VIEW])
    bought, viewed, disliked = model.scores(query, live)[3:]
    assert bought > 2 * viewed > 0 > disliked
    assert np.isnan(model.predict(query, live, EVERY_ITEM[:6])).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_customer_who_rates_everything_alike_is_predicted_so(method):
    model, live = fitted(method=method)
    assert model.predict(rating([5, 5, 5]), live, EVERY_ITEM) == pytest.approx(5)


def test_a_new_item_is_predicted_at_once():
    content, live = fitted_content(["red wine", "green wine", "lamp"])
    live.feedback = dataset_of([], []).feedback
    live.set(3, "red hat")
    model = UserModel(params=UserModelParams(), profiles=content.profiles)
    assert model.predict(rating([5, 1]), live, np.array([3], np.int32))[0] > 3
    assert model.scores(rating([5, 1]), live)[3] > 0
