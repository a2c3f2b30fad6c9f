"""What auto must learn from shops with a planted structure, and from shops with none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import log_softmax

from app.algorithms.auto import Auto, AutoParams
from app.algorithms.auto.candidates import LINK_SIGNALS
from app.algorithms.auto.examples import Batch
from app.algorithms.auto.history import MOST_ACTIONS
from app.algorithms.auto.learning import _gradient
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.signals import SIGNALS
from app.algorithms.auto.spectrum import UNIT, spectrum
from app.algorithms.auto.training import BYTES_PER_ACTION, within_memory
from app.algorithms.auto.traits import ITEM_SIGNALS
from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import ItemText
from app.records import DAY, GUEST, Kind
from tests.algorithms.datasets import START, dataset_of, query_for

CUSTOMERS, ITEMS, GROUPS, ORDERS = 400, 300, 10, 8
GROUP_SIZE = ITEMS // GROUPS
LATER = START + 400 * DAY


def fit(data, **rival):
    return Auto.fit(data, AutoParams(effort=0.2), Context(), **rival)


def listed(model, data, query, k=5):
    allowed = np.ones(data.item_count, np.bool_)
    allowed[query.history["item"]] = query.repeats
    return model.top(query, data, allowed, k).items


def visit(*items, focus=0, **columns):
    return Query(dataset_of([0] * len(items), items, **columns).actions, LATER, focus=focus)


def order_times(random, orders=ORDERS):
    return START + np.sort(random.integers(100 * DAY, size=(CUSTOMERS, orders))).ravel()


def chains():
    """Customers stay in one group of items, where they mostly go on to the item with the next number."""
    random = np.random.default_rng(0)
    jumps = random.integers(GROUP_SIZE, size=(CUSTOMERS, ORDERS))
    steps = np.where(random.random(jumps.shape) < 0.7, 1, jumps).cumsum(axis=1) + jumps[:, :1]
    users = np.arange(CUSTOMERS).repeat(ORDERS)
    return users, users % GROUPS * GROUP_SIZE + steps.ravel() % GROUP_SIZE, order_times(random)


def group_text(item):
    return ItemText(title=f"kind{item // GROUP_SIZE % GROUPS} no{item}")


@cache
def shop():
    users, items, times = chains()
    return dataset_of(users, items, times=times, text=group_text, customer_count=CUSTOMERS + 1)


@cache
def fitted():
    return fit(shop())


def assert_knows_the_chains(model, data):
    firsts = np.arange(0, ITEMS, 5)
    lists = np.array([listed(model, data, visit(item, item + 1)) for item in firsts])
    assert np.mean(lists[:, 0] == firsts + 2) > 0.8
    assert np.mean(lists // GROUP_SIZE == firsts[:, None] // GROUP_SIZE) > 0.95


def test_planted_structure_is_learned_and_beats_the_prior():
    assert_knows_the_chains(fitted(), shop())
    validation = fitted().report["validation"]
    assert fitted().report["split"] == "time"
    assert validation["learned"] > validation["prior"] > 3 * validation["bestsellers"]


def test_no_timestamps_are_needed():
    users, items, _ = chains()
    model = fit(data := dataset_of(users, items))
    assert model.report["split"] == "order"
    assert_knows_the_chains(model, data)


def test_anonymous_visits_alone_are_enough():
    users, items, times = chains()
    times = times[::ORDERS].repeat(ORDERS) + np.tile(np.arange(ORDERS), CUSTOMERS)
    data = dataset_of([GUEST] * len(users), items, times=times, baskets=users + 1, kinds=Kind.VIEW)
    model = fit(data)
    for item in range(0, ITEMS, 25):
        assert item + 1 in listed(model, data, visit(item, focus=1), 3)


def test_fifty_events_give_personal_lists():
    users = np.arange(17).repeat(3)[:50]
    items = users % 2 * 4 + (users // 2 + np.arange(50) % 3) % 4
    model = fit(data := dataset_of(users, items, times=START + np.arange(50) * DAY))
    assert set(listed(model, data, visit(0), 3)) == {1, 2, 3}
    assert set(listed(model, data, visit(5), 3)) == {4, 6, 7}


def test_three_customers_are_enough_for_a_first_recommendation():
    tent, stove, lamp = range(3)
    data = dataset_of([0, 0, 1, 1, 1, 2], [tent, stove, tent, stove, lamp, tent], times=[START] * 6)
    assert listed(fit(data), data, query_for(data, 2), 2).tolist() == [stove, lamp]


@pytest.mark.parametrize("seed", range(2))
def test_noise_validates_at_chance_and_never_below_a_single_signal(seed):
    """A source that had seen the held-out window would find these customers' items far more often."""
    random = np.random.default_rng(seed)
    users = np.arange(CUSTOMERS).repeat(ORDERS)
    report = fit(dataset_of(users, random.integers(ITEMS, size=len(users)), times=order_times(random))).report
    for validation in report["questions"].values():
        assert max(validation["signals"].values()) <= validation["auto"] < 0.06
    assert len(report["validation"]["signals"]) > 20


