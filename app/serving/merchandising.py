"""Boosts, the popularity dial, diversity and pins.

Models score on scales of their own, so these rules work on places: an item starts at 1 / its place in the
model's list, and each rule multiplies that.
"""

from itertools import count
from math import exp, prod

import numpy as np

from app.algorithms.kernel import Doubles, Mask
from app.algorithms.selection import empty_ranking
from app.serving.diversity import Caps, Likeness
from app.serving.matching import Matcher
from app.serving.options import Diversity
from app.serving.supply import Supply
from app.serving.view import Entry, Source
from app.state.catalogue import IGNORED

# The rules reorder this many of the model's best, or more for a long page.
SMALLEST_POOL, POOL_PER_ITEM = 100, 3
# An item that nobody has bought counts as having this share of the pool's mean sales.
SALES_PRIOR = 0.1
# Rough microseconds per pooled item, without and with reading its text.
POOL_EFFORT, TEXT_EFFORT = 1.5, 7
PINNED = Source("pinned", lambda _allowed, _k: empty_ranking(), lambda _item: [])


def arranged(supply: Supply, matcher: Matcher, items: Mask, allowed: Mask, offset: int) -> list[Entry]:
    """One page, after `offset` items on earlier pages. It uses `allowed` up."""
    options = supply.options
    pins = _qualifying_pins(supply, items, allowed)
    due = [entry for position, entry in pins if position <= offset + options.n][: options.n]
    wanted = min(options.n - len(due), int(np.count_nonzero(allowed)))
    if options.boosts or options.popularity or options.diversity:
        ranked = Reordering(supply, matcher, items, due).best(allowed, wanted)
    else:
        ranked = supply.take(items, allowed, wanted)
    page: list[Entry] = []
    waiting = iter(ranked)
    following = next(waiting, None)
    while len(page) < options.n:
        if pins and (following is None or pins[0][0] <= offset + len(page) + 1):
            # It takes a neighbour's score, so that scores still fall down the list.
            neighbour = following or (page[-1] if page else None)
            page.append((*pins.pop(0)[1][:2], neighbour[2] if neighbour else 0.0, PINNED))
        elif following is None:
            break
        else:
            page.append(following)
            following = next(waiting, None)
    return page


def _qualifying_pins(supply: Supply, items: Mask, allowed: Mask) -> list[tuple[int, Entry]]:
    """With their positions, in order. Pins that want one position take it and the next free ones."""
    catalogue, placed = supply.view.state.catalogue, dict[int, Entry]()
    for pin in sorted(supply.options.pins, key=lambda pin: pin.position is None):
        item = catalogue.numbers.get(pin.item_id, len(items))
        if (
            item >= len(items)
            or (product := int(catalogue.products[item])) == IGNORED
            or not allowed[product]
        ):
            continue
        allowed[product] = False
        shown = item if items[item] else supply.variants_among(items, product)[0]
        position = next(free for free in count(pin.position or 1) if free not in placed)
        placed[position] = shown, product, 0.0, PINNED
    return sorted(placed.items())


class Reordering:
    def __init__(self, supply: Supply, matcher: Matcher, items: Mask, pinned: list[Entry]) -> None:
        self._supply, self._matcher, self._items, self._pinned = supply, matcher, items, pinned
        self._view, self._options = supply.view, supply.options
        self._catalogue = self._view.state.catalogue
        self._boosts = [(matcher.matching(boost.filter), boost.factor) for boost in self._options.boosts]
        self._diversity = self._options.diversity or Diversity()
        self._caps = Caps(self._catalogue, self._diversity.max_per)
        for entry in pinned:
            self._caps.admit(entry[0], forced=True)

    def best(self, allowed: Mask, wanted: int) -> list[Entry]:
        """Fewer than wanted only if the caps admit no more."""
        size = max(SMALLEST_POOL, POOL_PER_ITEM * wanted)
        calls = 1 + len(self._boosts)
        effort = 2 * calls * max((source.effort for source in self._supply.sources), default=0)
        effort += (size + calls * wanted) * (TEXT_EFFORT if self._diversity.strength else POOL_EFFORT)
        chosen: list[Entry] = []
        places = 0
        for attempt in count(1):
            if len(chosen) >= wanted:
                break
            self._view.afford(attempt * effort)
            before, pool = len(chosen), self._pool(allowed, size, wanted)
            if pool:
                self._choose(pool, self._weights(pool, places), chosen, wanted)
            if len(chosen) == before and (attempt > 1 or not pool):
                break
            places += len(pool)
            if len(chosen) < wanted:
                allowed[[product for _, product, _, _ in chosen]] = False
                for barred in self._caps.barred(self._matcher):
                    self._items = self._items & ~barred
                allowed &= self._catalogue.products_among(self._items)
        return chosen

    def _pool(self, allowed: Mask, size: int, wanted: int) -> list[Entry]:
        """The model's best, and after them the best that each boost favours, however far down those are."""
        pool = self._take(allowed.copy(), size)
        if len(pool) == size:
            for matching, factor in self._boosts:
                favoured = self._items & (matching if factor > 1 else ~matching)
                others = allowed & self._catalogue.products_among(favoured)
                others[[product for _, product, _, _ in pool]] = False
                pool += self._take(others, wanted)
        if not (self._boosts and self._catalogue.variants):
            return pool
        return [
            (max(self._supply.variants_among(self._items, product), key=self._factor), product, score, source)
            for _, product, score, source in pool
        ]

    def _take(self, allowed: Mask, k: int) -> list[Entry]:
        return self._supply.take(self._items, allowed, min(k, int(np.count_nonzero(allowed))))

    def _factor(self, item: int) -> float:
        return prod(factor for matching, factor in self._boosts if matching[item])

    def _weights(self, pool: list[Entry], places_before: int) -> Doubles:
        """boosts · (sales / mean sales)^popularity / place"""
        weights = 1 / np.arange(places_before + 1, places_before + len(pool) + 1)
        items, products = (np.array([entry[part] for entry in pool]) for part in (0, 1))
        for matching, factor in self._boosts:
            weights[matching[items]] *= factor
        if self._options.popularity:
            counted = self._view.bestsellers.of(self._view.state, patient=self._view.patient)
            every, sales = counted.measure("bestselling"), np.zeros(len(pool))
            known = products < len(every)
            sales[known] = np.maximum(every[products[known]], 0)
            weights *= (sales / max(sales.mean(), 1e-30) + SALES_PRIOR) ** self._options.popularity
        return weights

    def _choose(self, pool: list[Entry], weights: Doubles, chosen: list[Entry], wanted: int) -> None:
        """Greedily. At full strength, an item just like one above it falls behind the whole pool."""
        likeness = Likeness(self._view, pool) if self._diversity.strength else None
        logs, penalty = np.log(weights), self._diversity.strength * np.log(SMALLEST_POOL)
        if likeness:
            for entry in self._pinned + chosen:
                logs -= penalty * likeness.to(entry)
        for _ in pool:
            place = int(logs.argmax())
            item, product, _, source = entry = pool[place]
            score, logs[place] = exp(logs[place]), -np.inf
            if self._caps.admit(item):
                chosen.append((item, product, min(score, chosen[-1][2]) if chosen else score, source))
                if len(chosen) == wanted:
                    return
                if likeness:
                    logs -= penalty * likeness.to(entry)
