"""Every item list: history, then what is allowed, then the model, then fallbacks until the list is full."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, NotRequired

import numpy as np
from typing_extensions import TypedDict

from app.algorithms.contract import Ability, Model, Query, Reason
from app.algorithms.feedback import ACTION, PURCHASE, RATING, Actions
from app.algorithms.kernel import Mask, atomic_kernel
from app.algorithms.popular import Measure
from app.algorithms.selection import Ranking
from app.algorithms.table import ALGORITHMS, algorithm_named
from app.errors import InvalidInputError
from app.records import Kind
from app.serving.bestsellers import Bestsellers
from app.serving.effort import LONGEST_ON_LOOP, TooSlowError
from app.serving.explanations import Explanation, explanations
from app.serving.options import ListOptions, PopularRequest, RecommendationRequest, SimilarItemsRequest
from app.serving.registry import Served
from app.state.catalogue import IGNORED, Catalogue
from app.state.live import LiveState

NOBODY = -1


class View(NamedTuple):
    """What one request sees. Unless it is `patient`, slow work raises TooSlowError."""

    state: LiveState
    served: Served
    bestsellers: Bestsellers
    now: int
    patient: bool = True


class ListedItem(TypedDict):
    item_id: str
    score: float
    # The model's name, or the fallback: "popular", or "catalogue" for items that nobody has touched.
    source: str
    explanation: NotRequired[list[Explanation]]


class Source(NamedTuple):
    name: str
    top: Callable[[Mask, int], Ranking]
    explain: Callable[[int], list[Reason]]


def recommend(view: View, request: RecommendationRequest) -> list[ListedItem]:
    state, model = view.state, capable(view.served, "recommend")
    query = query_of(view, request, request.item_ids)
    sources = []
    if model and (len(query.history) or model.name == "popular"):
        _afford(view, model.effort(query, state) + request.n)
        sources.append(
            Source(
                view.served.name,
                lambda allowed, k: model.top(query, state, allowed, k),
                lambda item: model.explain(query, state, item),
            )
        )
    return fill(view, request, query, sources)


def similar_items(view: View, request: SimilarItemsRequest) -> list[ListedItem]:
    state, model = view.state, capable(view.served, "similar_items")
    query = query_of(view, request, [request.item_id])
    sources = []
    if model and query.focus:
        viewed = query._replace(history=query.history[-1:], user=NOBODY)
        _afford(view, model.effort(viewed, state) + request.n)
        item = int(viewed.history["item"][0])
        scores: dict[int, float] = {}

        def top(allowed: Mask, k: int) -> Ranking:
            ranking = model.similar(item, state, allowed, k)
            scores.update(zip(ranking.items.tolist(), ranking.scores.tolist(), strict=True))
            return ranking

        sources.append(Source(view.served.name, top, lambda other: [Reason("item", scores[other], (item,))]))
    return fill(view, request, query, sources)


def popular(view: View, request: PopularRequest) -> list[ListedItem]:
    sources = [] if request.by == "bestselling" else [_popular_source(view, request.by, request.by)]
    return fill(view, request, query_of(view, request, ()), sources)


def capable(served: Served, ability: Ability) -> Model | None:
    """The model, or None while it is untrained."""
    if served.model is not None and ability not in served.model.abilities:
        able = [name for name in ALGORITHMS if ability in algorithm_named(name).abilities]
        raise InvalidInputError(
            f"The model {served.name!r} ({served.model.name}) cannot do {ability}. These can: {', '.join(able)}.",
            field="model",
        )
    return served.model


def query_of(view: View, options: ListOptions, item_ids: Sequence[str]) -> Query:
    """The customer's history followed by the request's own items. Unknown ids add nothing."""
    state = view.state
    user = state.customers.numbers.get(options.user_id or "", NOBODY)
    history = np.empty(0, ACTION) if user == NOBODY else state.history(user)
    if not item_ids:
        return Query(history, view.now, options.repeats, 0, user)
    items = state.catalogue.known(item_ids)
    products = state.catalogue.products[items]
    products = products[products != IGNORED]
    own = np.empty(len(products), ACTION)
    own[:] = (view.now, user, 0, history["basket"][-1] + 1 if len(history) else 0, 1, np.nan, Kind.CART)
    own["item"] = products
    return Query(np.concatenate([history, own], dtype=ACTION), view.now, options.repeats, len(own), user)


def fill(view: View, options: ListOptions, query: Query, sources: list[Source]) -> list[ListedItem]:
    """Takes from each source in turn, then from the fallbacks, until there are `n` items."""
    if options.explain and not view.patient:
        raise TooSlowError
    catalogue = view.state.catalogue
    listable = catalogue.listable
    allowed = _without_history(
        _products_among(catalogue, listable), query.history, query.focus, query.repeats
    )
    if options.exclude:
        excluded = catalogue.products[catalogue.known(options.exclude)]
        allowed[excluded[(excluded != IGNORED) & (excluded < len(allowed))]] = False
    listed: list[ListedItem] = []
    ids, variants, ceiling = catalogue.ids, catalogue.variants, float("inf")
    for source in _with_fallbacks(view, sources):
        ranking = source.top(allowed, options.n - len(listed))
        for product, score in zip(ranking.items.tolist(), ranking.scores.tolist(), strict=True):
            item = _first_listable(variants[product], listable) if product in variants else product
            # A fallback scores on another scale, and must not seem better than what precedes it.
            listed.append({"item_id": ids[item], "score": min(score, ceiling), "source": source.name})
            if options.explain:
                listed[-1]["explanation"] = explanations(view.state, source.explain(product))
        if len(listed) >= options.n:
            break
        allowed[ranking.items] = False
        ceiling = listed[-1]["score"] if listed else ceiling
    return listed


def _with_fallbacks(view: View, sources: Iterable[Source]) -> Iterator[Source]:
    yield from sources
    yield _popular_source(view, "popular", "bestselling")
    yield Source("catalogue", _newest, lambda _item: [])


def _popular_source(view: View, name: str, by: Measure) -> Source:
    counted = view.bestsellers.of(view.state, patient=view.patient)
    return Source(
        name, lambda allowed, k: counted.leaders(by, allowed, k), lambda item: counted.reasons(by, item)
    )


def _newest(allowed: Mask, k: int) -> Ranking:
    items = np.flatnonzero(allowed)[::-1][:k].astype(np.int32)
    return Ranking(items, np.zeros(len(items), np.float32))


def _afford(view: View, effort: float) -> None:
    if effort > LONGEST_ON_LOOP and not view.patient:
        raise TooSlowError


def _products_among(catalogue: Catalogue, items: Mask) -> Mask:
    """The products that have one of these items as a variant."""
    if not catalogue.variants:
        return items
    products = np.zeros(len(items), np.bool_)
    products[catalogue.products[: len(items)][items]] = True
    return products


def _first_listable(variants: list[int], listable: Mask) -> int:
    return next((item for item in variants if item < len(listable) and listable[item]), variants[0])


@atomic_kernel
def _without_history(products: Mask, history: Actions, focus: int, repeats: bool) -> Mask:
    allowed = products.copy()
    for action in history:
        if action["kind"] == RATING and action["item"] < len(allowed):
            allowed[action["item"]] = False
    for row in range(len(history)):
        action = history[row]
        item = action["item"]
        if item >= len(allowed):
            continue
        if action["weight"] < 0 or row >= len(history) - focus:
            allowed[item] = False
        elif action["kind"] == PURCHASE:
            allowed[item] = repeats and products[item]
    return allowed
