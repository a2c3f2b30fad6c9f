"""Item text as auto uses it: links to the most alike items, and a few terms to compare any two by."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.algorithms.context import Context
from app.algorithms.data import Matrix
from app.algorithms.kernel import Floats, Ints, kernel
from app.algorithms.links import Links, Steps, two_step_links

CONTENT_LINKS = 50
# Multiply-adds for finding the items with similar text.
CONTENT_WORK = 1e9
# An item keeps this many of its heaviest shared terms, hashed into so many buckets.
TERMS, BUCKETS = 12, 2048

Buckets = NDArray[np.uint16]


class Text(NamedTuple):
    links: Links
    # items × TERMS, or items × 0 in a catalogue with no text.
    buckets: Buckets
    weights: Floats

    @classmethod
    def fit(cls, profiles: Matrix, leaders: Ints, context: Context) -> Self:
        """The cosine of TF-IDF profiles. A common term leads only to its most popular items, which win ties."""
        begins, ends, places, weights = Steps.of(profiles[leaders].T.tocsr())
        longest = int(np.clip(CONTENT_WORK / max(profiles.nnz, 1), 50, 3000))
        postings = Steps(begins, np.minimum(ends - begins, longest) + begins, leaders[places], weights)
        scale = np.empty(len(leaders), np.float32)
        scale[leaders] = np.linspace(1, 0.98, len(leaders))
        links = two_step_links(Steps.of(profiles), postings, scale, CONTENT_LINKS, context)
        # The most used terms get a bucket each before any two share one.
        bucket_of = np.full(len(begins), -1, np.int32)
        shared = np.argsort(begins - ends, kind="stable")[: np.count_nonzero(ends - begins > 1)]
        bucket_of[shared] = np.arange(len(shared)) % BUCKETS
        return cls(links, *_heaviest(*Steps.of(profiles), bucket_of, TERMS if len(shared) else 0))


@kernel
def _heaviest(
    begins: Ints, ends: Ints, terms: Ints, cells: Floats, bucket_of: Ints, keep: int
) -> tuple[Buckets, Floats]:
    buckets, weights = np.zeros((len(begins), keep), np.uint16), np.zeros((len(begins), keep), np.float32)
    for item in range(len(begins) if keep else 0):
        for cell in range(begins[item], ends[item]):
            lightest = 0
            for place in range(keep):
                lightest = place if weights[item, place] < weights[item, lightest] else lightest
            if bucket_of[terms[cell]] >= 0 and cells[cell] > weights[item, lightest]:
                buckets[item, lightest], weights[item, lightest] = bucket_of[terms[cell]], cells[cell]
    return buckets, weights
