"""The signals that describe a candidate to the ranker."""

import numpy as np

from app.algorithms.auto.candidates import LINK_SIGNALS, PEAK
from app.algorithms.auto.history import BASKETS, CUSTOMER_SIGNALS, OWN_SIGNALS, RECENT, WHOLE, Slots
from app.algorithms.kernel import Floats, Ints, fast_kernel

FACTOR_SIGNALS = ("factors", "factors_recent")
ITEM_SIGNALS = (
    *("popular_now", "popular_lately", "popular", "popular_long", "popular_ever"),
    *("item_age", "repurchase_rate", "approval"),
)
# The customer's taste is the mean of these item signals over the history.
TASTES = (2, 4, 5)
SIGNALS = (
    *LINK_SIGNALS,
    *FACTOR_SIGNALS,
    *ITEM_SIGNALS,
    *(f"own_{name}" for name in OWN_SIGNALS),
    *(f"customer_{name}" for name in CUSTOMER_SIGNALS),
    *(f"customer_taste_{ITEM_SIGNALS[column]}" for column in TASTES),
    *(f"customer_peak_{name}" for name in LINK_SIGNALS[::2]),
)
FIRST_FACTOR, FIRST_ITEM = SIGNALS.index("factors"), SIGNALS.index("popular_now")
FIRST_OWN, FIRST_CUSTOMER = SIGNALS.index("own_baskets"), SIGNALS.index("customer_items")
WIDTH, OWN_COUNT, ITEM_WIDTH = len(SIGNALS), len(OWN_SIGNALS), len(ITEM_SIGNALS)
# The latest items that place a customer among the factors.
FACTOR_ITEMS = 100


@fast_kernel
def describe(
    candidates: Ints,
    slots: Slots,
    items: Ints,
    own: Floats,
    customer: Floats,
    sums: Floats,
    traits: Floats,
    factors: Floats,
    diagonal: Floats,
) -> Floats:
    """candidates × SIGNALS, each as ±log₂(1 + |value|). A row does not depend on the other candidates."""
    width, placed = len(diagonal), min(len(items), FACTOR_ITEMS)
    whole, recent = np.zeros(width, np.float32), np.zeros(width, np.float32)
    shared = np.zeros(WIDTH, np.float32)
    for at in range(placed):
        item, one, other = np.uint32(items[at]), own[at, WHOLE], own[at, RECENT]
        for f in range(width):
            whole[f] += one * factors[item, f]
            recent[f] += other * factors[item, f]
        for taste in range(len(TASTES)):
            shared[FIRST_CUSTOMER + len(customer) + taste] += np.sqrt(traits[item, TASTES[taste]]) / placed
    # Dividing by the diagonal is the first step of a fold-in. The scale makes a product a z-score.
    whole_square = recent_square = np.float32(1e-20)
    for f in range(width):
        whole_square += whole[f] * whole[f] / diagonal[f]
        recent_square += recent[f] * recent[f] / diagonal[f]
    for f in range(width):
        whole[f] *= np.sqrt(np.float32(len(factors)) / whole_square) / diagonal[f]
        recent[f] *= np.sqrt(np.float32(len(factors)) / recent_square) / diagonal[f]
    for signal in range(len(customer)):
        shared[FIRST_CUSTOMER + signal] = customer[signal]
    for signal in range(FIRST_FACTOR):
        shared[signal] = PEAK / sums[signal, 0] if sums[signal, 0] > 1e-20 else 0
    for source in range(FIRST_FACTOR // 2):
        shared[WIDTH - FIRST_FACTOR // 2 + source] = PEAK * sums[2 * source, 0]

    signals = np.zeros((len(candidates), WIDTH), np.float32)
    for row in range(len(candidates)):
        item = np.uint32(candidates[row])
        slot = slots[item]
        if slot:
            for signal in range(FIRST_FACTOR):
                signals[row, signal] = sums[signal, slot] * shared[signal]
            if slot <= len(items):
                for signal in range(OWN_COUNT):
                    signals[row, FIRST_OWN + signal] = own[slot - 1, BASKETS + signal]
        one = other = np.float32(0)
        for f in range(width):
            one += whole[f] * factors[item, f]
            other += recent[f] * factors[item, f]
        signals[row, FIRST_FACTOR], signals[row, FIRST_FACTOR + 1] = one, other
        for signal in range(ITEM_WIDTH):
            signals[row, FIRST_ITEM + signal] = traits[item, signal]
        for signal in range(FIRST_CUSTOMER, WIDTH):
            signals[row, signal] = shared[signal]
    flat = signals.reshape(signals.size)
    for cell in range(len(flat)):
        # A float's bits are its logarithm, exact at powers of two and straight in between.
        bits = np.float32(np.float32(1) + abs(flat[cell])).view(np.int32)
        flat[cell] = np.copysign(np.float32(np.int32(bits - (127 << 23))) * np.float32(2**-23), flat[cell])
    return signals
