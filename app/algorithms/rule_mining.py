"""Finds association rules level by level.

Each left side carries the list of baskets that hold it. One pass over those counts every right side, and a
second deals the baskets out to the longer left sides. So a level's cost is known before it is paid.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.algorithms.baskets import Baskets
from app.algorithms.context import Context
from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints, Longs, kernel
from app.algorithms.selection import top_k
from app.errors import TrainingError

# A step is one basket line read. These bound a search for every rule to some seconds.
MOST_STEPS, MOST_RULES = 10_000_000_000, 10_000_000
# A selective search spends this much on each level after the first, and keeps fewer rules for each left side.
LEVEL_STEPS, LEVEL_LEFTS, RULES_PER_LONG_LEFT = 100_000_000, 50_000, 10
STEPS_PER_WAVE = 500_000_000
CURE = "Raise min_support or leave it out, or lower max_left or max_basket"
# customers / (customers + this): two are weak evidence, however often they repeat their baskets.
STRENGTH_SHRINKAGE = 3.0


class Search(NamedTuple):
    min_count: int
    max_left: int
    # Selective searches keep each left side's strongest rules, and those only if they occur more often than
    # chance by so many standard deviations. 0 keeps every rule.
    rules_per_left: int = 0
    deviations: float = 0.0


class Found(NamedTuple):
    """Rule r is lefts[parents[r]] → rights[r], and holds in counts[r] baskets. Parents never fall."""

    # Rising tokens, padded with −1.
    lefts: Ints
    left_counts: Ints
    parents: Ints
    rights: Ints
    counts: Ints
    strengths: Floats


class Level(NamedTuple):
    """Left sides of one length. Left side i is in the baskets holders[offsets[i] : offsets[i + 1]]."""

    lefts: Ints
    offsets: Longs
    holders: Ints


def mine(baskets: Baskets, token_counts: Ints, search: Search, context: Context) -> Found:
    frequent = baskets.lines.copy()
    frequent.data = (token_counts >= search.min_count)[frequent.indices].astype(np.float32)
    frequent.eliminate_zeros()
    by_token = frequent.T.tocsr()
    tokens = np.flatnonzero(np.diff(by_token.indptr)).astype(np.int32)
    offsets = np.append(by_token.indptr[tokens], by_token.nnz).astype(np.int64)
    level = Level(tokens.reshape(-1, 1), offsets, by_token.indices)
    sizes = np.diff(frequent.indptr)
    levels: list[Found] = []
    total_steps = 0
    for length in range(1, search.max_left + 1):
        steps = np.append(0, sizes[level.holders].cumsum())[level.offsets]
        total_steps += int(steps[-1])
        if total_steps > MOST_STEPS:
            raise TrainingError(f"Rules with {length} items on the left would take too long to find. {CURE}.")
        room = MOST_RULES - sum(len(found.rights) for found in levels)
        stage = context.stage(1 - 0.5 ** (length - 1), 1 - 0.5**length)
        levels.append(
            _rules_of(level, steps, Baskets(frequent, baskets.owners), token_counts, search, room, stage)
        )
        if length == search.max_left or not len(levels[-1].rights):
            break
        level = _next_level(level, steps, levels[-1], frequent, search, context)
        search = search._replace(rules_per_left=min(search.rules_per_left, RULES_PER_LONG_LEFT))
    return _joined(levels)


def _rules_of(
    level: Level,
    steps: Longs,
    baskets: Baskets,
    token_counts: Ints,
    search: Search,
    room: int,
    context: Context,
) -> Found:
    parts: list[tuple[Ints, Ints, Ints, Floats]] = []
    width = context.map.width
    blocks = context.blocks(steps, 1 + int(steps[-1]) // STEPS_PER_WAVE) or [(0, 0)]
    for first, last in pairwise([*range(0, len(blocks), width), len(blocks)]):
        shared = (
            level,
            baskets.lines.indptr,
            baskets.lines.indices,
            baskets.owners,
            token_counts,
            search,
            room + 1,
        )
        parts += context.map(_count_block, blocks[first:last], *shared)
        room -= sum(len(part[0]) for part in parts[first:])
        if room < 0:
            raise TrainingError(f"There are over {MOST_RULES:,} candidate rules. {CURE}.")
        context.progress(last / len(blocks))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return Found(level.lefts, np.diff(level.offsets).astype(np.int32), *columns)


def _next_level(
    level: Level, steps: Longs, found: Found, baskets: Matrix, search: Search, context: Context
) -> Level:
    rules = np.flatnonzero(found.rights > level.lefts[found.parents, -1])
    if search.rules_per_left:
        rules = rules[np.argsort(-found.counts[rules], kind="stable")[:LEVEL_LEFTS]]
        basket_size = np.diff(steps) / found.left_counts
        cost = (found.counts[rules] * basket_size[found.parents[rules]]).cumsum()
        rules = np.sort(rules[cost <= LEVEL_STEPS])
    parents, tokens = found.parents[rules], found.rights[rules]
    offsets = np.append(0, found.counts[rules].cumsum())
    context.require_memory(24 * offsets[-1], CURE)
    holders = _deal(level, baskets.indptr, baskets.indices, baskets.shape[1], parents, tokens, offsets)
    return Level(np.column_stack((level.lefts[parents], tokens)), offsets, holders)


def _joined(levels: list[Found]) -> Found:
    first = 0
    for index, found in enumerate(levels):
        lefts = np.pad(found.lefts, ((0, 0), (0, len(levels) - 1 - index)), constant_values=-1)
        levels[index] = found._replace(lefts=lefts, parents=found.parents + first)
        first += len(lefts)
    return Found(*map(np.concatenate, zip(*levels, strict=True)))


def _count_block(
    block: tuple[int, int],
    level: Level,
    starts: Ints,
    lines: Ints,
    owners: Ints,
    token_counts: Ints,
    search: Search,
    room: int,
) -> tuple[Ints, Ints, Ints, Floats]:
    room = min(room, (block[1] - block[0]) * (search.rules_per_left or len(token_counts)))
    rules, strengths = np.empty((3, room), np.int32), np.empty(room, np.float32)
    count = _count(*block, level, starts, lines, owners, token_counts, search, rules, strengths)
    return rules[0, :count], rules[1, :count], rules[2, :count], strengths[:count]


@kernel
def _count(
    first: int,
    last: int,
    level: Level,
    starts: Ints,
    lines: Ints,
    owners: Ints,
    token_counts: Ints,
    search: Search,
    rules: Ints,
    strengths: Floats,
) -> int:
    """Writes each rule's parent, right side and count, and its strength, until there is no more room.

    strength = (count − expected) / √(left count · right count), shrunk: a bestseller earns none by chance.
    """
    width, filled = len(token_counts), 0
    together, met = np.zeros(width, np.int32), np.empty(width + 1, np.int32)
    candidates, merits = np.empty(width, np.int32), np.empty(width, np.float32)
    customers, last_owner = np.zeros(width, np.int32), np.full(width, -1, np.int32)
    everything = np.ones(width, np.bool_)
    for left in range(first, last):
        met_count = candidate_count = 0
        for basket in level.holders[level.offsets[left] : level.offsets[left + 1]]:
            owner = owners[basket]
            for token in lines[starts[basket] : starts[basket + 1]]:
                customers[np.uint32(token)] += last_owner[np.uint32(token)] != owner
                last_owner[np.uint32(token)] = owner
                met[met_count] = token
                met_count += together[np.uint32(token)] == 0
                together[np.uint32(token)] += 1
        for token in level.lefts[left]:
            together[token] = 0
        left_count = level.offsets[left + 1] - level.offsets[left]
        for token in met[:met_count]:
            count = together[token]
            if count < search.min_count:
                continue
            share = token_counts[token] / (len(starts) - 1)
            excess = count - left_count * share
            chance = search.deviations * (left_count * share * (1 - share)) ** 0.5
            if search.rules_per_left == 0 or excess > chance + 1e-9:
                evidence = customers[token] / (customers[token] + STRENGTH_SHRINKAGE)
                merits[candidate_count] = evidence * excess / (left_count * token_counts[token]) ** 0.5
                candidates[candidate_count] = token
                candidate_count += 1
        if 0 < search.rules_per_left < candidate_count:
            chosen = top_k(merits[:candidate_count], everything, search.rules_per_left)[0]
        else:
            chosen = np.empty(0, np.int32)
        for entry in range(len(chosen) or candidate_count):
            if filled == len(strengths):
                return filled
            place = chosen[entry] if len(chosen) else entry
            rules[0, filled], rules[1, filled] = left, candidates[place]
            rules[2, filled], strengths[filled] = together[candidates[place]], merits[place]
            filled += 1
        for token in met[:met_count]:
            together[token], customers[token], last_owner[token] = 0, 0, -1
    return filled


@kernel
def _deal(
    level: Level, starts: Ints, lines: Ints, width: int, parents: Ints, tokens: Ints, offsets: Longs
) -> Ints:
    """The baskets of each longer left side, which is a parent and one more token."""
    holders, next_place = np.empty(offsets[-1], np.int32), np.full(width, -1, np.int64)
    first = 0
    while first < len(parents):
        parent, last = parents[first], first
        while last < len(parents) and parents[last] == parent:
            next_place[tokens[last]] = offsets[last]
            last += 1
        for basket in level.holders[level.offsets[parent] : level.offsets[parent + 1]]:
            for token in lines[starts[basket] : starts[basket + 1]]:
                if next_place[np.uint32(token)] >= 0:
                    holders[next_place[token]] = basket
                    next_place[token] += 1
        for token in tokens[first:last]:
            next_place[token] = -1
        first = last
    return holders
