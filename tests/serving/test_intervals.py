"""Simulated tests with known truths. Customers differ widely, so their lists are far from independent."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from app.serving import intervals
from app.serving.intervals import Sample
from app.serving.scenarios import Run
from app.shop.reports import MEASURES, Outcomes, ReportRequest, compared

CLICK_RATE, CONVERSION, ORDER = 0.1, 0.05, 40


def customers(random, count, lift=0.0):
    lists = random.geometric(0.2, count)
    clicks = random.binomial(lists, random.beta(0.5, 2, count) * CLICK_RATE * 5 * (1 + lift))
    bought = random.random(count) < CONVERSION * (1 + lift)
    revenue = bought * ORDER * random.lognormal(-0.5, 1, count)
    return Outcomes(*(column.astype(float) for column in (lists, clicks, bought, revenue)))


def report(groups, **request):
    run = Run(number=1, key=1, started_at=0, weights=[(f"v{n}", 1) for n in range(len(groups))])
    return compared(run, groups, ReportRequest(**request))


def finds_a_difference(variants):
    return any(lift["verdict"] != "unclear" for each in variants[1:] for lift in each["lift"].values())


def misses(estimate, truth):
    return not estimate["low"] <= truth <= estimate["high"]


@pytest.mark.parametrize("sizes", [(60, 60), (2000, 2000), (3000, 200), (200, 3000), (500, 500, 500, 500)])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_equal_variants_are_called_different_no_more_often_than_the_level_allows(sizes, level):
    random, tests = np.random.default_rng(1), 600
    alarms = sum(
        finds_a_difference(report([customers(random, size) for size in sizes], level=level))
        for _ in range(tests)
    )
    assert alarms <= (1 - level) * tests


@pytest.mark.parametrize("lift", [-0.3, 0.5])
def test_known_lift_and_rates_lie_inside_their_intervals(lift):
    random, tests = np.random.default_rng(2), 400
    reports = [report([customers(random, 4000), customers(random, 4000, lift)])[1] for _ in range(tests)]
    assert sum(any(misses(each["lift"][m], lift) for m in MEASURES) for each in reports) <= 0.05 * tests
    # These intervals are meant to miss exactly 5% of the time, so the count has to allow for chance.
    fewest, most = binom.interval(0.999, tests, 0.05)
    for measure, truth in zip(MEASURES, (CLICK_RATE, CONVERSION, CONVERSION * ORDER), strict=True):
        assert fewest <= sum(misses(each[measure], truth * (1 + lift)) for each in reports) <= most
    verdicts = [each["lift"]["click_rate"]["verdict"] for each in reports]
    assert verdicts.count("better" if lift > 0 else "worse") >= 0.95 * tests


def test_looking_every_day_misleads_unless_the_report_is_sequential():
    random, tests, alarms = np.random.default_rng(3), 200, {False: 0, True: 0}
    for _ in range(tests):
        both = [customers(random, 3000), customers(random, 3000)]
        days = [[group.among(np.arange(3000) < size) for group in both] for size in range(150, 3001, 150)]
        for sequential in alarms:
            alarms[sequential] += any(finds_a_difference(report(day, sequential=sequential)) for day in days)
    assert alarms[True] <= 0.05 * tests < alarms[False]


@pytest.mark.parametrize(("hits", "count"), [(0, 50), (50, 50), (30, 1000)])
def test_rate_of_one_trial_a_customer_has_wilsons_interval(hits, count):
    sample = Sample((np.arange(count) < hits).astype(float), np.ones(count))
    estimate = intervals.rate(sample, intervals.deviations(0.05, count, sequential=False))
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert (estimate["low"], estimate["high"]) == pytest.approx(tuple(expected), rel=1e-3, abs=1e-9)
