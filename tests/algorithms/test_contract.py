"""What every algorithm in the table must do. Select one with `-k NAME`."""

import json
import pickle
from functools import cache

import numpy as np
import pytest

from app.algorithms.context import Context, ThreadMap
from app.algorithms.contract import Query
from app.algorithms.data import Dataset
from app.algorithms.packing import pack, unpack
from app.algorithms.selection import NO_SCORE
from app.algorithms.table import ALGORITHMS, algorithm_named, parse_params
from app.errors import InvalidInputError, JobCancelledError
from app.records import DAY, GUEST, UNKNOWN_TIME, Kind
from tests.algorithms.datasets import START, dataset_of, query_for, tastes

CUSTOMERS, ITEMS, GROUPS = 240, 60, 4
SOME_USERS = (0, 1, 2, 3, 101)
# These rank the same for everyone, or only what the customer already has.
NOT_BY_TASTE = {"popular", "repeat"}
# Their explanations are evidence for a score, and not terms of a sum.
NOT_ADDITIVE = {"rules"}
# An SVD takes every unknown rating for the customer's mean, so its predictions stay close to that.
HIGHEST_ERROR = {"svd": 1.5}
# One pass over the data, with no point at which to stop.
INSTANT = {"popular", "user_knn"}

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)


def without(data, **columns):
    actions = data.actions.copy()
    for column, value in columns.items():
        actions[column] = value
    return Dataset(actions, data.customer_count, data.item_count, text=data.text)


@cache
def shop():
    return tastes(CUSTOMERS, ITEMS, GROUPS)


def only(kind):
    return shop().subset(shop().actions["kind"] == kind)


def guests():
    bought = only(Kind.PURCHASE).actions
    return dataset_of([GUEST] * len(bought), bought["item"], times=bought["time"], baskets=bought["user"] + 1)


ODD_DATA = {
    "nothing": lambda: dataset_of([], []),
    "a catalogue alone": lambda: dataset_of([], [], item_count=5, customer_count=2, text=shop().text),
    "one event": lambda: dataset_of([0], [0], times=[START]),
    "one rating": lambda: dataset_of([0], [0], times=[START], ratings=[5]),
    "two events": lambda: dataset_of([0, 1], [1, 0], times=[START, START + DAY]),
    "more factors than items": lambda: dataset_of(
        [0, 0, 1, 1, 2, 2, 2], [0, 1, 1, 2, 0, 1, 2], ratings=[5, 4, 5, 1, 4, 5, 2]
    ),
    "equal ratings": lambda: dataset_of([0, 0, 1, 1, 1], [0, 1, 0, 1, 2], ratings=[4] * 5),
    "only dislikes": lambda: dataset_of([0, 0, 1], [0, 1, 1], kinds=Kind.DISLIKE),
    "no timestamps": lambda: without(shop(), time=UNKNOWN_TIME),
    "only guests": guests,
    "only purchases": lambda: only(Kind.PURCHASE),
    "only ratings": lambda: only(Kind.RATING),
}


class PicklingMap:
    """Runs like a cluster: the work and its results travel as bytes, so a change in place is lost."""

    width = 2

    def __call__(self, function, parts, *shared):
        sent = [pickle.loads(pickle.dumps((function, part, *shared))) for part in parts]
        return [pickle.loads(pickle.dumps(work(*arguments))) for work, *arguments in sent]


def fit(name, data, **context):
    algorithm = algorithm_named(name)
    return algorithm.fit(data, algorithm.params_type(), Context(**{"map": ThreadMap(2), **context}))


@cache
def fitted(name):
    return fit(name, shop())


def everything(count=ITEMS):
    return np.ones(count, np.bool_)


def numbers(count=ITEMS):
    return np.arange(count, dtype=np.int32)


def visitor(items, **columns):
    return Query(dataset_of([0] * len(items), items, **columns).actions, START + 101 * DAY)


def question(user):
    return query_for(shop(), user, repeats=True)


def assert_well_formed(ranking, allowed, k):
    items, scores = ranking
    assert (items.dtype, scores.dtype) == (np.int32, np.float32)
    assert len(items) == len(scores) == len(set(items.tolist())) <= k
    assert (items >= 0).all()
    assert allowed[items].all()
    assert np.isfinite(scores).all()
    assert (np.diff(scores) <= 0).all()


