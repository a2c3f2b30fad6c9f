"""Each of auto's compiled signals, beside its definition in plain NumPy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from app.algorithms.auto.candidates import SOURCES
from app.algorithms.auto.signals import SIGNALS
from app.algorithms.auto.sources import Settings, Sources
from app.algorithms.auto.spectrum import AXES, UNIT
from app.algorithms.auto.traits import ITEM_SIGNALS
from app.algorithms.content import Content, ContentParams
from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.subspace import leading_axes
from app.records import DAY
from tests.algorithms.datasets import dataset_of, tastes

ITEMS, PERIOD = 60, 10
# Oldest first: an item, and the days between it and the end of the shop's data. Item 8 is bought twice.
HISTORY = [(8, 40), (4, 40), (13, 20), (8, 5)]
OWN = np.array([8, 13, 4])
OTHERS = np.setdiff1d(np.arange(ITEMS), OWN)
WEIGHINGS = {
    "": np.array([2**0.5, 1, 1]),
    "_recent": np.array([1 + 0.85**2, 0.85, 0.85**2]),
    "_latest": 0.7 ** np.arange(3),
    "_last": np.array([1, 0, 0]),
}


@cache
def profiles():
    return Content.fit(tastes(), ContentParams(), Context()).profiles.by_item


@cache
def sources():
    """With a made-up spectrum, which so small a shop does not get."""
    fitted, random = (
        Sources.fit(tastes(), Settings(PERIOD, 30), profiles(), Context()),
        np.random.default_rng(0),
    )
    fitted.traits[:, ITEM_SIGNALS.index("spectrum_length")] = random.random(ITEMS)
    return replace(fitted, spectrum=random.integers(-20, 20, (ITEMS, AXES), np.int8))


def query(history=HISTORY, pause=DAY):
    items, days = np.transpose(history)
    times = sources().calendar.clock - days * DAY
    return Query(dataset_of([0] * len(items), items, times=times).actions, int(times[-1]) + pause)


def signal(name, asked=None):
    """Every item's, with the logarithm undone. That is straight between powers of two."""
    logs = sources().signals(asked or query(), np.arange(ITEMS, dtype=np.int32))[:, SIGNALS.index(name)]
    fraction, power = np.modf(np.abs(logs.astype(float)))
    return np.sign(logs) * (2**power * (1 + fraction) - 1)


