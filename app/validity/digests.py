"""Keyed digests of values: SipHash-2-4 with 128 bits of output, a whole request in one call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.algorithms.kernel import kernel
from app.validity.bloom import Digests

Word = np.uint64
State = tuple[Word, Word, Word, Word]


def digests_of(values: Sequence[str], key: bytes) -> Digests:
    """No value may hold a line feed. The key has 16 bytes."""
    text = np.frombuffer(bytearray("\n".join(values).encode()), np.uint8)
    return _digests(text, len(values), np.frombuffer(key, "<u8").copy())


@kernel
def _rotated(word: Word, bits: int) -> Word:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@kernel
def _rounds(v0: Word, v1: Word, v2: Word, v3: Word, count: int) -> State:
    for _ in range(count):
        v0, v2 = v0 + v1, v2 + v3
        v1, v3 = _rotated(v1, 13) ^ v0, _rotated(v3, 16) ^ v2
        v0, v2 = _rotated(v0, 32) + v3, v2 + v1
        v1, v3 = _rotated(v1, 17) ^ v2, _rotated(v3, 21) ^ v0
        v2 = _rotated(v2, 32)
    return v0, v1, v2, v3


@kernel
def _digests(text: NDArray[np.uint8], count: int, key: NDArray[np.uint64]) -> Digests:
    digests = np.empty((count, 2), np.uint64)
    at = 0
    for value in range(count):
        v0, v1 = key[0] ^ np.uint64(0x736F6D6570736575), key[1] ^ np.uint64(0x646F72616E646F6D ^ 0xEE)
        v2, v3 = key[0] ^ np.uint64(0x6C7967656E657261), key[1] ^ np.uint64(0x7465646279746573)
        word, length = np.uint64(0), 0
        while at < len(text) and text[at] != 10:
            word |= np.uint64(text[at]) << np.uint64(8 * (length & 7))
            at, length = at + 1, length + 1
            if not length & 7:
                v0, v1, v2, v3 = _rounds(v0, v1, v2, v3 ^ word, 2)
                v0, word = v0 ^ word, np.uint64(0)
        at += 1
        word |= np.uint64(length) << np.uint64(56)
        v0, v1, v2, v3 = _rounds(v0, v1, v2, v3 ^ word, 2)
        v0, v1, v2, v3 = _rounds(v0 ^ word, v1, v2 ^ np.uint64(0xEE), v3, 4)
        digests[value, 0] = v0 ^ v1 ^ v2 ^ v3
        v0, v1, v2, v3 = _rounds(v0, v1 ^ np.uint64(0xDD), v2, v3, 4)
        digests[value, 1] = v0 ^ v1 ^ v2 ^ v3
    return digests