def assert_answers(model, query, live):
    """Every question gets a valid answer, also about the items that are newest."""
    count = live.item_count
    allowed = everything(count)
    assert_well_formed(model.top(query, live, allowed, 10), allowed, 10)
    scores, ratings = model.score(query, live, numbers(count)), model.predict(query, live, numbers(count))
    assert len(scores) == len(ratings) == count
    assert (np.isfinite(scores) | (scores == NO_SCORE)).all()
    assert not np.isinf(ratings).any()
    assert model.effort(query, live) >= 0
    for item in {0, count - 1} if count else ():
        reasons = model.explainer(query, live)(item) + model.rating_explainer(query, live)(item)
        assert np.isfinite([reason.share for reason in reasons]).all()
        others = numbers(count) != item
        assert_well_formed(model.similar(item, live, others, 10), others, 10)


def assert_same_answers(model, other):
    for user in SOME_USERS:
        for ask in ("score", "predict"):
            answers = [getattr(each, ask)(question(user), shop(), numbers()) for each in (model, other)]
            np.testing.assert_array_equal(*answers)
    np.testing.assert_array_equal(*[each.similar(0, shop(), numbers() > 0, 5) for each in (model, other)])


def stored_and_loaded(model, folder):
    description, arrays = pack(model)
    for array_name, array in arrays.items():
        assert array.dtype.kind != "f" or np.isfinite(array).all()
        np.save(folder / f"{array_name}.npy", array, allow_pickle=False)
    mapped = {each: np.asarray(np.load(folder / f"{each}.npy", mmap_mode="c")) for each in arrays}
    return unpack(json.loads(json.dumps(description, allow_nan=False)), mapped)


@pytest.mark.parametrize("case", ODD_DATA)
def test_any_data_gives_a_model_that_answers(name, case, tmp_path):
    data = ODD_DATA[case]()
    model = stored_and_loaded(fit(name, data), tmp_path)
    assert_answers(model, visitor([]), data)
    if len(data.actions):
        assert_answers(model, Query(data.history(0), START, user=0 if data.customer_count else -1), data)
    # The shop has grown since the fit.
    assert_answers(model, question(0), shop())


@pytest.mark.parametrize(
    "query",
    [
        visitor([]),
        visitor([4, 8])._replace(focus=2),
        visitor([4, 8], kinds=Kind.DISLIKE),
        visitor([4], ratings=[5]),
        visitor([4] * 300 + [8], times=START + DAY * np.arange(301)),
        visitor([4, 8], times=[START, START])._replace(now=START + 20_000 * DAY),
    ],
    ids=["empty", "a cart", "only dislikes", "one rating", "one item often", "long ago"],
)
def test_any_history_gets_an_answer(name, query):
    assert_answers(fitted(name), query, shop())


def test_items_newer_than_the_model_are_safe_in_a_history(name):
    grown = Dataset(shop().actions, CUSTOMERS, 50_000, text=shop().text)
    for items in ([ITEMS], [0, 49_999, 4, ITEMS, 8]):
        assert_answers(fitted(name), visitor(items), grown)
        assert_answers(fitted(name), visitor(items, ratings=[5, 1, 4, 2, 5][: len(items)]), grown)