def trait(name):
    return sources().traits[:, ITEM_SIGNALS.index(name)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("way", WEIGHINGS)
def test_a_link_signal_is_the_weighed_sum_of_links_against_the_best_other_item(source, way):
    starts, targets, weights = sources().links[SOURCES.index(source)]
    links = csr_array((weights, targets, starts), (ITEMS, ITEMS)).toarray()[OWN]
    name, sums = {
        "ease_latest": ("ease_support", WEIGHINGS[""] @ (links > 0)),
        "rp3beta_latest": ("rp3beta_strength", WEIGHINGS[""] @ links**2),
    }.get(source + way, (source + way, WEIGHINGS[way] @ links))
    assert_close(signal(name), 30 * sums / sums[OTHERS].max())
    if way in ("", "_last"):
        assert_close(signal(f"customer_peak_{source}{way}"), 30 * sums[OTHERS].max())


@pytest.mark.parametrize("way", WEIGHINGS)
def test_text_is_the_mean_cosine_to_the_history(way):
    cosines = (profiles()[OWN] @ profiles().T).toarray()
    assert_close(signal(f"text{way}")[OTHERS], 30 * np.average(cosines, 0, WEIGHINGS[way])[OTHERS])


def test_factors_give_a_z_score_and_a_cosine():
    factors, diagonal = sources().factors.members[0]
    for way in ("", "_recent"):
        taste = WEIGHINGS[way] @ factors[OWN]
        folded = taste / diagonal
        assert_close(signal(f"factors{way}"), factors @ folded * np.sqrt(ITEMS / (taste @ folded)))
    for way in ("", "_latest"):
        assert_close(signal(f"factors{way}_cosine"), 4 * unit(factors) @ unit(WEIGHINGS[way] @ factors[OWN]))


def test_the_spectrum_gives_closeness_to_a_history_in_which_popular_items_count_for_less():
    directions, lengths = sources().spectrum / UNIT, trait("spectrum_length")
    damped = (directions * (lengths / np.sqrt(trait("popular_ever") + 1))[:, None])[OWN]
    for way in ("", "_recent"):
        assert_close(signal(f"spectrum{way}"), 2 * lengths * (directions @ unit(WEIGHINGS[way] @ damped)))
    for way in ("", "_latest"):
        assert_close(signal(f"spectrum{way}_cosine"), 8 * directions @ unit(WEIGHINGS[way] @ damped))


def test_leading_axes_are_the_singular_vectors_times_their_values():
    matrix = tastes().interactions
    _, values, vectors = np.linalg.svd(matrix.toarray(), full_matrices=False)
    axes, expected = leading_axes(matrix, 4, 12, Context()), vectors[:4].T * values[:4]
    np.testing.assert_allclose(axes @ axes.T, expected @ expected.T, atol=0.01 * values[0] ** 2 / ITEMS)


def test_exposure_sums_popularity_over_the_eras_of_the_customers_lines():
    eras = sources().eras[:, np.searchsorted(sources().calendar.eras, [days / PERIOD for _, days in HISTORY])]
    assert len(np.unique(eras, axis=1).T) == 3
    assert_close(signal("exposure_mean"), eras.mean(axis=1))
    assert_close(signal("exposure"), eras.sum(axis=1) * 5 / ITEMS)
    assert_close(signal("exposure_last"), eras[:, -1])
    assert_close(signal("customer_trendiness"), eras[OWN, [3, 2, 1]].mean() / 4)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "baskets": [2, 1, 1],
        "recent_baskets": 4 * WEIGHINGS["_recent"],
        "fresh_baskets": [4 / 1.25 + 4 / 17, 4 / 5, 4 / 17],
        "share": [20 / 3, 10 / 3, 10 / 3],
        "freshness": [2 / 0.55, 2 / 2.05, 2 / 4.05],
        "interest": [1, 1, 1],
        "recency": [16, 8, 16 / 3],
        "loyalty": [20 / 4, 10 / 3, 10 / 4],
    }.items(),
)
def test_own_signals_describe_only_the_customers_own_items(name, expected):
    assert_close(signal(f"own_{name}")[OWN], expected)
    assert not signal(f"own_{name}")[OTHERS].any()


def test_customer_signals_are_the_same_for_every_item():
    plain = {"items": 3, "visits": 3, "repeating": 2, "tenure": 16, "last_basket": 1, "absence": 8}
    plain |= {"pace": 1 / 1.25 + 1 / 5 + 2 / 17, "in_visit": 0, "news": 0}
    plain["taste_popular"] = np.sqrt(trait("popular")[OWN]).mean() ** 2
    for name, expected in plain.items():
        assert_close(signal(f"customer_{name}"), expected)
    ahead = query([*HISTORY, (1, -3), (2, -3)], pause=1)
    for name, expected in {"in_visit": 1, "news": 2, "absence": 0, "last_basket": 2}.items():
        assert_close(signal(f"customer_{name}", ahead), expected)


def test_item_traits_count_each_customer_once_and_fade_by_age():
    data = tastes()
    liked = data.actions[data.actions["weight"] > 0]
    firsts = liked[np.unique(liked[["user", "item"]], return_index=True)[1]]
    ages, ever = (data.clock.end - firsts["time"]) / DAY / PERIOD, np.bincount(firsts["item"]) / len(firsts)
    assert_close(signal("popular_ever"), 4 * ITEMS * ever)
    faded = np.bincount(firsts["item"], 0.5**ages)
    assert_close(signal("adopted"), 4 * ITEMS * ever * (faded + 0.5) / (ever * faded.sum() + 0.5))
    returned = firsts["time"] > data.actions["time"][data.offsets[firsts["user"]]] + DAY
    faded = np.bincount(firsts["item"], 0.5 ** (ages / 4) * returned)
    lacking = (1 + trait("saturation")) ** -0.25
    assert_close(
        signal("returning_long") * lacking, 4 * ITEMS * ever * (faded + 0.5) / (ever * faded.sum() + 0.5)
    )
    in_last_era = np.bincount(firsts["item"], ages <= sources().calendar.eras[0], ITEMS)
    assert_close(sources().eras[:, 0], 4 * ITEMS * in_last_era / in_last_era.sum())
