import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from app.errors import InvalidInputError
from app.validity.bloom import BloomFilter


def digests(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**64, (count, 2), np.uint64)


STRANGERS = digests(400_000, seed=1)


@pytest.mark.parametrize(
    ("bits", "hashes", "rate"),
    [(400_000, 1, 0.1175), (400_000, 2, 0.0489), (1 << 19, 7, (1 - math.exp(-7 * 50_000 / 2**19)) ** 7)],
)
def test_measured_rate_agrees_with_the_formula(bits, hashes, rate):
    bloom = BloomFilter.fixed(bits, hashes)
    bloom.add(digests(50_000))
    assert bloom.contains(STRANGERS).mean() == pytest.approx(rate, rel=0.05)
    assert bloom.false_positive_rate == pytest.approx(rate, rel=0.02)
    assert (bloom.bits, bloom.hashes) == (bits, hashes)
    assert bloom.estimated_count == pytest.approx(50_000, rel=0.01)


@pytest.mark.parametrize(("capacity", "error_rate"), [(1, 0.01), (1000, 0.001), (5000, 0.5), (3, 1e-12)])
def test_a_growing_filter_keeps_its_rate_and_never_says_a_false_no(capacity, error_rate):
    bloom, values = BloomFilter.growing(capacity, error_rate), digests(100_000)
    for start, end in pairwise([0, 1, 2, 50, 7000, 7000, len(values)]):
        bloom.add(values[start:end])
        assert bloom.contains(values[:end]).all()
    assert bloom.false_positive_rate <= error_rate
    assert bloom.contains(STRANGERS).mean() == pytest.approx(bloom.false_positive_rate, rel=0.15, abs=1e-6)


@pytest.mark.parametrize("capacity", [1, 10, 1000, 50_000])
def test_a_filter_holds_its_capacity_without_growing(capacity):
    for seed in range(10):
        bloom = BloomFilter.growing(capacity, 0.01)
        bits = bloom.bits
        bloom.add(digests(capacity, seed))
        assert bloom.bits == bits < 12 * capacity + 100


def test_repeats_change_neither_the_size_nor_the_estimate():
    bloom = BloomFilter.growing(1000, 0.001)
    bloom.add(digests(20_000))
    before = bloom.bits, bloom.estimated_count
    bloom.add(digests(20_000))
    assert (bloom.bits, bloom.estimated_count) == before
    assert bloom.estimated_count == pytest.approx(20_000, rel=0.02)


def test_empty_and_overfull_filters_give_finite_figures():
    bloom = BloomFilter.fixed(13, 3)
    assert (bloom.contains(STRANGERS).any(), bloom.estimated_count, bloom.false_positive_rate) == (
        False,
        0,
        0,
    )
    bloom.add(digests(1000))
    assert (bloom.contains(STRANGERS).all(), bloom.bits, bloom.false_positive_rate) == (True, 13, 1)
    assert 0 < bloom.estimated_count < 1000


def test_values_added_from_many_threads_are_all_found():
    bloom, values = BloomFilter.growing(100, 0.01), digests(64_000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bloom.add, np.split(values, 64)))
    assert bloom.contains(values).all()


@pytest.mark.parametrize(
    ("make", "arguments", "field"),
    [
        (BloomFilter.fixed, (0, 1), "bits"),
        (BloomFilter.fixed, (1 << 40, 1), "bits"),
        (BloomFilter.fixed, (8, 1000), "hashes"),
        (BloomFilter.growing, (10**12, 0.01), "capacity"),
        (BloomFilter.growing, (10, math.nan), "error_rate"),
    ],
)
def test_impossible_sizes_are_refused(make, arguments, field):
    with pytest.raises(InvalidInputError, match=field):
        make(*arguments)
