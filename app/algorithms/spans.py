"""Runs of consecutive places in an array."""

import numpy as np

from app.algorithms.kernel import Ints, Longs


def places_in(starts: Ints | Longs, sizes: Ints | Longs) -> Longs:
    """sizes[0] places from starts[0] on, then sizes[1] from starts[1] on, and so on."""
    places: Longs = np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    places += np.arange(len(places))
    return places
