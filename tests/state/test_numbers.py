"""An import's memory of numbers gives what a look-up of each id would, whatever happens between its commits."""

import numpy as np
import pytest

from app.records import GUEST
from app.state.customers import Customers
from app.state.numbers import REMEMBERED, NumberMemory
from app.storage.changes import Change


def numbered(memory, customers, **codes):
    new = []
    return memory.number(list(codes), np.array(list(codes.values())), customers, new).tolist(), new


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"erased_users": [0]}, ([2, 1], ["ann"])),
        ({"merged_users": [(0, 1)]}, ([1, 1], [])),
        ({"new_users": ["cy"]}, ([0, 1], [])),
    ],
)
def test_an_erasure_or_a_merge_between_commits_counts(change, expected):
    memory, customers = NumberMemory(), Customers(["ann", "bo"], {})
    assert numbered(memory, customers, ann=0, bo=1) == ([0, 1], [])
    customers.apply(Change(1, **change))
    assert numbered(memory, customers, ann=0, bo=1) == expected


def test_a_number_from_a_write_that_was_rolled_back_is_forgotten():
    memory, customers = NumberMemory(), Customers([], {})
    assert numbered(memory, customers, ann=0) == ([0], ["ann"])
    customers.apply(Change(1, new_users=["bo"]))
    assert numbered(memory, customers, ann=0) == ([1], ["ann"])


def test_state_that_was_loaded_again_is_asked_again():
    memory = NumberMemory()
    numbered(memory, Customers(["ann", "bo"], {}), ann=0)
    assert numbered(memory, Customers(["", "bo", "ann"], {}), ann=0) == ([2], [])


def test_codes_that_share_a_place_keep_their_own_numbers():
    memory, customers = NumberMemory(), Customers(["ann", "bo"], {})
    for _ in range(3):
        assert numbered(memory, customers, ann=5, bo=5 + REMEMBERED) == ([0, 1], [])


def test_a_remembered_id_is_not_looked_up_again():
    memory, customers = NumberMemory(), Customers(["ann"], {})
    memory.number(["ann", None], np.array([0, 1]), customers, [])
    customers.numbers.clear()
    assert memory.number(["ann", None], np.array([0, 1]), customers, []).tolist() == [0, GUEST]
