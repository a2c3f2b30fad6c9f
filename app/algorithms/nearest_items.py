"""Every item's nearest items, found without an items × items matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.algorithms.context import Context
from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints, Mask, fast_kernel, kernel
from app.algorithms.rating_similarity import Workspace, compare_ratings, unpacked
from app.algorithms.similarity import (
    ADJUSTED_COSINE,
    PEARSON,
    Measure,
    Rows,
    compare_interests,
    interest_profiles,
    rows_of,
)
from app.algorithms.vectors import count_bits
from app.errors import TrainingError

# Counted in pairs of one customer's items: about a second, and some hours.
WORK_BETWEEN_REPORTS, MOST_WORK = 2e9, 5e12
# Choosing an item's neighbours costs about as much as visiting this many of its customers.
ROW_COST = 16
# Customers who want this share of the catalogue are counted sooner as bits, a word of them at a time.
CROWDED, WORD = 1 / 16, 64


class Shortcuts(NamedTuple):
    """Which customers' rows can be added up in a quicker way."""

    # One value throughout, as purchases have: such a row takes half as much reading.
    even: Mask
    # All ones, and long. They are in `bits`, which is words × items.
    packed: Mask
    bits: NDArray[np.uint64]


def nearest_by_interest(by_user: Matrix, measure: Measure, k: int, context: Context) -> Rows:
    """Each item's k nearest, in no order."""
    by_item = rows_of(by_user.T.tocsr())
    profiles = interest_profiles(by_item, measure.kind, int(np.count_nonzero(np.diff(by_user.indptr))))
    shortcuts = _shortcuts(rows_of(by_user), by_user.shape[1])
    return _search(_interest_block, by_item, rows_of(by_user), k, context, measure, shortcuts, *profiles)


def nearest_by_rating(by_user: Matrix, weights: Floats, measure: Measure, k: int, context: Context) -> Rows:
    """Each item's k nearest, the nearest first. Each customer counts by their entry in `weights`."""
    by_item = rows_of(by_user.T.tocsr())
    return _search(_rating_block, by_item, rows_of(by_user), k, context, measure, weights)