def test_useless_text_gets_no_weight():
    words = np.random.default_rng(0).integers(12, size=ITEMS)
    data = replace(shop(), text=lambda item: ItemText(title=f"word{words[item]}"))
    model = fit(data)
    assert_knows_the_chains(model, data)
    shared = [words[listed(model, data, visit(item))] == words[item] for item in range(ITEMS)]
    assert np.mean(shared) < 2 / 12
    assert model.report["validation"]["auto"] > 0.95 * fitted().report["validation"]["auto"]


def test_a_new_item_is_recommended_by_its_text_at_once():
    """It is of the first group."""
    model, grown = fit(shop()), replace(shop(), item_count=ITEMS + 1, text_revision=1)
    assert ITEMS in listed(model, grown, query_for(shop(), 0), 10)
    assert ITEMS not in listed(model, grown, query_for(shop(), 1), 10)
    assert (listed(model, grown, visit(ITEMS)) < GROUP_SIZE).all()
    assert ITEMS in model.similar(0, grown, np.arange(ITEMS + 1) > 0, 10).items
    assert ITEMS not in model.similar(GROUP_SIZE, grown, np.arange(ITEMS + 1) != GROUP_SIZE, 10).items


def test_a_cart_is_ranked_by_what_completes_it_and_not_by_the_customers_taste():
    """An order is an item of the customer's group and then one of 20 shared pairs."""
    users, items, times = chains()
    pairs = ITEMS + 2 * np.random.default_rng(0).integers(20, size=len(users))
    lines = np.stack([items, pairs, pairs + 1], axis=1).ravel()
    model = fit(data := dataset_of(users.repeat(3), lines, times=times.repeat(3)))
    assert model.report["questions"]["cart"]["learned"] > model.report["questions"]["cart"]["prior"]
    for user in range(20):
        item = next(pair for pair in range(ITEMS, ITEMS + 40, 2) if pair not in data.history(user)["item"])
        history = np.concatenate([data.history(user), visit(item).history], dtype=data.actions.dtype)
        assert listed(model, data, Query(history, LATER, focus=1))[0] == item + 1


def test_with_repeats_a_customers_staple_comes_first():
    users, items, times = chains()
    staples = np.random.default_rng(0).integers(ITEMS, size=CUSTOMERS)
    lines = np.stack([staples[users], items], axis=1).ravel()
    model = fit(data := dataset_of(users.repeat(2), lines, times=times.repeat(2)))
    firsts = [listed(model, data, query_for(data, user, repeats=True))[0] for user in range(50)]
    assert np.mean(firsts == staples[:50]) > 0.9


def test_stray_timestamps_move_neither_the_clock_nor_the_period():
    users, items, times = chains()
    times[[0, ORDERS]], times[[-1, -1 - ORDERS]] = DAY, START + 20_000 * DAY
    model = fit(data := dataset_of(users, items, times=times))
    assert abs(model.sources.calendar.clock - fitted().sources.calendar.clock) < DAY
    assert model.sources.settings.period_days == pytest.approx(10, rel=0.15)
    assert_knows_the_chains(model, data)


