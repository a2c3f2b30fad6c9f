from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from app.algorithms.context import Context, ThreadMap
from app.algorithms.contract import Query
from app.algorithms.packing import pack, unpack
from app.algorithms.rules import Rules, RulesParams
from app.errors import TrainingError
from app.records import Kind
from tests.algorithms.datasets import START, dataset_of, query_for

TEXTBOOK = [[1, 3, 5], [1, 3, 5], [4, 5], [2, 3]]


def orders(baskets, *, guests=True):
    numbers = np.repeat(np.arange(len(baskets)), [len(basket) for basket in baskets])
    items = [item for basket in baskets for item in basket]
    if guests:
        return dataset_of(np.full(len(items), -1), items, baskets=numbers + 1)
    return dataset_of(numbers, items)


def fitted(data, **params):
    return unpack(*pack(Rules.fit(data, RulesParams(**params), Context())))


def having(*items):
    return Query(dataset_of([0] * len(items), items).actions, START)


def companions(model, *items):
    return model.bought_together(np.array(items, np.int32), np.ones(model.item_count, bool), 10)


def random_baskets(count, items, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(0, items, random.integers(1, 8)).tolist() for _ in range(count)]


def reference_rules(baskets, min_support, max_left):
    subsets = (
        combinations(sorted(set(basket)), size) for basket in baskets for size in range(1, max_left + 2)
    )
    counts, total = Counter(subset for group in subsets for subset in group), len(baskets)
    return {
        (left, right): (count / total, count / counts[left], count / counts[left] / (counts[right,] / total))
        for itemset, count in counts.items()
        for right in itemset
        if count / total >= min_support and (left := tuple(item for item in itemset if item != right))
    }


@pytest.mark.parametrize("guests", [True, False])
def test_worked_example_holds_by_default(guests):
    data = orders(TEXTBOOK, guests=guests)
    model = fitted(data)
    assert model.report["source"] == ("baskets" if guests else "histories")
    found = companions(model, 1)
    assert found.items.tolist() == [3, 5]
    assert (found.support[1], found.confidence[1], found.lift[1]) == pytest.approx((0.5, 1, 4 / 3))
    (reason,) = model.explainer(having(1), data)(5)
    assert (reason.kind, reason.items, reason.share) == ("rule", (1,), model.scores(having(1), data)[5])
    assert reason.figures == pytest.approx({"support": 0.5, "confidence": 1, "lift": 4 / 3})


@pytest.mark.parametrize(("support", "confidence", "lift", "left"), [(0.01, 0, 0, 4), (0.03, 0.4, 1.1, 2)])
def test_a_stated_support_finds_exactly_the_rules_of_a_plain_count(support, confidence, lift, left):
    baskets = random_baskets(300, 12)
    model = fitted(
        orders(baskets), min_support=support, min_confidence=confidence, min_lift=lift, max_left=left
    )
    expected = reference_rules(baskets, support, left)
    expected = {
        rule: figures for rule, figures in expected.items() if figures[1] >= confidence and figures[2] >= lift
    }
    found = {rule[:2]: rule[2:] for rule in model.rules()}
    assert found.keys() == expected.keys()
    assert max(len(left) for left, _ in found) == left
    assert np.allclose([found[rule] for rule in expected], list(expected.values()))


def test_an_item_scores_the_confidence_of_its_best_rule():
    baskets = random_baskets(300, 12)
    data, expected = orders(baskets), np.full(12, -np.inf)
    for (left, right), (_, confidence, _) in reference_rules(baskets, 0.01, 3).items():
        if set(left) <= {2, 5, 7}:
            expected[right] = max(expected[right], confidence)
    model = fitted(data, min_support=0.01, max_left=3)
    assert model.scores(having(7, 2, 5, 2, 400), data) == pytest.approx(expected)


def test_default_rules_have_exact_figures_on_any_number_of_threads():
    baskets = random_baskets(2000, 150) + [list(range(start, start + 60)) for start in (0, 0, 0, 30, 30)]
    rules = list(fitted(orders(baskets)).rules())
    sets = [set(basket) for basket in baskets]
    for left, right, support, confidence, _ in rules[::200]:
        holding = [right in basket for basket in sets if basket.issuperset(left)]
        assert (support, confidence) == pytest.approx((sum(holding) / len(sets), np.mean(holding)))
    assert max(Counter(rule.left for rule in rules).values()) == 50
    assert list(Rules.fit(orders(baskets), RulesParams(), Context(ThreadMap(5))).rules()) == rules