def _search(
    search_block: Callable[..., Rows], by_item: Rows, by_user: Rows, k: int, context: Context, *shared: Any
) -> Rows:
    item_count, lengths = len(by_item.offsets) - 1, np.diff(by_user.offsets).astype(np.float64)
    k, work = min(k, item_count), float(lengths @ lengths)
    context.require_memory(
        16 * min(item_count * k, work, 2**31) + 32 * len(by_item.values), "Keep fewer neighbours"
    )
    if work > MOST_WORK or min(item_count * k, work) >= 2**31:
        raise TrainingError("There are too many pairs of items to compare. Train implicit_als instead.")
    rounds = 1 + int(work / WORK_BETWEEN_REPORTS)
    blocks = context.blocks(by_item.offsets + ROW_COST * np.arange(item_count + 1), per_worker=8 * rounds)
    found = [Rows(np.zeros(1, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for start in range(0, len(blocks), 8 * context.map.width):
        context.progress(start / len(blocks))
        found += context.map(
            search_block, blocks[start : start + 8 * context.map.width], by_item, by_user, k, *shared
        )
    counts, neighbours, similarities = map(np.concatenate, zip(*found, strict=True))
    return Rows(counts.cumsum(dtype=np.int32), neighbours, similarities)


def _rating_block(
    block: tuple[int, int], by_item: Rows, by_user: Rows, k: int, measure: Measure, weights: Floats
) -> Rows:
    """Like `_interest_block`, it gives each row's length in place of its offset."""
    counts = np.diff(by_item.offsets).astype(np.float32)
    room, lengths = Workspace.for_rows(len(counts)), np.zeros(block[1] - block[0], np.int32)
    found = [np.empty(0, np.int64)]
    for item in (block[0] + np.flatnonzero(counts[slice(*block)])).tolist():
        cells = slice(by_item.offsets[item], by_item.offsets[item + 1])
        users, ratings = by_item.columns[cells], by_item.values[cells]
        keys = compare_ratings(users, ratings, weights[users], by_user, counts, measure, room)
        keys = np.sort(keys)[: k + 1]
        found.append(keys[keys.astype(np.int32) != item][:k])
        lengths[item - block[0]] = len(found[-1])
    return Rows(lengths, *unpacked(np.concatenate(found)))


def _interest_block(
    block: tuple[int, int],
    by_item: Rows,
    by_user: Rows,
    k: int,
    measure: Measure,
    shortcuts: Shortcuts,
    sizes: Floats,
    centres: Floats,
) -> Rows:
    count = block[1] - block[0]
    found = Rows(np.zeros(count, np.int32), np.empty(count * k, np.int32), np.empty(count * k, np.float32))
    filled = _fill_nearest(block[0], by_item, by_user, k, measure, shortcuts, sizes, centres, found)
    return Rows(found.offsets, found.columns[:filled], found.values[:filled])


def _shortcuts(by_user: Rows, item_count: int) -> Shortcuts:
    even, lengths = _even_rows(by_user), np.diff(by_user.offsets)
    users = np.flatnonzero(even & (lengths > CROWDED * item_count))
    users = users[by_user.values[by_user.offsets[users]] == 1]
    # A word that is not full would not pay, so the shortest rows are left over.
    users = users[np.argsort(lengths[users], kind="stable")[len(users) % WORD :]].astype(np.int32)
    packed = np.zeros_like(even)
    packed[users] = True
    return Shortcuts(even, packed, _as_bits(by_user, users, item_count))


@kernel
def _as_bits(by_user: Rows, users: Ints, item_count: int) -> NDArray[np.uint64]:
    bits = np.zeros((len(users) // WORD, item_count), np.uint64)
    for place, user in enumerate(users):
        for item in by_user.columns[by_user.offsets[user] : by_user.offsets[user + 1]]:
            bits[place // WORD, item] |= np.uint64(1) << np.uint64(place % WORD)
    return bits


@kernel
def _even_rows(rows: Rows) -> Mask:
    even = np.zeros(len(rows.offsets) - 1, np.bool_)
    for row in range(len(even)):
        same = True
        for cell in range(np.uint64(rows.offsets[row] + 1), np.uint64(rows.offsets[row + 1])):
            same &= rows.values[cell] == rows.values[rows.offsets[row]]
        even[row] = same
    return even


@kernel
def _fill_nearest(
    first: int,
    by_item: Rows,
    by_user: Rows,
    k: int,
    measure: Measure,
    shortcuts: Shortcuts,
    sizes: Floats,
    centres: Floats,
    found: Rows,
) -> int:
    item_count, filled = len(sizes), 0
    totals, met = np.zeros(item_count, np.float32), np.zeros(item_count + 1, np.int32)
    dots, met_sizes = np.zeros(item_count, np.float32), np.zeros(item_count, np.float32)
    met_centres = np.zeros(item_count, np.float32)
    for item in range(first, first + len(found.offsets)):
        count = _add_overlaps(item, by_item, by_user, shortcuts, totals, met)
        totals[item] = 0
        for place in range(count):
            other = np.uint32(met[place])
            dots[place], met_sizes[place], totals[other] = totals[other], sizes[other], 0
        if measure.kind in (PEARSON, ADJUSTED_COSINE):
            for place in range(count):
                met_centres[place] = centres[np.uint32(met[place])]
        compare_interests(dots[:count], sizes[item], centres[item], met_sizes, met_centres, measure)
        kept = _keep_largest(met, dots[:count], k, found.columns[filled:], found.values[filled:])
        found.offsets[item - first] = kept
        filled += kept
    return filled


@fast_kernel
def _add_overlaps(
    item: int, by_item: Rows, by_user: Rows, shortcuts: Shortcuts, totals: Floats, met: Ints
) -> int:
    """Adds the item's dot product with every item to `totals`, and lists in `met` those that may have one."""
    offsets, others, values = by_user
    even, packed, bits = shortcuts
    users = range(np.uint64(by_item.offsets[item]), np.uint64(by_item.offsets[item + 1]))
    work = count = 0
    for place in users:
        work += offsets[by_item.columns[place] + 1] - offsets[by_item.columns[place]]
    # Noting the items as they are met costs more than a pass over all, if most will be.
    meets_most = work > 2 * len(totals)
    for word in range(len(bits)):
        own = bits[word, item]
        if own:
            meets_most = True
            for each in range(len(totals)):
                totals[each] += np.float32(count_bits(own & bits[word, each]))
    for place in users:
        user, value = by_item.columns[place], by_item.values[place]
        if packed[user]:
            continue
        cells = range(np.uint64(offsets[user]), np.uint64(offsets[user + 1]))
        if meets_most and even[user]:
            product = value * values[offsets[user]]
            for cell in cells:
                totals[np.uint32(others[cell])] += product
        elif meets_most:
            for cell in cells:
                totals[np.uint32(others[cell])] += value * values[cell]
        else:
            for cell in cells:
                other = np.uint32(others[cell])
                total = totals[other]
                met[np.uint64(count)] = other
                count += total == 0
                totals[other] = total + value * values[cell]
    if meets_most:
        count = len(totals)
        for each in range(count):
            met[each] = each
    return count


@kernel
def _keep_largest(items: Ints, scores: Floats, k: int, kept_items: Ints, kept_scores: Floats) -> int:
    """Copies out the k largest positive scores, unsorted.

    A heap mispredicts a branch at every step. Bisecting for the k-th score only counts, which vectorises, and
    positive floats are ordered like their bits.
    """
    bits = scores.view(np.int32)
    # Fewer than k scores lie above `high`, and at least k above `low` if that many are positive.
    low, high, above_high = 0, 0x40000000, 0
    reached = _count_above(bits, np.int32(0))
    while reached > k and high - low > 1:
        middle = (low + high) // 2
        above = _count_above(bits, np.int32(middle))
        if above >= k:
            low, reached = middle, above
        else:
            high, above_high = middle, above
    kept, ties = 0, k - above_high if reached > k else k
    for place in range(len(bits)):
        if bits[place] > low and (bits[place] > high or ties):
            ties -= bits[place] <= high
            kept_items[kept], kept_scores[kept] = items[place], scores[place]
            kept += 1
    return kept


@kernel
def _count_above(bits: Ints, limit: np.int32) -> int:
    count = np.int32(0)
    for place in range(len(bits)):
        count = np.int32(count + (bits[place] > limit))
    return int(count)