def test_the_first_live_events_after_an_old_export_leave_its_past_as_telling_as_it_was():
    users, items, times = chains()
    live = [
        np.full(30, CUSTOMERS) + np.arange(30),
        np.full(30, ITEMS - 1),
        LATER + 3000 * DAY + np.arange(30),
    ]
    users, items, times = map(np.append, (users, items, times), live, strict=True)
    model = fit(data := dataset_of(users, items, times=times))
    assert model.sources.settings.period_days == pytest.approx(10, rel=0.15)
    assert_knows_the_chains(model, data)
    absence = SIGNALS.index("customer_absence")
    old, new = (
        model.sources.signals(visit(0, times=[time]), np.zeros(1, np.int32))[0, absence]
        for time in (START + 90 * DAY, times[-1])
    )
    # A period ago, as log₂(1 + 16 · periods).
    assert (old, new) == pytest.approx((np.log2(17), 0), abs=0.25)


def test_exposure_is_how_well_an_item_sold_while_the_customer_shopped():
    users, items, times = chains()
    items = np.where((times < START + 30 * DAY) & (users % 4 == 0), ITEMS, items)
    sources, column = fit(dataset_of(users, items, times=times)).sources, SIGNALS.index("exposure_mean")
    early, late = (
        sources.signals(visit(0, times=[START + day * DAY]), np.array([ITEMS], np.int32))[0, column]
        for day in (10, 80)
    )
    # 100 customers' first purchases of it, among some 900 firsts of 300 items, and four times that.
    assert 4 * 300 * 0.05 < 2**early - 1 < 4 * 300 * 0.25
    assert late == 0


def test_an_item_that_the_regulars_already_have_is_judged_by_those_who_lacked_it():
    """Half of the customers began with it, and a tenth of the rest came to it last."""
    users, items, times = chains()
    items[:: 2 * ORDERS], items[2 * ORDERS - 1 :: 20 * ORDERS] = ITEMS, ITEMS
    sources = fit(dataset_of(users, items, times=times)).sources
    lacking = (1 + sources.traits[[ITEMS, 0], ITEM_SIGNALS.index("saturation")]) ** -0.25
    assert lacking == pytest.approx([0.5, 0.98], abs=0.06)


def test_in_a_large_catalogue_the_spectrum_joins_items_that_no_customer_shared():
    random, towns, size = np.random.default_rng(0), 150, 40
    users = np.arange(towns * 50).repeat(6)
    pairs = dataset_of(users, users % towns * size + random.integers(size, size=len(users))).interactions
    directions = spectrum(pairs, Context())[0] / UNIT
    strangers = (pairs[:, :1].T @ pairs).toarray()[0] == 0
    cosines = directions @ directions[0]
    assert cosines[:size][strangers[:size]].mean() > 0.7 > cosines[size:].max()
    assert not len(spectrum(pairs[:, :4000], Context())[0])


def test_items_that_never_sold_do_not_cost_a_catalogue_its_spectrum():
    users, items = np.arange(30_000) // 6, np.random.default_rng(0).integers(5000, size=30_000)
    context = Context(memory_bytes=50 << 20)
    directions, _ = spectrum(dataset_of(users, items).interactions, context)
    among_unsold, _ = spectrum(dataset_of(users, 20 * items).interactions, context)
    assert directions.any()
    assert np.array_equal(among_unsold[::20], directions)


def test_a_crawler_changes_nobodys_list():
    users, items, times = chains()
    crawled = [[CUSTOMERS] * 5000, np.arange(5000) % ITEMS, np.full(5000, times.max())]
    users, items, times = map(np.append, (users, items, times), crawled, strict=True)
    model = fit(data := dataset_of(users, items, times=times, text=group_text))
    assert model.report["crawlers"] == 1
    for user in range(20):
        query = query_for(shop(), user)
        assert listed(model, data, query).tolist() == listed(fitted(), shop(), query).tolist()