def test_bought_together_is_neither_bestsellers_nor_coincidences():
    random = np.random.default_rng(0)
    torch, batteries, bag, milk, oddity = range(20, 25)
    baskets = random_baskets(3000, 20) + [[torch, batteries]] * 30 + [[torch]] * 70 + [[torch, oddity]]
    baskets = [[*basket, bag, *[milk] * (random.random() < 0.6)] for basket in baskets]
    assert companions(fitted(orders(baskets)), torch).items.tolist() == [batteries]


def test_one_customer_repeating_a_basket_is_weaker_evidence_than_several_buying_it_once():
    orders_by = [(0, [0, 1])] * 10 + [(user, [0, 2]) for user in range(1, 7)]
    orders_by += [(user, [3, 4]) for user in range(7, 200)]
    users, items, baskets = zip(
        *((user, item, n + 1) for n, (user, basket) in enumerate(orders_by) for item in basket), strict=True
    )
    found = companions(fitted(dataset_of(users, items, baskets=baskets)), 0)
    assert found.items.tolist() == [2, 1]
    assert found.confidence == pytest.approx([6 / 16, 10 / 16])


def test_a_cart_prefers_what_goes_with_all_of_it():
    model = fitted(orders([[0, 1, 2]] * 10 + [[0, 3]] * 15 + [[1, 4]] * 15 + [[5, 6]] * 60))
    assert companions(model, 0).items[0] == 3
    found = companions(model, 0, 1, 99)
    assert (found.items.tolist(), found.confidence[0]) == ([2, 3, 4], 1)


def test_views_do_not_dilute_purchases():
    kinds = [Kind.PURCHASE] * 6 + [Kind.VIEW] * 3
    data = dataset_of([0, 0, 1, 1, 2, 2, 3, 3, 3], [0, 1, 0, 1, 2, 3, 0, 2, 3], kinds=kinds)
    assert companions(fitted(data), 0).confidence.tolist() == [1]


def test_huge_baskets_are_left_out_by_default_and_refused_when_every_rule_is_wanted():
    data = orders(TEXTBOOK + [range(1000)] * 2)
    model = fitted(data)
    assert (model.report["baskets_left_out"], companions(model, 1).items.tolist()) == (2, [3, 5])
    with pytest.raises(TrainingError, match="Raise min_support"):
        fitted(data, min_support=0.01, max_left=5)


def ratings_of(table):
    users, items = np.nonzero(table)
    return dataset_of(users, items, ratings=np.array(table)[users, items])


def test_likes_are_ratings_above_the_mean_and_by_default_all_high_ones():
    data = ratings_of([[5, 5, 4], [5, 5, 4], [2, 2, 1], [1, 1, 3]])
    textbook = fitted(data, min_support=0.1, max_left=1, use_scale=False)
    assert {rule[:3] for rule in textbook.rules()} == {((0,), 1, 0.75), ((1,), 0, 0.75)}
    assert ((0,), 2, 0.5, 1) in {rule[:4] for rule in fitted(data, min_support=0.1).rules()}


def test_histories_are_of_likes_where_there_are_only_ratings():
    model = fitted(ratings_of([[5, 4, 1], [4, 5, 1], [1, 1, 5]]), source="histories")
    assert companions(model, 0).items.tolist() == [1]


def test_dislike_rules_count_against_an_item_and_follow_from_dislikes():
    data = ratings_of([[5, 5, 0]] * 3 + [[5, 1, 0], [1, 0, 5], [1, 0, 5], [1, 0, 0]])
    model = fitted(data, min_support=0.1, dislikes=True)
    reasons = model.explainer(having(0), data)(1)
    assert [(reason.label, reason.share) for reason in reasons] == [
        ("likes → likes", 0.75),
        ("likes → dislikes", -0.25),
    ]
    assert model.scores(having(0), data)[1] == 0.5
    assert model.scores(query_for(data, 6), data) == pytest.approx([-np.inf, -np.inf, 2 / 3])


@pytest.mark.parametrize("source", ["auto", "baskets", "histories", "ratings"])
@pytest.mark.parametrize("baskets", [[], [[0]], [[0], [0]]])
def test_next_to_no_data_gives_no_rules(baskets, source):
    data = orders(baskets)
    model = fitted(data, source=source, dislikes=True)
    assert len(companions(model, 0).items) == len(model.top(having(0), data, np.ones(1, bool), 5).items) == 0
