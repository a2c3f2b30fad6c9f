"""Variety within a page: caps on the items that share a value, and how alike items are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from app.algorithms.kernel import Doubles, Mask
from app.serving.matching import Matcher
from app.serving.view import Entry, View
from app.state.catalogue import Catalogue
from app.state.columns import Scalar, scalars
from app.state.fields import value_of

_WORD = re.compile(r"[^\W\d_]{2,}")
# Of the likeness of two items that have both; their titles give the rest.
CATEGORY_SHARE = 0.6
NEIGHBOURS = 20


class Caps:
    def __init__(self, catalogue: Catalogue, max_per: dict[str, int]) -> None:
        self._catalogue, self._max_per = catalogue, max_per
        # By field and value. Python holds 1 and True to be equal, so the key says which it is.
        self._counts: Counter[tuple[str, Scalar, bool]] = Counter()

    def admit(self, item: int, *, forced: bool = False) -> bool:
        """Counts the item, unless one of its values is at its cap."""
        if not self._max_per:
            return True
        document = self._catalogue.document(item)
        keys = [
            (field, value, isinstance(value, bool))
            for field in self._max_per
            for value in scalars(value_of(document, field))
        ]
        if not forced and any(self._counts[key] >= self._max_per[key[0]] for key in keys):
            return False
        self._counts.update(keys)
        return True

    def barred(self, matcher: Matcher) -> Iterator[Mask]:
        """For each field, the items with a value that is at its cap."""
        for field, cap in self._max_per.items():
            full = [
                value for (name, value, _), count in self._counts.items() if name == field and count >= cap
            ]
            yield matcher.having(field, full)


class Likeness:
    """From 0 to 1: by categories and title words, or by the model's neighbours where items have neither."""

    def __init__(self, view: View, pool: list[Entry]) -> None:
        self._view, self._pool = view, pool
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        weights = []
        for place, entry in enumerate(pool):
            categories, words = self._terms(entry[0])
            weights.append(_weights(len(categories), len(words)))
            for term in (*categories, *words):
                self._holders[term].append(place)
        self._weights = np.array(weights).T
        if not self._holders:
            view.afford(float("inf"))

    def to(self, entry: Entry) -> Doubles:
        """Each pooled item's likeness to this one: the cosine of their terms."""
        if not self._holders:
            return self._by_model(entry[1])
        likeness, parts = np.zeros(len(self._pool)), self._terms(entry[0])
        for terms, weight, others in zip(parts, _weights(*map(len, parts)), self._weights, strict=True):
            if places := [place for term in terms for place in self._holders.get(term, ())]:
                likeness += np.bincount(places, minlength=len(likeness)) * (weight * others)
        return likeness

    def _terms(self, item: int) -> tuple[set[str], set[str]]:
        """Its categories, marked so that none equals a word, and the words of its title."""
        document = self._view.state.catalogue.document(item)
        categories = {f"\n{name}" for name in document.get("categories", ())}
        return categories, set(_WORD.findall(document.get("title", "").casefold()))

    def _by_model(self, product: int) -> Doubles:
        state, model = self._view.state, self._view.served.model
        products = [entry[1] for entry in self._pool]
        likeness = np.zeros(state.item_count)
        if model:
            others = np.zeros(len(likeness), np.bool_)
            others[products] = True
            others[product] = False
            neighbours, scores = model.similar(product, state, others, NEIGHBOURS)
            likeness[neighbours] = np.maximum(scores, 0) / scores.max(initial=1e-20)
        return likeness[products]


def _weights(categories: int, words: int) -> tuple[float, float]:
    """Of each category and each word, in a vector of length 1."""
    share = CATEGORY_SHARE if categories and words else float(bool(categories))
    return (share / (categories or 1)) ** 0.5, ((1 - share) / (words or 1)) ** 0.5
