"""What ease, rp3beta and sequence share: each item keeps its strongest links, and a history adds them up."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.contract import Live, Model, Params, Query
from app.algorithms.data import Dataset, Matrix
from app.algorithms.interests import summed_interests
from app.algorithms.kernel import Floats, Ints, Mask, kernel
from app.algorithms.reasons import Explainer, item_reasons
from app.algorithms.selection import NO_SCORE, Ranking, best, sift_down, sort_heap
from app.algorithms.spans import places_in
from app.algorithms.splits import places
from app.records import DAY, UNKNOWN_TIME

# Only a customer's latest actions are learned from, so that a crawler costs no more than a good customer.
MOST_ACTIONS = 2000
# The latest items of a history that are scored from.
MOST_ITEMS = 500
# A link is eight bytes, and is held twice while blocks are joined.
BYTES_PER_LINK = 16


class LinkParams(Params):
    neighbours: int = Field(200, ge=1, le=5000, description="How many links each item keeps.")
    half_life_days: float | None = Field(
        None, gt=0, le=1e6, description="Days until an event teaches half as much. By default none fades."
    )


class Links(NamedTuple):
    """Item i links to items[starts[i] : starts[i + 1]], strongest first, so a row's start stands for it."""

    starts: Ints
    items: Ints
    weights: Floats

    @classmethod
    def joined(cls, rows: list[tuple[Ints, Ints, Floats]]) -> Self:
        """From blocks of consecutive rows, each given as row sizes, items and weights."""
        none = np.empty(0, np.int32)
        sizes, items, weights = zip((np.zeros(1, np.int32), none, none.view(np.float32)), *rows, strict=True)
        return cls(
            np.concatenate(sizes).cumsum(dtype=np.int32), np.concatenate(items), np.concatenate(weights)
        )

    def placed(self, owners: Ints, item_count: int) -> Self:
        """With row r as the row of the item owners[r]. Other items get no links."""
        begins, sizes = np.zeros((2, item_count), np.int32)
        begins[owners], sizes[owners] = self.starts[:-1], np.diff(self.starts)
        starts = np.concatenate(([0], sizes)).cumsum(dtype=np.int32)
        cells = places_in(begins, sizes)
        return self._replace(starts=starts, items=self.items[cells], weights=self.weights[cells])

    @property
    def item_count(self) -> int:
        return len(self.starts) - 1

    def row(self, item: int) -> Ranking:
        cells = slice(*self.starts[item : item + 2]) if item < self.item_count else slice(0)
        return Ranking(self.items[cells], self.weights[cells])

    def toward(self, sources: Ints, item: int, first: int | None = None) -> Floats:
        """The weight of each source's link to the item, if it is among the `first` of its row."""
        return _toward(
            *self, np.ascontiguousarray(sources, np.int32), item, len(self.items) if first is None else first
        )


class Steps(NamedTuple):
    """From row r one steps to targets[begins[r] : ends[r]], each with its weight."""

    begins: Ints
    ends: Ints
    targets: Ints
    weights: Floats

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        starts = matrix.indptr.astype(np.int32)
        return cls(starts[:-1], starts[1:], np.asarray(matrix.indices, np.int32), matrix.data)


@dataclass(eq=False, kw_only=True)
class LinkModel(Model):
    """score(j) = Σ interest(i) · link(i, j) over the items i of the history."""

    abilities = frozenset({"recommend", "similar_items"})

    links: Links

    def interests(self, query: Query) -> tuple[Ints, Floats]:
        items, weights = summed_interests(query.history, self.links.item_count)
        return items[:MOST_ITEMS], np.minimum(weights[:MOST_ITEMS], 1)

    def scores(self, query: Query, live: Live) -> Floats:
        return _followed(*self.links, *self.interests(query))

    def explainer(self, query: Query, live: Live) -> Explainer:
        items, weights = self.interests(query)
        return lambda item: item_reasons(items, weights * self.links.toward(items, item))

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        row, scores = self.links.row(item), np.full(self.links.item_count, NO_SCORE)
        scores[row.items] = np.where(row.scores > 0, row.scores, NO_SCORE)
        return best(scores, allowed, k)

    def effort(self, query: Query, live: Live) -> float:
        row_size = len(self.links.items) / max(self.links.item_count, 1)
        return (self.links.item_count + min(len(query.history), MOST_ITEMS) * row_size) / 500


