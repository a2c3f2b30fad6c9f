"""Every item list: history, then what is allowed, then the model, then fallbacks until the list is full."""

from collections.abc import Sequence
from functools import partial
from math import inf, isclose
from typing import Any, NotRequired, Protocol, TypedDict, cast

import numpy as np

from app.algorithms.contract import Ability, Model, Query
from app.algorithms.feedback import ACTION, PURCHASE, RATING, Actions
from app.algorithms.kernel import Ints, Mask, atomic_kernel
from app.algorithms.reasons import Reason, no_reasons
from app.algorithms.rules import Companions
from app.algorithms.selection import Ranking
from app.algorithms.table import ALGORITHMS, algorithm_named
from app.errors import InvalidInputError
from app.records import Kind
from app.serving.cursors import shown_before
from app.serving.effort import ID_EFFORT
from app.serving.explanations import Explanation, explanations
from app.serving.matching import Matcher, shown_value
from app.serving.merchandising import arranged
from app.serving.options import ListOptions, PopularRequest
from app.serving.registry import Served
from app.serving.supply import Supply, popular_source
from app.serving.view import Entry, Source, View
from app.state.catalogue import IGNORED

NOBODY = -1
# Rough microseconds: to list an item, to show its fields, and to read a past event.
ITEM_EFFORT, FIELDS_EFFORT, EVENT_EFFORT = 1.5, 3, 0.05
_FIGURES = ("support", "confidence", "lift")


class ListedItem(TypedDict):
    item_id: str
    score: float
    # The model's name, "pinned", or a fallback: "similar", "popular", "candidates" or "catalogue".
    source: str
    fields: NotRequired[dict[str, Any]]
    explanation: NotRequired[list[Explanation]]
    # In a list of what is bought together; null for an item that no rule led to.
    support: NotRequired[float | None]
    confidence: NotRequired[float | None]
    lift: NotRequired[float | None]


class Listing(list[ListedItem]):
    """A page of items, with what the answer around it needs."""

    __slots__ = ("fallbacks", "has_more", "shown")

    # The numbers of the items on this page and those before it.
    shown: list[int]
    has_more: bool
    fallbacks: int


class _Pairing(Protocol):
    def bought_together(self, items: Ints, allowed: Mask, k: int) -> Companions: ...


def recommend(view: View, request: ListOptions) -> Listing:
    state, model = view.state, capable(view.served, "recommend")
    query = query_of(view, request, request.own_items)
    sources = []
    if model and (len(query.history) or model.name == "popular"):
        effort = model.effort(query, state)
        view.afford(inf if request.explain else effort + request.n)
        explain = model.explainer(query, state) if request.explain else no_reasons
        sources.append(Source(view.served.name, partial(model.top, query, state), explain, effort))
    return fill(view, request, query, sources)


def similar_items(view: View, request: ListOptions) -> Listing:
    model = capable(view.served, "similar_items")
    query = query_of(view, request, request.own_items)
    sources = (
        [_similar_source(view, view.served.name, model, query, request.n)] if model and query.focus else []
    )
    return fill(view, request, query, sources)


def bought_together(view: View, request: ListOptions) -> Listing:
    state, model = view.state, capable(view.served, "bought_together")
    query = query_of(view, request, request.own_items)
    sources, found = [], dict[int, tuple[float, ...]]()
    if model and query.focus:
        cart = np.ascontiguousarray(query.history["item"][-query.focus :])
        view.afford((effort := 60 + 20 * len(cart) + state.item_count / 200) + request.n)

        def top(allowed: Mask, k: int) -> Ranking:
            companions = cast(_Pairing, model).bought_together(cart, allowed, k)
            columns: list[Any] = list(companions)
            for product, *figures in zip(*(column.tolist() for column in columns), strict=True):
                found[product] = tuple(figures)
            return Ranking(companions.items, companions.scores)

        def reasons(product: int) -> list[Reason]:
            score, *figures = found[product]
            return [
                Reason("rule", score, tuple(cart.tolist()), figures=dict(zip(_FIGURES, figures, strict=True)))
            ]

        sources.append(Source(view.served.name, top, reasons, effort))
        sources.append(_similar_source(view, "similar", model, query, request.n)._replace(is_fallback=True))
    listing = fill(view, request, query, sources)
    for listed in listing:
        product = int(state.catalogue.products[state.catalogue.numbers[listed["item_id"]]])
        _, listed["support"], listed["confidence"], listed["lift"] = found.get(product, (None,) * 4)
    return listing


