"""Item-item regression in closed form (Steck, "Embarrassingly Shallow Autoencoders", 2019)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.data import Dataset, Matrix
from app.algorithms.inversion import invert_upper
from app.algorithms.kernel import Floats, Ints, kernel
from app.algorithms.links import LinkModel, LinkParams, Links, Steps, affinities, two_step_links
from app.algorithms.selection import NO_SCORE, sift_down, sort_heap

# A large catalogue is solved in blocks, with this share of each for the block's own items.
SMALLEST_BLOCK, OWN_SHARE = 1000, 0.4
# Larger blocks predict better, the more so the more pairs an item has. Inverting them all may take this many
# operations times the pairs, times the pairs an item, and at most so many.
WORK_SCALE, MOST_WORK = 1e5, 1.6e12
# The links along which a block grows.
GUIDE_LINKS = 50
BYTES_PER_CELL = 4
# One of several blocks may take this share of the memory budget.
BLOCK_SHARE = 1 / 64
# A weaker link is rounding noise.
FAINTEST = 1e-9


class EaseParams(LinkParams):
    regularization: float | None = Field(
        None, ge=1e-3, le=1e9, description="The ridge penalty. By default it is scaled to the data."
    )
    dropout: float = Field(
        2, ge=0, le=100, description="A further penalty for each item, as a multiple of its popularity."
    )
    activity_damping: float = Field(
        0.3, ge=0, le=1, description="A customer with n items counts for 1 / n^this, relative to the mean."
    )
    exact_items: int = Field(
        4500, ge=2, le=50_000, description="A larger catalogue is solved in overlapping blocks."
    )
    most_items: int = Field(
        150_000, ge=2, le=10_000_000, description="Only this many of the most popular items get links."
    )


@dataclass(eq=False, kw_only=True)
class Ease(LinkModel):
    """Ridge regression of each item on all the others, in closed form.

    With P = (XᵀX + penalties)⁻¹, link(i, j) = −P(i, j) / P(j, j). In a large catalogue, P is taken within a
    block of the items closest to i.
    """

    name = "ease"
    params_type = EaseParams

    @classmethod
    def fit(cls, data: Dataset, params: EaseParams, context: Context) -> Self:
        by_item = _damped(affinities(data, params, context), params.activity_damping).T.tocsr()
        popularity: Floats = by_item.power(2).sum(axis=1)
        ranked = np.argsort(-popularity, kind="stable").astype(np.int32)
        ranked = ranked[: min(np.count_nonzero(popularity), params.most_items)]
        penalty = params.regularization or _default_penalty(by_item, len(ranked), params.dropout)
        if len(ranked) <= params.exact_items:
            context.require_memory(BYTES_PER_CELL * len(ranked) ** 2, "Lower exact_items")
            blocks = [(ranked, len(ranked))] if len(ranked) else []
        else:
            work = min(WORK_SCALE * by_item.nnz**2 / len(ranked), MOST_WORK)
            affordable = (work * OWN_SHARE / len(ranked)) ** 0.5
            roomy = (context.memory_bytes * BLOCK_SHARE / BYTES_PER_CELL) ** 0.5
            size = min(max(int(min(affordable, roomy)), SMALLEST_BLOCK), params.exact_items)
            blocks = _blocks(by_item, ranked, size, context.stage(0, 0.2))
        solved = []
        for done in range(0, len(blocks), wave := 4 * context.map.width):
            context.progress(0.2 + 0.8 * done / len(blocks))
            solved += context.map(_solve, blocks[done : done + wave], by_item, penalty, params)
        owners = np.concatenate([ranked[:0], *(items[:own] for items, own in blocks)])
        links = Links.joined(solved).placed(owners, data.item_count)
        return cls(links=links, report={"regularization": penalty, "blocks": len(blocks)})


def _damped(by_user: Matrix, damping: float) -> Matrix:
    sizes = np.diff(by_user.indptr)
    counts = sizes.repeat(sizes).astype(np.float32) ** -damping
    by_user.data = np.sqrt(by_user.data * counts * (len(counts) / max(float(counts.sum()), 1e-9)))
    return by_user


def _default_penalty(by_item: Matrix, items: int, dropout: float) -> float:
    """It grows with the evidence for a typical item, and with dropout, which alone would favour rare items."""
    return max(1.0, (2 + 1.5 * dropout) * float(by_item.data @ by_item.data) / max(items, 1))


def _blocks(by_item: Matrix, ranked: Ints, size: int, context: Context) -> list[tuple[Ints, int]]:
    """Each block's items with how many of them, at the front, are its own. Every item is one block's own."""
    scale = (np.maximum(by_item.power(2).sum(axis=1), 1) ** -0.5).astype(np.float32)
    guide = two_step_links(Steps.of(by_item), Steps.of(by_item.T.tocsr()), scale, GUIDE_LINKS, context)
    place = np.full(by_item.shape[0], len(ranked))
    place[ranked] = np.arange(len(ranked))
    waiting, blocks = np.ones(len(ranked), np.bool_), []
    while waiting.any():
        # Among items that nothing links to yet, the most popular comes first.
        pull = np.linspace(1e-9, 0, len(ranked) + 1)
        own: list[int] = []
        while (room := min(max(int(size * OWN_SHARE), 1) - len(own), int(waiting.sum()))) > 0:
            free = np.flatnonzero(waiting)
            taken = free[np.argpartition(-pull[free], count := min(room, len(own) + 1) - 1)[: count + 1]]
            waiting[taken] = False
            own += taken.tolist()
            for item in ranked[taken].tolist():
                row = guide.row(item)
                pull[place[row.items]] += row.scores / row.scores.sum()
        pull[own] = -1
        around = np.argpartition(-pull[:-1], size - len(own) - 1)[: size - len(own)]
        blocks.append((ranked[np.concatenate((own, around))], len(own)))
    return blocks


def _solve(
    block: tuple[Ints, int], by_item: Matrix, penalty: float, params: EaseParams
) -> tuple[Ints, Ints, Floats]:
    items, own = block
    by_user = by_item[items].T.tocsr()
    gram = _upper_gramian(*Steps.of(by_user), len(items))
    # The floor keeps single precision safe from twin items under a tiny penalty.
    gram[np.diag_indices(len(items))] += penalty + max(params.dropout, 1e-4) * gram.diagonal()
    invert_upper(gram)
    sizes, places, weights = _strongest(gram, own, min(params.neighbours, len(items)))
    return sizes, items[places], weights


@kernel
def _strongest(inverse: Floats, own: int, keep: int) -> tuple[Ints, Ints, Floats]:
    """The first `own` rows' largest links of either sign, from the upper triangle."""
    scale, row = np.float32(-1) / np.diag(inverse), np.empty(len(inverse), np.float32)
    sizes, heap, used = np.empty(own, np.int32), np.empty(keep, np.float32), 0
    places, links = np.empty(own * keep, np.int32), np.empty(own * keep, np.float32)
    for item in range(own):
        kept = places[used : used + keep]
        for place in range(keep):
            kept[place], heap[place] = -1, NO_SCORE
        for other in range(len(row)):
            row[other] = inverse[min(item, other), max(item, other)] * scale[other] * (other != item)
        for other in range(len(row)):
            if abs(row[other]) > max(heap[0], FAINTEST):
                sift_down(kept, heap, keep, other, abs(row[other]))
        sizes[item] = sort_heap(kept, heap)
        for place in range(sizes[item]):
            links[used + place] = row[kept[place]]
        used += sizes[item]
    return sizes, places[:used], links[:used]


@kernel
def _upper_gramian(begins: Ints, ends: Ints, columns: Ints, cells: Floats, size: int) -> Floats:
    gram = np.zeros((size, size), np.float32)
    for user in range(len(begins)):
        for left in range(begins[user], ends[user]):
            row, cell = gram[columns[left]], cells[left]
            for right in range(np.uint32(left), np.uint32(ends[user])):
                row[np.uint32(columns[right])] += cell * cells[right]
    return gram