@pytest.mark.parametrize("length", [0, ITEMS // 2, ITEMS, ITEMS + 40])
def test_top_is_the_best_of_the_allowed_scores(name, length):
    model, allowed = fitted(name), numbers(length) % 3 != 1
    live = Dataset(shop().actions, CUSTOMERS, max(length, ITEMS), text=shop().text)
    for user in SOME_USERS:
        ranking = model.top(question(user), live, allowed, 5)
        assert_well_formed(ranking, allowed, 5)
        scores = model.score(question(user), live, numbers(length))
        np.testing.assert_allclose(ranking.scores, scores[ranking.items], rtol=1e-4, atol=1e-5)
        expected = np.sort(scores[allowed & (scores > NO_SCORE)])[::-1][:5]
        np.testing.assert_allclose(ranking.scores, expected, rtol=1e-4, atol=1e-5)


def test_a_list_is_empty_when_nothing_is_allowed_or_asked_for(name):
    assert not len(fitted(name).top(question(0), shop(), ~everything(), 10).items)
    assert not len(fitted(name).top(question(0), shop(), everything(), 0).items)


def test_a_request_changes_neither_its_inputs_nor_the_next_answer(name):
    model, allowed, actions = fitted(name), everything(), shop().actions.tobytes()
    first = model.top(question(0), shop(), allowed, 1000)
    assert_answers(model, question(1), shop())
    np.testing.assert_array_equal(model.top(question(0), shop(), allowed, 1000), first)
    assert allowed.all()
    assert shop().actions.tobytes() == actions


def test_a_second_fit_gives_the_same_model_even_on_a_cluster(name):
    assert_same_answers(fitted(name), fit(name, shop(), map=PicklingMap()))


def test_a_stored_model_answers_the_same(name, tmp_path):
    loaded = stored_and_loaded(fitted(name), tmp_path)
    assert_same_answers(fitted(name), loaded)
    assert json.dumps(loaded.report) == json.dumps(fitted(name).report, allow_nan=False)


def test_every_listed_item_is_explained(name):
    model = fitted(name)
    for user in SOME_USERS:
        items, scores = model.top(question(user), shop(), everything(), 3)
        assert len(items)
        for item, score in zip(items.tolist(), scores, strict=True):
            reasons = model.explainer(question(user), shop())(item)
            assert reasons
            assert all(0 <= cited < ITEMS for reason in reasons for cited in reason.items)
            json.dumps([reason._replace(figures=dict(reason.figures)) for reason in reasons], allow_nan=False)
            if name not in NOT_ADDITIVE:
                assert sum(reason.share for reason in reasons) == pytest.approx(score, rel=2e-3, abs=1e-4)


def test_every_prediction_is_explained(name):
    model = fitted(name)
    ratings = model.predict(question(0), shop(), numbers())
    for item in np.flatnonzero(~np.isnan(ratings))[:8].tolist():
        reasons = model.rating_explainer(question(0), shop())(item)
        assert reasons
        if name not in NOT_ADDITIVE:
            assert sum(reason.share for reason in reasons) == pytest.approx(ratings[item], rel=2e-3, abs=1e-4)


def test_declared_abilities_are_true(name):
    model, others = fitted(name), numbers() != 0
    assert model.name == name
    able = {
        "recommend": len(model.top(question(0), shop(), everything(), 5).items) > 0,
        "predict": not np.isnan(model.predict(question(0), shop(), numbers())).all(),
        "similar_items": len(model.similar(0, shop(), others, 5).items) > 0,
        "similar_users": hasattr(model, "similar_users"),
        "bought_together": hasattr(model, "bought_together"),
    }
    assert model.abilities - {"map"} == {ability for ability, shown in able.items() if shown}
    if "map" in model.abilities:
        assert model.item_vectors().shape[0] == ITEMS
        assert np.isfinite(model.item_vectors()).all()


def test_lists_follow_a_customers_taste(name):
    """Chance, or a list that is the same for everyone, gets a fifth of them right."""
    hits = 0
    for user in range(40):
        unseen = ~np.isin(numbers(), shop().history(user)["item"])
        hits += np.sum(
            fitted(name).top(query_for(shop(), user), shop(), unseen, 3).items % GROUPS == user % GROUPS
        )
    assert (hits / 120 >= 0.9) == (name not in NOT_BY_TASTE)


def test_similar_items_share_a_taste(name):
    groups = [
        fitted(name).similar(item, shop(), numbers() != item, 3).items % GROUPS for item in range(GROUPS)
    ]
    assert all((found == group).all() for group, found in enumerate(groups))


def test_predictions_tell_liked_from_disliked(name):
    """Tastes are rated 4.5 and the rest 1.5, so the mean rating is 1.5 off."""
    errors = []
    for user in range(20):
        unseen = np.setdiff1d(numbers(), shop().history(user)["item"])
        ratings = fitted(name).predict(query_for(shop(), user), shop(), unseen)
        errors += np.nan_to_num(
            ratings - np.where(unseen % GROUPS == user % GROUPS, 4.5, 1.5), nan=1.5
        ).tolist()
    personal = "predict" in fitted(name).abilities and name not in NOT_BY_TASTE
    assert (np.sqrt(np.mean(np.square(errors))) < HIGHEST_ERROR.get(name, 1.2)) == personal


def test_a_fit_reports_progress_and_stops_when_cancelled(name):
    reported = []

    def cancel(fraction):
        reported.append(fraction)
        raise JobCancelledError

    if name in INSTANT:
        pytest.skip("there is nothing to interrupt")
    with pytest.raises(JobCancelledError):
        fit(name, shop(), progress=cancel)
    assert 0 <= reported[0] <= 1


def test_parameters_are_described_and_bounded(name):
    algorithm = algorithm_named(name)
    assert algorithm.__doc__.splitlines()[0].endswith(".")
    schema = algorithm.params_type.model_json_schema()
    assert not schema.get("required")
    json.dumps(schema, allow_nan=False)
    for parameter, described in schema["properties"].items():
        assert described.get("description"), parameter
        for form in described.get("anyOf", [described]):
            if form.get("type") in ("integer", "number") and "enum" not in form:
                assert {"minimum", "exclusiveMinimum"} & set(form), parameter
                assert {"maximum", "exclusiveMaximum"} & set(form), parameter
    with pytest.raises(InvalidInputError, match="no_such_parameter"):
        parse_params(name, {"no_such_parameter": 1})
