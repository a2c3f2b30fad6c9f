"""From the shop's own ids to numbers, inside a write."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from app.algorithms.kernel import Ints, Longs
from app.records import GUEST
from app.state.catalogue import Catalogue
from app.state.customers import Customers

Register = Customers | Catalogue

UNKNOWN = GUEST - 1
REMEMBERED = 1 << 19


def number(ids: Sequence[Any], register: Register, new_ids: list[str]) -> Ints:
    """Each id's number among the customers or in the catalogue. Unknown ids join `new_ids`."""
    numbers = np.fromiter(map(register.numbers.get, ids, repeat(UNKNOWN)), np.int32, len(ids))
    if unknown := np.flatnonzero(numbers == UNKNOWN).tolist():
        first, keys = len(register.ids), [ids[row] for row in unknown]
        added: dict[str | None, int] = {None: GUEST, **{new: at for at, new in enumerate(new_ids, first)}}
        for key in keys:
            if key not in added:
                added[key] = first + len(new_ids)
                new_ids.append(str(key))
        numbers[unknown] = list(map(added.__getitem__, keys))
    return numbers


class NumberMemory:
    """Spares an import most look-ups by text, each of which waits for memory several times."""

    def __init__(self) -> None:
        self._codes, self._numbers = np.empty(REMEMBERED, np.int64), np.empty(REMEMBERED, np.int32)
        self._valid_for: tuple[Register, int] | None = None

    def number(self, ids: Sequence[Any], codes: Longs, register: Register, new_ids: list[str]) -> Ints:
        """As `number`, for ids that are equal wherever their codes are, in this call or an earlier one."""
        if self._valid_for != (register, register.renumberings):
            self._valid_for, self._codes[:] = (register, register.renumberings), -1
        places = codes % REMEMBERED
        numbers, missed = self._numbers[places], np.flatnonzero(self._codes[places] != codes)
        numbers[missed] = number([ids[row] for row in missed.tolist()], register, new_ids)
        # A new id's number holds only if this write commits.
        stored = missed[numbers[missed] < len(register.ids)]
        self._codes[places[stored]] = codes[stored]
        stored = stored[self._codes[places[stored]] == codes[stored]]
        self._numbers[places[stored]] = numbers[stored]
        return numbers
