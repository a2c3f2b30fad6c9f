"""Cases as the ranker learns from them: described candidates, and which of them the customer went on to."""

from typing import NamedTuple

import numpy as np

from app.algorithms.auto.cases import Case, excluded
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.sources import Sources
from app.algorithms.context import Context
from app.algorithms.kernel import Doubles, Floats, Ints
from app.algorithms.metrics import ndcg

LIST_LENGTH = 10


class Example(NamedTuple):
    user: int
    items: Ints
    signals: Floats
    # For each candidate, the weight of the customer's strongest later action on it.
    gains: Floats
    # How many items the customer went on to, candidates or not.
    relevant: int


def examples_of(cases: list[Case], sources: Sources, item_count: int, context: Context) -> list[Example]:
    """Cases whose answers could not be listed are left out."""
    allowed, gains, examples = np.ones(item_count, np.bool_), np.zeros(item_count, np.float32), []
    for done, (query, answers) in enumerate(cases):
        if done % 500 == 0:
            context.progress(done / len(cases))
        left_out = excluded(query)
        allowed[left_out] = False
        answers = answers[allowed[answers["item"]] & (answers["weight"] > 0)]
        if len(answers):
            items, signals = sources.candidates(query, allowed, LIST_LENGTH)
            np.maximum.at(gains, answers["item"], answers["weight"])
            examples.append(Example(query.user, items, signals, gains[items], len(set(answers["item"]))))
            gains[answers["item"]] = 0
        allowed[left_out] = True
    return examples


def quality(examples: list[Example], ranker: Ranker) -> Doubles:
    """Each example's NDCG."""
    hits = np.zeros((len(examples), LIST_LENGTH), np.bool_)
    places = np.arange(max((len(example.items) for example in examples), default=0), dtype=np.int32)
    for row, example in enumerate(examples):
        listed = ranker.best(places[: len(example.items)], example.signals, LIST_LENGTH).items
        hits[row, : len(listed)] = example.gains[listed] > 0
    return ndcg(hits, np.array([example.relevant for example in examples], np.int64))


def candidate_recall(examples: list[Example]) -> float:
    return float(np.mean([np.count_nonzero(example.gains) / example.relevant for example in examples]))
