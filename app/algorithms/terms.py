"""An item's text as terms: words, runs of words, categories and attributes.

A term is known by a 62-bit hash, so a word that no fit has seen still has the same key everywhere.
"""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from app.algorithms.data import ItemText, Matrix
from app.algorithms.kernel import Ints, Longs, kernel

SEPARATOR, LETTER, UNSPACED = range(3)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, whose terms are characters and pairs of them.
UNSPACED_SCRIPTS = (
    range(0x0E00, 0x10A0),
    range(0x1780, 0x1800),
    range(0x3040, 0xA000),
    range(0x20000, 0x32400),
)
ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
STROKED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>")
# Bounded, because `html.unescape` fails on a number of thousands of digits.
ENTITY = re.compile(r"&#?\w{1,10};")
# The run length of a passage that is one term as a whole.
WHOLE = 0
FNV_PRIME, KEY_MASK = 0x100000001B3, (1 << 62) - 1


class Bands(NamedTuple):
    edges: list[float]
    labels: list[str]


def _bands(edges: list[float]) -> Bands:
    inner = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges)]
    return Bands(edges, [f"under {edges[0]:.12g}", *inner, f"from {edges[-1]:.12g}"])


def _ladder(*steps: float) -> Bands:
    sizes = [float(f"{step}e{power}") for power in range(-3, 10) for step in steps]
    return _bands([-size for size in reversed(sizes)] + sizes)


# Two staggered sets of bands, so that 19.99 and 20 still share one.
AMOUNTS = (_ladder(1, 2, 5), _ladder(1.5, 3, 7))
YEARS = (_bands([*range(1800, 2200, 10)]), _bands([*range(1805, 2200, 10)]))


class Passage(NamedTuple):
    text: str
    longest_run: int


class TermCounts(NamedTuple):
    """documents × terms, and each column's key in rising order."""

    counts: Matrix
    keys: Longs


def fold(text: str) -> str:
    """Without case, accents or typographic variants."""
    if text.isascii():
        return text.lower()
    plain = ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).translate(STROKED_LETTERS)


def passages_of(text: ItemText, ngrams: int, description_length: int) -> list[Passage]:
    passages = [Passage(fold(text.title), ngrams)]
    if text.description:
        prose = ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub(" ", text.description))
        passages.append(Passage(fold(prose[:description_length]), 1))
    return passages + [Passage(fold(fact), WHOLE) for fact in _facts(text)]


def _facts(text: ItemText) -> Iterator[str]:
    for category in text.categories:
        yield f"category: {category}"
    for name, value in text.attributes.items():
        if isinstance(value, list):
            yield from (f"{name}: {entry}" for entry in value)
        elif isinstance(value, str | bool):
            if value != "":
                yield f"{name}: {value}"
        else:
            for edges, labels in YEARS if 1800 <= value < 2200 and "year" in name.lower() else AMOUNTS:
                yield f"{name}: {labels[bisect_right(edges, value)]}"


def count_terms(documents: Sequence[Sequence[Passage]]) -> TermCounts:
    found, _, offsets = _scan([*chain.from_iterable(documents)])
    keys, columns = np.unique(found, return_inverse=True)
    starts = offsets[np.cumsum([0, *map(len, documents)])]
    arrays = np.ones(len(found), np.float32), columns.astype(np.int32), starts
    counts: Matrix = csr_array(arrays, shape=(len(documents), len(keys)))
    counts.sum_duplicates()
    return TermCounts(counts, keys)


def term_labels(passages: Sequence[Passage]) -> dict[int, str]:
    keys, spans, _ = _scan(passages)
    text = "".join(passage.text for passage in passages)
    return {key: text[start:end] for key, (start, end) in zip(keys.tolist(), spans.tolist(), strict=True)}


def _role(code: int) -> int:
    if unicodedata.category(chr(code))[0] not in "LMN":
        return SEPARATOR
    return UNSPACED if any(code in script for script in UNSPACED_SCRIPTS) else LETTER


def _scan(passages: Sequence[Passage]) -> tuple[Longs, Ints, Ints]:
    texts = [passage.text for passage in passages]
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    roles = np.zeros(codes.max(initial=0) + 1, np.uint8)
    roles[codes] = 1
    present = np.flatnonzero(roles)
    roles[present] = [_role(code) for code in present.tolist()]
    runs = np.array([passage.longest_run for passage in passages], np.int64)
    capacity = len(codes) * runs.max(initial=2) + len(passages)
    keys, spans = np.empty(capacity, np.int64), np.empty((capacity, 2), np.int32)
    offsets = _find_terms(codes, roles, np.cumsum([0, *map(len, texts)]), runs, keys, spans)
    return keys[: offsets[-1]], spans[: offsets[-1]], offsets


@kernel
def _find_terms(
    codes: Ints, roles: NDArray[np.uint8], bounds: Longs, runs: Longs, keys: Longs, spans: Ints
) -> Ints:
    """Fills in each term's key and place in the text, and returns where each passage's terms begin."""
    offsets = np.zeros(len(bounds), np.int32)
    count = 0
    for passage in range(len(runs)):
        position, end, whole = bounds[passage], bounds[passage + 1], runs[passage] == WHOLE
        # The terms that end with the previous word, shortest first: the next word extends them.
        previous = previous_count = 0
        while position < end:
            start, role = position, roles[codes[position]]
            position += 1
            if role == SEPARATOR and not whole:
                continue
            while position < end and (whole or (role == LETTER and roles[codes[position]] == LETTER)):
                position += 1
            key = 1 if whole else 2
            for place in range(start, position):
                key = ((key ^ (key >> 29) ^ codes[place]) * FNV_PRIME) & KEY_MASK
            joined = role == UNSPACED and start > bounds[passage] and roles[codes[start - 1]] == UNSPACED
            extended = min(previous_count, max(runs[passage] - 1, 1 if joined else 0))
            keys[count], spans[count, 0], spans[count, 1] = key, start, position
            for run in range(extended):
                before, term = keys[previous + run], count + run + 1
                keys[term] = ((before ^ (before >> 31)) * FNV_PRIME + key) & KEY_MASK
                spans[term, 0], spans[term, 1] = spans[previous + run, 0], position
            previous, previous_count = count, extended + 1
            count += previous_count
        offsets[passage + 1] = count
    return offsets
