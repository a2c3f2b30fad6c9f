"""Arrays that grow, and text kept in arrays."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray


def with_room[Array: NDArray[Any]](array: Array, size: int, fill: Any = 0) -> Array:
    """The array itself if it is long enough, else a copy with room to spare."""
    if size <= len(array):
        return array
    # Unlike `zeros_like`, this touches no page before it is used.
    grown: Any = np.zeros(max(size + size // 2, 64), array.dtype)
    grown[: len(array)] = array
    if fill:
        grown[len(array) :] = fill
    return cast(Array, grown)


def pack_ids(ids: list[str]) -> NDArray[np.uint8]:
    """No id has a control character, so a line break can end each."""
    return np.frombuffer("\n".join([*ids, ""]).encode(), np.uint8)


def unpack_ids(packed: NDArray[np.uint8]) -> list[str]:
    return packed.tobytes().decode().split("\n")[:-1]