@pytest.mark.parametrize("dated", [True, False])
def test_data_beyond_the_memory_budget_is_cut_to_fit(dated):
    users, items, times = chains()
    data = dataset_of(users, items, times=times if dated else None)
    kept = within_memory(data, Context(memory_bytes=BYTES_PER_ACTION * len(users) // 2)).actions
    assert len(kept) == pytest.approx(len(users) / 2, rel=0.15)
    if dated:
        assert kept["time"].min() >= np.median(times)
    else:
        assert set(np.bincount(kept["user"])) == {0, ORDERS}


def test_only_the_end_of_an_endless_history_is_read():
    endless = visit(*np.random.default_rng(0).integers(100, size=50_000))
    ending, items = endless._replace(history=endless.history[-MOST_ACTIONS:]), np.arange(ITEMS)
    np.testing.assert_array_equal(*(fitted().score(query, shop(), items) for query in (endless, ending)))


def test_a_rejected_item_counts_against_what_follows_it():
    plain, rejecting = visit(40), visit(10, 40, kinds=[Kind.DISLIKE, Kind.PURCHASE])
    column, follower = SIGNALS.index("ease"), np.array([11], np.int32)
    before, after = (fitted().sources.signals(query, follower)[0, column] for query in (plain, rejecting))
    assert after < before


def test_candidates_hold_the_best_allowed_items_of_every_link_signal():
    sources, allowed = fitted().sources, np.arange(ITEMS) % 3 > 0
    query = visit(*range(0, ITEMS, 9))
    table = sources.signals(query, np.arange(ITEMS, dtype=np.int32))
    items, signals = sources.candidates(query, allowed, 10)
    assert allowed[items].all()
    assert len(set(items)) == len(items) < allowed.sum()
    np.testing.assert_allclose(signals, table[items], atol=1e-5)
    for values, quota in zip(table.T[: len(LINK_SIGNALS)] * allowed, sources.settings.quotas, strict=False):
        floor = max(np.sort(values)[-quota - 1], 0.1)
        assert set(np.flatnonzero(values > floor)) <= set(items)


def test_the_ranker_is_a_weighted_sum_and_one_hidden_layer():
    ranker, signals = fitted().rankers["new"], np.random.default_rng(0).normal(size=(7, len(SIGNALS)))
    assert ranker.output.any()
    expected = signals @ ranker.linear + np.maximum(signals @ ranker.hidden + ranker.bias, 0) @ ranker.output
    np.testing.assert_allclose(ranker.scores(signals.astype(np.float32)), expected, atol=1e-4)


def test_the_gradient_is_the_slope_of_the_softmax_loss():
    random, width = np.random.default_rng(0), len(SIGNALS)
    signals, gains = (
        random.normal(size=(9, width)).astype(np.float32),
        np.float32([1, 0, 0, 1, 0, 0, 0, 1, 0]),
    )
    batch = Batch(signals, gains, starts=np.array([0, 5]), sizes=np.array([5, 4]), relevant=np.array([2, 1]))
    weights, direction = random.normal(0, 0.2, (2, width + 2, 4))
    targets = gains / np.repeat([1 + 1 / np.log2(3), 1], [5, 4])

    def ranker_of(w):
        return Ranker(w[:width, 0], w[:width, 1:], w[width, 1:], w[-1, 1:])

    def loss(w):
        linear, hidden, bias, output = ranker_of(w)
        scores = signals @ linear + np.maximum(signals @ hidden + bias, 0) @ output
        return (
            -targets @ np.concatenate([log_softmax(part) for part in np.split(scores, [5])]) / targets.sum()
        )

    slope = (loss(weights + 1e-6 * direction) - loss(weights - 1e-6 * direction)) / 2e-6
    gradient = _gradient(ranker_of(weights.astype(np.float32)), batch)
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-3)


def test_a_version_is_clearly_worse_only_than_one_that_predicts_better():
    assert not fit(shop(), incumbent=fitted()).report["clearly_worse"]
    blind = replace(fitted(), rankers={"new": Ranker.weighing({"popular": 1})})
    report = fit(shop(), incumbent=blind).report
    assert not report["clearly_worse"]
    assert report["incumbent"]["gain"]["low"] > 0.2
    # The shop has lost the history that links its items, and the serving version still knows it.
    actions = shop().actions.copy()
    old = actions["time"] < START + 70 * DAY
    wise = fit(shop().subset(old))
    following = np.roll(actions["time"], -1) < START + 85 * DAY
    actions["item"][following] = np.random.default_rng(0).integers(ITEMS, size=following.sum())
    assert fit(replace(shop(), actions=actions, text=lambda _: ItemText()), incumbent=wise).report[
        "clearly_worse"
    ]
