"""One customer's row of `Dataset.interactions`, read from a live history."""

import numpy as np

from app.algorithms.feedback import Actions
from app.algorithms.kernel import Floats, Ints, kernel


@kernel
def summed_interests(history: Actions, item_count: int) -> tuple[Ints, Floats]:
    """The distinct items below `item_count` with the sum of their positive weights, the latest first."""
    items, weights = np.empty(len(history), np.int32), np.zeros(len(history), np.float32)
    # Counted from 1, so that 0 means not met yet.
    place = np.zeros(item_count, np.int32)
    count = 0
    for row in range(len(history) - 1, -1, -1):
        item, weight = history[row]["item"], history[row]["weight"]
        if weight > 0 and item < item_count:
            if place[item] == 0:
                items[count] = item
                count += 1
                place[item] = count
            weights[place[item] - 1] += weight
    return items[:count], weights[:count]
