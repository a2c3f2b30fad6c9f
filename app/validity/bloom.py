"""Bloom filters over keyed digests: a "no" is always right, and a "yes" is wrong at a known rate."""

import math
from dataclasses import dataclass, field
from threading import Lock
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.algorithms.kernel import Mask, kernel
from app.errors import InvalidInputError

# values × 2: the halves of each value's 128-bit digest.
Digests = NDArray[np.uint64]

MOST_BITS = 1 << 32
MOST_HASHES = 64
LOWEST_ERROR_RATE = 1e-12
# However small the first layer, later ones are worth the time that each adds to a check.
SMALLEST_GROWTH = 4096


@dataclass
class Layer:
    """One array of bits. It takes values while no more than `most_set` of them would be set."""

    bits: int
    hashes: int
    most_set: int
    set_bits: int = 0
    cells: NDArray[np.uint8] = field(init=False)

    def __post_init__(self) -> None:
        self.cells = np.zeros((self.bits + 7) // 8, np.uint8)

    @classmethod
    def sized(cls, capacity: int, error_rate: float) -> Self:
        """The rate is (share of bits set)^hashes, so a limit on the set bits guarantees it."""
        hashes = max(round(-math.log2(error_rate)), 1)
        share = error_rate ** (1 / hashes)
        # The margin keeps an unlucky set of values from filling the layer before its capacity.
        bits = math.ceil(-hashes * (capacity + 2 * math.sqrt(capacity) + 2) / math.log1p(-share))
        bits = min(bits, MOST_BITS)
        return cls(bits, hashes, int(bits * share))


class BloomFilter:
    """Made by `fixed` or `growing`. Threads may add and check at the same time."""

    def __init__(self, first: Layer, capacity: int = 0, error_rate: float = 0.0) -> None:
        self._layers = [first]
        self._capacity, self._error_rate = capacity, error_rate
        self._lock = Lock()

    @classmethod
    def fixed(cls, bits: int, hashes: int) -> Self:
        """With n values its false-positive rate is (1 − e^(−hashes · n / bits))^hashes."""
        _require("bits", bits, 1, MOST_BITS)
        _require("hashes", hashes, 1, MOST_HASHES)
        return cls(Layer(bits, hashes, most_set=bits + hashes))

    @classmethod
    def growing(cls, capacity: int, error_rate: float) -> Self:
        """Adds a layer when full. Layers err at ½, ¼, ⅛, … of `error_rate`, so their sum stays under it."""
        _require("error_rate", error_rate, LOWEST_ERROR_RATE, 0.5)
        _require("capacity", capacity, 1, int(0.99 * MOST_BITS * math.log(2) / -math.log2(error_rate / 2)))
        return cls(Layer.sized(capacity, error_rate / 2), capacity, error_rate)

    def add(self, digests: Digests) -> None:
        digests = _checked(digests)
        with self._lock:
            # Adding a value again must not use up room in a newer layer.
            digests = digests[~_held(self._layers[:-1], digests)]
            while True:
                layer = self._layers[-1]
                room = layer.most_set - layer.set_bits
                taken, newly_set = _add(layer.cells, layer.bits, layer.hashes, room, digests)
                layer.set_bits += newly_set
                digests = digests[taken:]
                digests = digests[~_held([layer], digests)]
                if not len(digests):
                    return
                depth = len(self._layers)
                capacity = max(2 * self._capacity, SMALLEST_GROWTH) << (depth - 1)
                self._layers.append(Layer.sized(capacity, self._error_rate / 2 ** (depth + 1)))

    def contains(self, digests: Digests) -> Mask:
        return _held(self._layers, _checked(digests))

    @property
    def bits(self) -> int:
        return sum(layer.bits for layer in self._layers)

    @property
    def hashes(self) -> int:
        """Of the layer that takes new values."""
        return self._layers[-1].hashes

    @property
    def estimated_count(self) -> int:
        """Distinct values: −(bits / hashes) · ln(1 − share of bits set). A lower bound once all are set."""
        return round(
            sum(
                -layer.bits / layer.hashes * math.log1p(-min(layer.set_bits, layer.bits - 0.5) / layer.bits)
                for layer in self._layers
            )
        )

    @property
    def false_positive_rate(self) -> float:
        """The chance that a value never added finds all its bits set in some layer."""
        rate = 0.0
        for layer in self._layers:
            rate += (1 - rate) * (layer.set_bits / layer.bits) ** layer.hashes
        return rate


def _require(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InvalidInputError(f"Choose {name} between {lowest:,} and {highest:,}.", field=name)


def _checked(digests: Digests) -> Digests:
    if digests.dtype != np.uint64 or digests.shape[1:] != (2,):
        raise ValueError("Digests are an (n, 2) array of uint64")
    # One layout, so that no request waits for a kernel to be compiled for another.
    return np.require(digests, requirements=["C", "W", "A"])


def _held(layers: list[Layer], digests: Digests) -> Mask:
    found = np.zeros(len(digests), np.bool_)
    for layer in layers:
        _mark_held(layer.cells, layer.bits, layer.hashes, digests, found)
    return found


@kernel
def _position(digests: Digests, value: int, number: int, bits: int) -> int:
    """Double hashing, then scrambled: unscrambled, its positions collide too often in a small filter."""
    mixed = digests[value, 0] + np.uint64(number) * (digests[value, 1] | np.uint64(1))
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64((mixed ^ (mixed >> np.uint64(32))) % np.uint64(bits)))


@kernel
def _add(cells: NDArray[np.uint8], bits: int, hashes: int, room: int, digests: Digests) -> tuple[int, int]:
    """Returns how many values there was room for, and how many bits they set."""
    newly_set = 0
    for value in range(len(digests)):
        if newly_set + hashes > room:
            return value, newly_set
        for number in range(hashes):
            position = _position(digests, value, number, bits)
            newly_set += 1 - ((cells[position >> 3] >> (position & 7)) & 1)
            cells[position >> 3] |= 1 << (position & 7)
    return len(digests), newly_set


@kernel
def _mark_held(cells: NDArray[np.uint8], bits: int, hashes: int, digests: Digests, found: Mask) -> None:
    for value in range(len(digests)):
        if found[value]:
            continue
        for number in range(hashes):
            position = _position(digests, value, number, bits)
            if not (cells[position >> 3] >> (position & 7)) & 1:
                break
        else:
            found[value] = True