def popular(view: View, request: PopularRequest) -> Listing:
    source = popular_source(view, "popular" if request.by == "bestselling" else request.by, request.by)
    return fill(view, request, query_of(view, request, request.own_items), [source])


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
    if user == NOBODY:
        history = np.empty(0, ACTION)
    else:
        view.afford(len(events := state.index.of_user(user)) * EVENT_EFFORT)
        history = state.interpret(events)
    if not item_ids:
        return Query(history, view.now, options.repeats, 0, user)
    view.afford(len(item_ids) * ID_EFFORT)
    items = state.catalogue.known(item_ids)
    products = state.catalogue.products[items]
    products = products[products != IGNORED]
    own = np.empty(len(products), ACTION)
    own[:] = (view.now, user, 0, history["basket"][-1] + 1 if len(history) else 0, 1, np.nan, Kind.CART)
    own["item"] = products
    return Query(np.concatenate([history, own], dtype=ACTION), view.now, options.repeats, len(own), user)


def fill(view: View, options: ListOptions, query: Query, sources: list[Source]) -> Listing:
    """Narrows the catalogue before anything is ranked, so a page is full whenever enough items qualify."""
    view.afford(inf if options.explain else options.n * ITEM_EFFORT)
    catalogue = view.state.catalogue
    if options.filter or options.category or options.candidates is not None:
        items = _narrowed(view, options)
        products = catalogue.products_among(items)
    else:
        # Cut to one length, since the catalogue may grow meanwhile.
        products = catalogue.offered()
        items = catalogue.listable[: len(products)]
    allowed = products.copy()
    _bar_history(allowed, products, query.history, query.focus, query.repeats)
    earlier = [] if options.cursor is None else shown_before(options.cursor)
    if earlier or options.exclude:
        view.afford((len(earlier) + len(options.exclude)) * ID_EFFORT)
        # Another replica may have shown items that this one does not know yet.
        known = [item for item in earlier if item < len(allowed)] + catalogue.known(options.exclude)
        excluded = catalogue.products[known]
        allowed[excluded[(excluded != IGNORED) & (excluded < len(allowed))]] = False
    qualifying, supply = int(np.count_nonzero(allowed)), Supply(view, options, sources)
    if options.pins or options.boosts or options.popularity or options.diversity:
        entries = arranged(supply, Matcher(view, options.own_items, len(items)), items, allowed, len(earlier))
    else:
        entries = supply.take(items, allowed, min(options.n, qualifying))
    ids, listing, shown, fallbacks = catalogue.ids, Listing(), earlier, 0
    for item, _, score, source in entries:
        listing.append({"item_id": ids[item], "score": score, "source": source.name})
        shown.append(item)
        fallbacks += source.is_fallback
    listing.shown, listing.fallbacks, listing.has_more = shown, fallbacks, qualifying > len(entries) > 0
    if options.fields or options.explain:
        _add_details(view, options, listing, entries)
    return listing


def _narrowed(view: View, options: ListOptions) -> Mask:
    listable = view.state.catalogue.listable
    matcher = Matcher(view, options.own_items, len(listable))
    items = matcher.matching(options.filter) if options.filter else listable.copy()
    if options.category:
        items &= matcher.having("categories", options.category)
    if options.candidates is not None:
        items &= matcher.with_ids(options.candidates)
    items &= listable
    return items


def _add_details(view: View, options: ListOptions, listing: Listing, entries: list[Entry]) -> None:
    view.afford(len(entries) * (FIELDS_EFFORT + len(options.fields) / 2))
    catalogue = view.state.catalogue
    for listed, (item, product, score, source) in zip(listing, entries, strict=True):
        if options.fields:
            document = catalogue.document(item)
            listed["fields"] = {name: shown_value(catalogue, item, document, name) for name in options.fields}
        if options.explain:
            reasons = source.explain(product)
            total = sum(reason.share for reason in reasons)
            if source.is_fallback and reasons and not isclose(total, score, rel_tol=1e-4):
                reasons = [
                    *reasons,
                    Reason("baseline", score - total, label="placed after the model's own items"),
                ]
            listed["explanation"] = explanations(view.state, reasons)


def _similar_source(view: View, name: str, model: Model, query: Query, n: int) -> Source:
    """The neighbours of the request's last item."""
    viewed = query._replace(history=query.history[-1:], user=NOBODY)
    # Neighbours are picked from one score for every item, even by a model whose lists need no such pass.
    effort = max(model.effort(viewed, view.state), view.state.item_count / 250)
    view.afford(effort + n)
    item, scores = int(viewed.history["item"][0]), dict[int, float]()

    def top(allowed: Mask, k: int) -> Ranking:
        ranking = model.similar(item, view.state, allowed, k)
        scores.update(zip(ranking.items.tolist(), ranking.scores.tolist(), strict=True))
        return ranking

    return Source(name, top, lambda other: [Reason("item", scores[other], (item,))], effort)


@atomic_kernel
def _bar_history(allowed: Mask, products: Mask, history: Actions, focus: int, repeats: bool) -> None:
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
