"""Following a history's links, and taking each signal's best as the candidates."""

from itertools import product

import numpy as np

from app.algorithms.auto.history import LATEST, RECENT, WEIGHINGS, WHOLE, Slots
from app.algorithms.kernel import Floats, Ints, Mask, fast_kernel
from app.algorithms.vectors import (
    LANES,
    LINE,
    above,
    above_anywhere,
    larger,
    load,
    prefetch,
    store,
    times,
)

SOURCES = ("ease", "rp3beta", "sequence", "content")
WAYS = len(WEIGHINGS)
# A link signal is Σ weighing · link, for each source and weighing. Two lanes instead tell many weak links
# from a few strong ones: they raise the links of the whole history to these powers.
SUPPORT, STRENGTH = LATEST, WAYS + LATEST
POWERS = {SUPPORT: 0, STRENGTH: 2}
LINK_SIGNALS = tuple(
    {SUPPORT: "ease_support", STRENGTH: "rp3beta_strength"}.get(lane, source + weighing)
    for lane, (source, weighing) in enumerate(product(SOURCES, WEIGHINGS))
)
# For each source: how many of the latest items it follows, and how many links in all.
PLAN = np.array([(100, 3000), (100, 2000), (20, 800), (10, 500)])
# For a list of ten: the candidates taken from each link signal, from the history and from the bestsellers.
QUOTAS = np.array([40, 30, 0, 15, 30, 20, 5, 15, 15, 20, 20, 15, 5, 5, 10, 10, 80, 50], np.float32)
# Halvings in the search for a threshold.
SEARCH_STEPS = 12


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
    """The item in each slot, and slots × LINK_SIGNALS of sums.

    Slot 0 holds no item, but each signal's peak outside the history.
    """
    spans = _spans(items, starts, targets, weights, plan)
    room = min(len(items) + int(plan[:, 1].sum()), len(slots)) + 2
    touched, space = np.empty(room, np.int32), np.empty((room + 1) * LINE, np.float32)
    aligned = np.int64(-np.int64(space.ctypes.data) // 4 % LINE)
    cells, weighing = space[aligned : aligned + room * LINE], np.zeros(3 * LINE, np.float32)
    sums, lanes, count = cells.view(LANES), weighing.view(LANES), np.uint32(len(items) + 1)
    zeros = peaks = load(lanes, 0)
    for at in range(len(items)):
        touched[at + 1] = items[at]
        store(sums, at + 1, zeros)
    for source in range(len(plan)):
        ends, links = targets[source], weights[source]
        for power in range(3):
            store(lanes, power, zeros)
        for at in range(min(len(items), plan[source, 0])):
            for way in range(WAYS):
                lane = WAYS * source + way
                power = 0 if lane == SUPPORT else 2 if lane == STRENGTH else 1
                weighing[power * LINE + lane] = own[at, way if power == 1 else WHOLE]
            constant, linear, square = load(lanes, 0), load(lanes, 1), load(lanes, 2)
            for cell in range(spans[source, at, 0], spans[source, at, 1]):
                # Written without a branch, which would be mispredicted half of the time.
                item, link = np.uint32(ends[np.uint32(cell)]), links[np.uint32(cell)]
                is_new = np.uint32(slots[item] == 0)
                slot = np.uint32(slots[item] + is_new * count)
                touched[count], slots[item] = item, slot
                store(sums, count, zeros)
                count = np.uint32(count + is_new)
                gain = link * (linear + link * square) + np.float32(link > 0) * constant
                store(sums, slot, load(sums, slot) + gain)
    for place in range(len(items) + 1, np.int64(count)):
        peaks = larger(peaks, load(sums, place))
    store(sums, 0, peaks)
    return touched[:count], cells.reshape(room, LINE)[:count]


@fast_kernel
def _spans(
    items: Ints, starts: tuple[Ints, ...], targets: tuple[Ints, ...], weights: tuple[Floats, ...], plan: Ints
) -> Ints:
    """sources × items × the first and the last-plus-one link to follow. Their fetching starts here."""
    spans = np.zeros((len(plan), min(len(items), int(plan[:, 0].max())), 2), np.int32)
    for source in range(len(plan)):
        begins, whole = starts[source], len(targets[source]) // LINE * LINE
        end_lines, link_lines = targets[source][:whole].view(LANES), weights[source][:whole].view(LANES)
        followed = min(len(items), plan[source, 0])
        each = plan[source, 1] // max(followed, 1)
        for at in range(followed):
            begin = begins[items[at]]
            end = min(begins[items[at] + 1], begin + each)
            spans[source, at, 0], spans[source, at, 1] = begin, end
            for line in range(begin // LINE, (end + LINE - 1) // LINE):
                prefetch(end_lines, line)
                prefetch(link_lines, line)
    return spans


@fast_kernel
def choose_candidates(
    slots: Slots,
    touched: Ints,
    sums: Floats,
    own: Floats,
    leaders: Ints,
    allowed: Mask,
    quotas: Floats,
    least: int,
) -> Ints:
    """The allowed ones of each link signal's best, the history's best and the bestsellers.

    Slots are dealt into groups, and the n-th largest of the groups' maxima is a threshold that a little
    over n slots pass. That takes two passes for all the signals together.
    """
    quotas = quotas * np.float32(max(1, least / 20))
    count, first, rows = len(touched), len(own) + 1, sums.reshape(sums.size).view(LANES)
    groups = 128
    while groups < min(3 * float(quotas[:LINE].max()), count):
        groups *= 2
    maxima, open_ = np.zeros(groups * LINE, np.float32).view(LANES), np.zeros(count, np.bool_)
    for slot in range(1, count):
        item = np.uint32(touched[slot])
        open_[slot] = item < len(allowed) and allowed[item]
    zeros = span = load(maxima, 0)
    for slot in range(first, count):
        group, row = slot & (groups - 1), np.float32(open_[slot]) * load(rows, slot)
        store(maxima, group, larger(load(maxima, group), row))
    for group in range(groups):
        span = larger(span, load(maxima, group))
    threshold, wanted = zeros, load(quotas[:LINE].view(LANES), 0)
    for _ in range(SEARCH_STEPS):
        span, passing = np.float32(0.5) * span, zeros
        for group in range(groups):
            passing += above(load(maxima, group), threshold + span)
        threshold += times(span, above(passing, wanted))
    # With no quota, the search ends just under the best, and all that tie with it would pass.
    threshold += times(span + span, above(load(np.ones(LINE, np.float32).view(LANES), 0), wanted))
    chosen, most = np.zeros(count, np.bool_), int(quotas.sum())
    for slot in range(first, count):
        chosen[slot] = open_[slot] & above_anywhere(load(rows, slot), threshold)
    _choose_own(own, open_[1:first], chosen[1:first], int(quotas[LINE]))

    candidates, taken, met = np.empty(count + min(most + least, len(leaders)), np.int32), 0, 0
    for slot in range(1, count):
        candidates[taken] = touched[slot]
        taken += chosen[slot]
    for item in leaders:
        if met >= quotas[LINE + 1] and taken >= least:
            break
        if item < len(allowed) and allowed[item]:
            met += 1
            if not chosen[slots[item]]:
                candidates[taken] = item
                taken += 1
    return candidates[:taken]


@fast_kernel
def _choose_own(own: Floats, open_: Mask, chosen: Mask, wanted: int) -> None:
    """The items that were wanted most often and most lately."""
    values, span, threshold = np.zeros(len(own), np.float32), np.float32(0), np.float32(0)
    for at in range(len(own)):
        values[at] = (own[at, RECENT] + own[at, WHOLE] / np.float32(4 + at / 64)) * open_[at]
        span = max(span, values[at])
    for _ in range(SEARCH_STEPS):
        span, passing = span / np.float32(2), np.int32(0)
        for at in range(len(own)):
            passing = np.int32(passing + (values[at] > threshold + span))
        threshold += span * np.float32(passing >= wanted)
    for at in range(len(own)):
        chosen[at] = values[at] > threshold
