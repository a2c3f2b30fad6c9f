import numpy as np
import pytest

from app.algorithms.context import Context, Recipe
from app.algorithms.hybrid import Hybrid
from app.algorithms.table import parse_params
from app.errors import InvalidInputError, TrainingError
from tests.algorithms.datasets import query_for, tastes

DATA = tastes()
QUERY = query_for(DATA, 0)
UNSEEN = ~np.isin(np.arange(60), QUERY.history["item"])
EVERY_ITEM = np.arange(61, dtype=np.int32)


def fitted(parts, strategy="mix", progress=lambda _: None, **recipes):
    params = parse_params("hybrid", {"parts": parts, "strategy": strategy})
    return Hybrid.fit(DATA, params, Context(recipes=recipes, progress=progress))


def test_a_mix_is_the_weighted_mean_of_scores_scaled_to_the_best_unseen_item():
    model = fitted([{"model": "content", "weight": 3}, "popular"])
    content, popular = (part.scores(QUERY, DATA).clip(0) for part in model.parts)
    expected = 0.75 * content / content[UNSEEN].max() + 0.25 * popular / popular[UNSEEN].max()
    assert model.scores(QUERY, DATA) == pytest.approx(expected, rel=1e-5)


def test_a_fallback_lists_the_next_part_only_after_the_first_runs_out():
    model = fitted(["rules", "popular"], "fallback")
    rules, popular = (part.top(QUERY, DATA, UNSEEN, 60).items.tolist() for part in model.parts)
    assert 0 < len(rules) < len(popular)
    assert model.top(QUERY, DATA, UNSEEN, 60).items.tolist() == list(dict.fromkeys(rules + popular))


@pytest.mark.parametrize("strategy", ["mix", "fallback"])
def test_the_reasons_of_the_parts_add_up(strategy):
    model = fitted(["user_model", {"model": "popular", "params": {"by": "trending"}}], strategy)
    kinds = set()
    for item, score in zip(*model.top(QUERY, DATA, UNSEEN, 60), strict=True):
        reasons = model.explainer(QUERY, DATA)(item)
        kinds |= {reason.kind for reason in reasons}
        assert sum(reason.share for reason in reasons) == pytest.approx(score, abs=1e-5)
    assert kinds == {"term", "signal"}
    shares = [reason.share for reason in model.rating_explainer(QUERY, DATA)(4)]
    assert sum(shares) == pytest.approx(model.predict(QUERY, DATA, EVERY_ITEM)[4])


def test_predictions_come_from_the_parts_that_can_tell():
    parts = ["content", {"model": "user_model", "weight": 3}, "popular"]
    mix, fallback = fitted(parts), fitted(parts, "fallback")
    personal, usual = (part.predict(QUERY, DATA, EVERY_ITEM) for part in mix.parts[1:])
    usual_only = QUERY._replace(history=QUERY.history[:0])
    np.testing.assert_allclose(
        mix.predict(QUERY, DATA, EVERY_ITEM), 0.75 * personal + 0.25 * usual, rtol=1e-6
    )
    np.testing.assert_allclose(fallback.predict(QUERY, DATA, EVERY_ITEM), personal)
    np.testing.assert_allclose(fallback.predict(usual_only, DATA, EVERY_ITEM), usual)


def test_similar_items_come_from_the_parts_that_have_them():
    model, allowed = fitted(["popular", "rules"]), np.arange(60) != 8
    expected = model.parts[1].similar(8, DATA, allowed, 5).items
    assert model.similar(8, DATA, allowed, 5).items.tolist() == expected.tolist() != []


def test_a_name_is_a_model_of_the_shop_before_it_is_an_algorithm():
    recipes = {
        "content": Recipe("popular", {"by": "rating"}),
        "inner": Recipe("hybrid", {"parts": ["content"]}),
    }
    named, inline, nested = fitted(["content", {"algorithm": "content"}, "inner"], **recipes).parts
    assert (named.params.by, inline.name, nested.parts[0].params.by) == ("rating", "content", "rating")


def nest(*names):
    return Recipe("hybrid", {"parts": list(names)})


@pytest.mark.parametrize(
    ("part", "recipes", "message"),
    [
        ("a", {"a": nest("b"), "b": nest("a")}, "contains itself: a → b → a"),
        ("a", {"a": nest("b"), "b": nest("c"), "c": nest("popular")}, "at most 3 deep"),
        ("a", {"a": nest(*["b"] * 12), "b": nest(*["popular"] * 12)}, "at most 12 models"),
        ("typo", {"mine": nest("popular")}, "no part called 'typo'.*mine"),
        ({"algorithm": "rules", "params": {"max_left": 0}}, {}, "'rules', params.max_left"),
    ],
)
def test_bad_parts_are_refused_before_any_is_trained(part, recipes, message):
    started = []
    with pytest.raises(TrainingError, match=message):
        fitted(["popular", part], progress=started.append, **recipes)
    assert started == []


@pytest.mark.parametrize(
    "parts", [[], [{}], [{"model": "a", "algorithm": "b"}], [{"model": "a", "weight": 0}]]
)
def test_malformed_parts_are_invalid_input(parts):
    with pytest.raises(InvalidInputError, match=r"params\.parts"):
        fitted(parts)