def lessons(data: Dataset, params: LinkParams, context: Context) -> Floats:
    """How much each action teaches: its weight, halved with each half-life of age."""
    active = min(data.item_count, len(data.actions))
    context.require_memory(BYTES_PER_LINK * active * min(params.neighbours, active), "Lower neighbours")
    weights: Floats = np.maximum(data.actions["weight"], 0) * (places(data.actions)[1] < MOST_ACTIONS)
    if params.half_life_days and data.clock.end != UNKNOWN_TIME:
        times = data.actions["time"]
        ages = np.clip((data.clock.end - times) / (params.half_life_days * DAY), 0, 20)
        weights *= np.exp2(-np.where(times == UNKNOWN_TIME, 1, ages))
    return weights


def affinities(data: Dataset, params: LinkParams, context: Context) -> Matrix:
    """users × items, from 0 to 1."""
    matrix = data.pair_sums(lessons(data, params, context))
    np.minimum(matrix.data, 1, out=matrix.data)
    return matrix


def two_step_links(
    first: Steps, second: Steps, scale: Floats, keep: int, context: Context, fade: float = 1.0
) -> Links:
    """link(i, j) = scale(j) · Σ first(i, r) · second(r, j) · fade^(the place of j in row r)."""
    work = np.concatenate(([0], (first.ends - first.begins + 1).cumsum()))
    blocks = context.blocks(work, per_worker=4 + int(work[-1]) // 500_000)
    rows = []
    for done in range(0, len(blocks), wave := 4 * context.map.width):
        context.progress(done / len(blocks))
        rows += context.map(_strongest, blocks[done : done + wave], *first, *second, scale, keep, fade)
    return Links.joined(rows)


@kernel
def _strongest(
    block: tuple[int, int],
    begins: Ints,
    ends: Ints,
    middles: Ints,
    gains: Floats,
    second_begins: Ints,
    second_ends: Ints,
    targets: Ints,
    weights: Floats,
    scale: Floats,
    keep: int,
    fade: float,
) -> tuple[Ints, Ints, Floats]:
    first, last = block
    sums, met = np.zeros(len(scale), np.float32), np.empty(len(scale) + 1, np.int32)
    sizes, room = np.zeros(last - first, np.int32), (last - first) * min(keep, len(scale))
    items, links = np.empty(room, np.int32), np.empty(room, np.float32)
    used = 0
    for item in range(first, last):
        count = 0
        for step in range(begins[item], ends[item]):
            gain, middle = gains[step], middles[step]
            for cell in range(np.uint32(second_begins[middle]), np.uint32(second_ends[middle])):
                target = np.uint32(targets[cell])
                met[count] = target
                count += sums[target] == 0
                # The tiny term marks the target as met, whatever the product.
                sums[target] += gain * weights[cell] + np.float32(1e-30)
                gain *= np.float32(fade)
        size = min(keep, count)
        heap_items, heap = items[used : used + size], links[used : used + size]
        for place in range(size):
            heap_items[place], heap[place] = -1, NO_SCORE
        for place in range(count):
            other = met[place]
            link = sums[other] * scale[other]
            stronger = link > heap[0] or (link == heap[0] and other < heap_items[0])
            if stronger and other != item and sums[other] > 1e-20:
                sift_down(heap_items, heap, size, other, link)
            sums[other] = 0
        sizes[item - first] = sort_heap(heap_items, heap)
        used += sizes[item - first]
    return sizes, items[:used], links[:used]


@kernel
def _toward(starts: Ints, targets: Ints, links: Floats, sources: Ints, item: int, first: int) -> Floats:
    weights = np.zeros(len(sources), np.float32)
    for place, source in enumerate(sources):
        if source < len(starts) - 1:
            for cell in range(starts[source], min(starts[source + 1], starts[source] + first)):
                weights[place] += links[cell] * (targets[cell] == item)
    return weights


@kernel
def _followed(starts: Ints, targets: Ints, links: Floats, items: Ints, weights: Floats) -> Floats:
    scores = np.full(len(starts) - 1, NO_SCORE, np.float32)
    for place in range(len(items)):
        for cell in range(starts[items[place]], starts[items[place] + 1]):
            before = scores[targets[cell]]
            scores[targets[cell]] = weights[place] * links[cell] + (before if before > NO_SCORE else 0)
    return scores
