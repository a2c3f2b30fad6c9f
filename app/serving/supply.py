"""The best of the allowed products: from each source in turn, and then from the fallbacks."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from app.algorithms.kernel import Mask
from app.algorithms.popular import Measure
from app.algorithms.reasons import no_reasons
from app.algorithms.selection import Ranking
from app.serving.options import ListOptions
from app.serving.view import Entry, Source, View
from app.state.catalogue import IGNORED


class Supply(NamedTuple):
    view: View
    options: ListOptions
    sources: list[Source]

    def take(self, items: Mask, allowed: Mask, k: int) -> list[Entry]:
        """Up to k products, each as its first variant among `items`. It may clear them in `allowed`."""
        entries: list[Entry] = []
        if k <= 0:
            return entries
        variants = self.view.state.catalogue.variants
        for source in chain(self.sources, self._fallbacks()):
            ranking = source.top(allowed, k - len(entries))
            products, scores = ranking.items.tolist(), ranking.scores.tolist()
            if entries:
                # A fallback scores on another scale, and must not seem better than what precedes it.
                scores = [min(score, entries[-1][2]) for score in scores]
            shown = [self.variants_among(items, p)[0] for p in products] if variants else products
            entries += zip(shown, products, scores, [source] * len(products), strict=True)
            if len(entries) >= k:
                break
            allowed[ranking.items] = False
        return entries

    def variants_among(self, items: Mask, product: int) -> list[int]:
        members = self.view.state.catalogue.variants.get(product)
        if members is None:
            return [product]
        # None is left if the last one sold out during this request.
        return [item for item in members if item < len(items) and items[item]] or [product]

    def _fallbacks(self) -> Iterator[Source]:
        yield popular_source(self.view, "popular", "bestselling", is_fallback=True)
        if self.options.candidates:
            yield Source("candidates", self._as_given, no_reasons, is_fallback=True)
        yield Source("catalogue", _newest, no_reasons, is_fallback=True)

    def _as_given(self, allowed: Mask, k: int) -> Ranking:
        catalogue = self.view.state.catalogue
        products = dict.fromkeys(catalogue.products[catalogue.known(self.options.candidates or ())].tolist())
        return _unscored([p for p in products if p != IGNORED and p < len(allowed) and allowed[p]][:k])


def popular_source(view: View, name: str, by: Measure, *, is_fallback: bool = False) -> Source:
    view.afford(effort := view.state.item_count / 1000)
    counted = view.bestsellers.of(view.state, patient=view.patient)
    return Source(
        name,
        lambda allowed, k: counted.leaders(by, allowed, k),
        lambda item: counted.reasons(by, item),
        effort,
        is_fallback,
    )


def _newest(allowed: Mask, k: int) -> Ranking:
    return _unscored(np.flatnonzero(allowed)[::-1][:k].tolist())


def _unscored(products: list[int]) -> Ranking:
    return Ranking(np.array(products, np.int32), np.zeros(len(products), np.float32))
