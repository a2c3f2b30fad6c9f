"""Where an item lies in the whole graph of customers and items, which links between close items cannot tell."""

import numpy as np
from numpy.typing import NDArray

from app.algorithms.context import Context
from app.algorithms.data import Matrix, without_empty_columns
from app.algorithms.ease import EaseParams
from app.algorithms.kernel import Floats
from app.algorithms.subspace import leading_axes

AXES, PASSES = 128, 4
# The powers of their degrees that an item's and a customer's pairs are divided by.
ITEM_DAMPING, CUSTOMER_DAMPING = 0.4, 0.5
# Finding the axes may take this share of the memory budget.
MEMORY_SHARE = 0.4
# The length of a direction.
UNIT = 127

Directions = NDArray[np.int8]


def spectrum(pairs: Matrix, context: Context) -> tuple[Directions, Floats]:
    """Each item's direction, in bytes since a list waits for them to come from memory, and its length.

    There are no directions where EASE has seen the whole graph at once, or the axes would not fit.
    """
    damped, wanted = without_empty_columns(pairs)
    count, lengths = damped.shape[1], np.zeros(len(wanted), np.float32)
    needed = AXES * (4 * count * (context.map.width + 1) + len(wanted) - count)
    if count <= EaseParams().exact_items or needed > MEMORY_SHARE * context.memory_bytes:
        return np.empty((0, AXES), np.int8), lengths
    popularity: Floats = damped.sum(axis=0)
    damped.data = pairs.data.copy()
    damped.data *= ((pairs.sum(axis=1) + 1) ** -CUSTOMER_DAMPING).repeat(np.diff(pairs.indptr))
    damped.data *= ((popularity + 1) ** -ITEM_DAMPING)[damped.indices]
    axes = leading_axes(damped, AXES, PASSES, context)
    squares = np.einsum("ia,ia->i", axes, axes)
    axes *= (UNIT / np.sqrt(squares + 1e-30))[:, None]
    directions = np.zeros((len(wanted), AXES), np.int8)
    directions[wanted], lengths[wanted] = axes.round(out=axes), 2 * np.sqrt(squares * count / squares.sum())
    return directions, lengths
