"""Cases as the ranker learns from them: described candidates, and which of them the customer went on to."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.algorithms.auto.cases import Case, excluded
from app.algorithms.auto.ranker import best_of
from app.algorithms.auto.sources import Sources
from app.algorithms.context import Context
from app.algorithms.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from app.algorithms.metrics import ndcg

LIST_LENGTH = 10
# Signals are logarithms, so they are kept as 16-bit multiples of this.
GRAIN = np.float32(1 / 512)
CASES_AT_ONCE = 500


class Example(NamedTuple):
    user: int
    opening: bool
    signals: NDArray[np.int16]
    # For each candidate, the weight of the customer's strongest later action on it.
    gains: Floats
    # How many items the customer went on to, candidates or not.
    relevant: int


class Batch(NamedTuple):
    """Examples with their candidates in one table, example e's from row starts[e] on."""

    signals: Floats
    gains: Floats
    starts: Longs
    sizes: Longs
    relevant: Longs

    @classmethod
    def of(cls, examples: list[Example]) -> Self:
        _, _, signals, gains, relevant = zip(*examples, strict=True)
        sizes, table = np.array([len(each) for each in gains]), np.concatenate(signals, dtype=np.float32)
        table *= GRAIN
        return cls(table, np.concatenate(gains), sizes.cumsum() - sizes, sizes, np.array(relevant))

    def quality(self, scores: Floats) -> Doubles:
        """Each example's NDCG, given a score for each row."""
        places = np.arange(len(scores), dtype=np.int32)
        return ndcg(_hits(places, scores, self.gains, self.starts, self.sizes), self.relevant)

    def candidate_recall(self) -> float:
        return float((self.gains > 0) @ (1 / self.relevant).repeat(self.sizes) / len(self.sizes))


def examples_of(cases: list[Case], sources: Sources, item_count: int, context: Context) -> list[Example]:
    """Cases whose answers could not be listed are left out, so any two sources give the same examples."""
    allowed, gains, examples = np.ones(item_count, np.bool_), np.zeros(item_count, np.float32), []
    for done, (query, answers, opening) in enumerate(cases):
        if done % CASES_AT_ONCE == 0:
            context.progress(done / len(cases))
        left_out = excluded(query)
        allowed[left_out] = False
        wanted = allowed[answers["item"]] & (answers["weight"] > 0)
        if len(chosen := answers["item"][wanted]):
            items, signals = sources.candidates(query, allowed, LIST_LENGTH)
            np.maximum.at(gains, chosen, answers["weight"][wanted])
            coarse = (signals / GRAIN).astype(np.int16)
            examples.append(Example(query.user, opening, coarse, gains[items], len(set(chosen.tolist()))))
            gains[chosen] = 0
        allowed[left_out] = True
    return examples


@kernel
def _hits(places: Ints, scores: Floats, gains: Floats, starts: Longs, sizes: Longs) -> Mask:
    hits = np.zeros((len(starts), LIST_LENGTH), np.bool_)
    for example in range(len(starts)):
        first, end = starts[example], starts[example] + sizes[example]
        listed, _ = best_of(places[first:end], scores[first:end], LIST_LENGTH)
        for rank in range(len(listed)):
            hits[example, rank] = gains[listed[rank]] > 0
    return hits
