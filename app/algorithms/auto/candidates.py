"""Following a history's links, and taking each source's best as the candidates."""

import numpy as np

from app.algorithms.auto.history import LAST, LATEST, RECENT, WHOLE, Slots
from app.algorithms.kernel import Floats, Ints, Mask, fast_kernel

# Each source of links gives two signals, by weighing the history in two ways.
LINK_SIGNALS = (
    *("ease", "ease_recent", "rp3beta", "rp3beta_recent"),
    *("sequence", "sequence_last", "content", "content_last"),
)
# For each source: the two weighings, how many of the latest items it follows, and how many links in all.
PLAN = np.array(
    [
        (WHOLE, RECENT, 100, 4000),
        (WHOLE, RECENT, 100, 3000),
        (LATEST, LAST, 10, 1000),
        (RECENT, LAST, 10, 600),
    ]
)
# A link signal is scaled so that the best item outside the history has this much.
PEAK = 30.0
SEARCH_STEPS = 10


@fast_kernel
def follow_links(
    slots: Slots,
    items: Ints,
    own: Floats,
    starts: tuple[Ints, ...],
    targets: tuple[Ints, ...],
    weights: tuple[Floats, ...],
    plan: Ints,
) -> tuple[Ints, Floats]:
    """The item in each slot, and signals × slots of sums. Slot 0 holds no item, but each signal's peak."""
    room = min(len(slots), len(items) + plan[:, 3].sum()) + 2
    touched, sums = np.zeros(room, np.int32), np.zeros((2 * len(plan), room), np.float32)
    count = np.uint32(len(items) + 1)
    for at in range(len(items)):
        touched[at + 1] = items[at]
    for source in range(len(plan)):
        begins, ends, links = starts[source], targets[source], weights[source]
        first, second = sums[2 * source], sums[2 * source + 1]
        followed = min(len(items), plan[source, 2])
        for at in range(followed):
            one, other, begin = own[at, plan[source, 0]], own[at, plan[source, 1]], begins[items[at]]
            end = min(begins[items[at] + 1], begin + plan[source, 3] // followed)
            for cell in range(np.uint32(begin), np.uint32(end)):
                # Written without a branch, which would be mispredicted half of the time.
                item = np.uint32(ends[cell])
                is_new = np.uint32(slots[item] == 0)
                slot = np.uint32(slots[item] + is_new * count)
                touched[count], slots[item] = item, slot
                count = np.uint32(count + is_new)
                first[slot] += one * links[cell]
                second[slot] += other * links[cell]
    for signal in range(len(sums)):
        # Positive floats order as their bits do, and a maximum of integers vectorises.
        bits, peak = sums[signal].view(np.int32), np.int32(0)
        for place in range(np.uint32(len(items) + 1), count):
            peak = max(peak, bits[place])
        bits[0] = peak
    return touched[:count], sums


@fast_kernel
def choose_candidates(
    slots: Slots,
    touched: Ints,
    sums: Floats,
    own: Floats,
    leaders: Ints,
    allowed: Mask,
    quota: int,
    least: int,
) -> Ints:
    """The allowed ones of: about `quota` by each link signal, the history's best, and the bestsellers."""
    count = len(touched)
    open_, chosen = np.zeros(count, np.float32), np.zeros(count, np.bool_)
    values = np.zeros(count, np.float32)
    for slot in range(1, count):
        item = np.uint32(touched[slot])
        open_[slot] = item < len(allowed) and allowed[item]
    for signal in range(len(sums) + 1):
        high = np.float32(0)
        if signal < len(sums):
            high, row = sums[signal, 0], sums[signal]
            for place in range(np.uint32(len(own) + 1), np.uint32(count)):
                values[place] = row[place] * open_[place]
        else:
            for slot in range(count):
                values[slot] = 0
            for at in range(len(own)):
                values[at + 1] = (own[at, RECENT] + own[at, WHOLE] / (8 + at / 64)) * open_[at + 1]
                high = max(high, values[at + 1])
        if high <= 0:
            continue
        # Counting vectorises, so bisecting for the threshold is several times faster than a heap.
        wanted, low = quota if signal < len(sums) else 3 * quota, high * np.float32(1e-5)
        for _ in range(SEARCH_STEPS):
            middle, above = np.sqrt(low) * np.sqrt(high), np.int32(0)
            for slot in range(count):
                above = np.int32(above + (values[slot] > middle))
            low, high = (middle, high) if above >= wanted else (low, middle)
            if wanted <= above <= wanted + wanted // 4:
                break
        for slot in range(count):
            chosen[slot] |= values[slot] > low
    candidates, taken = np.empty(count + min(max(quota, least), len(leaders)), np.int32), 0
    for slot in range(count):
        candidates[taken] = touched[slot]
        taken += chosen[slot]
    met = 0
    for item in leaders:
        if met >= quota and taken >= least:
            break
        if item < len(allowed) and allowed[item]:
            met += 1
            if not chosen[slots[item]]:
                candidates[taken] = item
                taken += 1
    return candidates[:taken]
