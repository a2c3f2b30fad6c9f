"""The signals that describe a candidate to the ranker."""

from typing import NamedTuple

import numpy as np

from app.algorithms.auto.calendar import ERAS
from app.algorithms.auto.candidates import LINK_SIGNALS, SOURCES, WAYS
from app.algorithms.auto.history import (
    BASKETS,
    CUSTOMER_SIGNALS,
    ERA,
    LATEST,
    OWN_SIGNALS,
    RECENT,
    WEIGHINGS,
    WHOLE,
    Slots,
)
from app.algorithms.auto.spectrum import AXES, UNIT, Directions
from app.algorithms.auto.text import BUCKETS, Buckets
from app.algorithms.auto.traits import ITEM_SIGNALS
from app.algorithms.kernel import Floats, Ints, fast_kernel
from app.algorithms.vectors import LINE, dot, load, load_bytes, prefetch, row_type, store, times

FACTORS = 64
# The customer's taste is the mean of these item signals over the history.
TASTES = tuple(map(ITEM_SIGNALS.index, ("popular", "popular_ever", "item_age", "audience_activity")))
SIGNALS = (
    *LINK_SIGNALS,
    *(f"text{weighing}" for weighing in WEIGHINGS),
    *("factors", "factors_recent", "factors_cosine", "factors_latest_cosine"),
    *("spectrum", "spectrum_recent", "spectrum_cosine", "spectrum_latest_cosine"),
    *("exposure", "exposure_mean", "exposure_last"),
    *ITEM_SIGNALS,
    *(f"own_{name}" for name in OWN_SIGNALS),
    *(f"customer_{name}" for name in CUSTOMER_SIGNALS),
    "customer_trendiness",
    *(f"customer_taste_{ITEM_SIGNALS[column]}" for column in TASTES),
    *(f"customer_peak_{source}" for source in SOURCES),
    *(f"customer_peak_{source}_last" for source in SOURCES),
)
FIRST_TEXT, FIRST_FACTOR, FIRST_ITEM, FIRST_OWN, FIRST_CUSTOMER, FIRST_PEAK = map(
    SIGNALS.index, ("text", "factors", "popular_ever", "own_baskets", "customer_items", "customer_peak_ease")
)
FIRST_SPECTRUM, FIRST_EXPOSURE, TRENDINESS = map(
    SIGNALS.index, ("spectrum", "exposure", "customer_trendiness")
)
WIDTH, OWN_COUNT, ITEM_WIDTH = len(SIGNALS), len(OWN_SIGNALS), len(ITEM_SIGNALS)
# A link signal is scaled so that the best item outside the history has this much, as is a cosine of 1.
PEAK = 30.0
# The latest items that place a customer among the factors, and among the terms.
FACTOR_ITEMS, TEXT_ITEMS = 100, 40
FACTOR_ROW, SPECTRUM_ROW, ERA_ROW = row_type(FACTORS), row_type(AXES, np.int8), row_type(ERAS)
EVER, LENGTH = map(ITEM_SIGNALS.index, ("popular_ever", "spectrum_length"))
TEXT_ROW, TRAIT_ROW = row_type(WAYS), row_type(ITEM_WIDTH)


class ItemTables(NamedTuple):
    traits: Floats
    eras: Floats
    factors: Floats
    diagonal: Floats
    spectrum: Directions
    buckets: Buckets
    term_weights: Floats


@fast_kernel
def describe(
    candidates: Ints,
    slots: Slots,
    items: Ints,
    own: Floats,
    customer: Floats,
    sums: Floats,
    tables: ItemTables,
) -> Floats:
    """candidates × SIGNALS, each as ±log₂(1 + |value|). A row does not depend on the other candidates."""
    traits, eras, factors, diagonal, spectrum, buckets, term_weights = tables
    signals = np.empty((len(candidates), WIDTH), np.float32)
    trait_rows, factor_rows = (
        traits.reshape(traits.size).view(TRAIT_ROW),
        factors.reshape(factors.size).view(FACTOR_ROW),
    )
    era_rows = eras.reshape(eras.size).view(ERA_ROW)
    directions = spectrum.reshape(spectrum.size).view(SPECTRUM_ROW)
    for needed in (items[:FACTOR_ITEMS], candidates):
        for item in needed:
            prefetch(trait_rows, item)
            prefetch(era_rows, item)
            prefetch(factor_rows, item)
            if len(directions):
                prefetch(directions, item)
    _add_links(signals, candidates, slots, items, own, customer, sums, traits)
    _add_factors(signals, candidates, items, own, factors, diagonal)
    _add_spectrum(signals, candidates, items, own, traits, spectrum)
    _add_exposure(signals, candidates, items, own, customer[len(CUSTOMER_SIGNALS) :], eras)
    _add_text(signals, candidates, items, own, buckets, term_weights)
    flat = signals.reshape(signals.size)
    for cell in range(len(flat)):
        # A float's bits are its logarithm, exact at powers of two and straight in between.
        bits = np.float32(np.float32(1) + abs(flat[cell])).view(np.int32)
        flat[cell] = np.copysign(np.float32(np.int32(bits - (127 << 23))) * np.float32(2**-23), flat[cell])
    return signals


@fast_kernel
def _add_links(
    signals: Floats,
    candidates: Ints,
    slots: Slots,
    items: Ints,
    own: Floats,
    customer: Floats,
    sums: Floats,
    traits: Floats,
) -> None:
    """The link signals, and all that is simply copied."""
    shared, placed = np.zeros(WIDTH, np.float32), min(len(items), FACTOR_ITEMS)
    for signal in range(len(CUSTOMER_SIGNALS)):
        shared[FIRST_CUSTOMER + signal] = customer[signal]
    for taste in range(len(TASTES)):
        total = np.float32(0)
        for at in range(placed):
            total += np.sqrt(traits[np.uint32(items[at]), TASTES[taste]])
        shared[FIRST_PEAK - len(TASTES) + taste] = (total / max(placed, 1)) ** 2
    for signal in range(LINE):
        shared[signal] = PEAK / sums[0, signal] if sums[0, signal] > 1e-20 else 0
    for source in range(len(SOURCES)):
        shared[FIRST_PEAK + source] = PEAK * sums[0, WAYS * source]
        shared[FIRST_PEAK + len(SOURCES) + source] = PEAK * sums[0, WAYS * source + WAYS - 1]
    for row in range(len(candidates)):
        item = np.uint32(candidates[row])
        slot = np.uint32(slots[item])
        linked, had = np.float32(slot > 0), 0 < slot <= len(items)
        for signal in range(LINE):
            signals[row, signal] = sums[slot, signal] * shared[signal] * linked
        for signal in range(ITEM_WIDTH):
            signals[row, FIRST_ITEM + signal] = traits[item, signal]
        for signal in range(FIRST_OWN, WIDTH):
            signals[row, signal] = shared[signal]
        if had:
            for signal in range(OWN_COUNT):
                signals[row, FIRST_OWN + signal] = own[slot - 1, BASKETS + signal]


@fast_kernel
def _add_factors(
    signals: Floats, candidates: Ints, items: Ints, own: Floats, factors: Floats, diagonal: Floats
) -> None:
    """Dividing by the diagonal is the first step of a fold-in. The scale makes a product a z-score."""
    rows, inverses = factors.reshape(factors.size).view(FACTOR_ROW), np.float32(1) / diagonal
    inverse = load(inverses.view(FACTOR_ROW), 0)
    whole = recent = latest = np.float32(0) * inverse
    for at in range(min(len(items), FACTOR_ITEMS)):
        vector = load(rows, items[at])
        whole += own[at, WHOLE] * vector
        recent += own[at, RECENT] * vector
        latest += own[at, LATEST] * vector
    tiny, size = np.float32(1e-20), np.float32(len(factors))
    whole_fold, recent_fold = times(whole, inverse), times(recent, inverse)
    whole_fold = np.sqrt(size / (dot(whole, whole_fold) + tiny)) * whole_fold
    recent_fold = np.sqrt(size / (dot(recent, recent_fold) + tiny)) * recent_fold
    whole = np.float32(4) / np.sqrt(dot(whole, whole) + tiny) * whole
    latest = np.float32(4) / np.sqrt(dot(latest, latest) + tiny) * latest
    for row in range(len(candidates)):
        vector = load(rows, candidates[row])
        unit = np.float32(1) / np.sqrt(dot(vector, vector) + tiny)
        signals[row, FIRST_FACTOR] = dot(vector, whole_fold)
        signals[row, FIRST_FACTOR + 1] = dot(vector, recent_fold)
        signals[row, FIRST_FACTOR + 2] = dot(vector, whole) * unit
        signals[row, FIRST_FACTOR + 3] = dot(vector, latest) * unit


@fast_kernel
def _add_spectrum(
    signals: Floats, candidates: Ints, items: Ints, own: Floats, traits: Floats, spectrum: Directions
) -> None:
    """Closeness to the history's direction, in which a popular item counts for less."""
    if not len(spectrum):
        signals[:, FIRST_SPECTRUM:FIRST_EXPOSURE] = 0
        return
    rows, tiny = spectrum.reshape(spectrum.size).view(SPECTRUM_ROW), np.float32(1e-20)
    whole = recent = latest = np.float32(0) * load_bytes(rows, 0)
    for at in range(min(len(items), FACTOR_ITEMS)):
        item = np.uint32(items[at])
        vector = traits[item, LENGTH] / np.sqrt(traits[item, EVER] + np.float32(1)) * load_bytes(rows, item)
        whole += own[at, WHOLE] * vector
        recent += own[at, RECENT] * vector
        latest += own[at, LATEST] * vector
    whole = np.float32(8 / UNIT) / np.sqrt(dot(whole, whole) + tiny) * whole
    recent = np.float32(8 / UNIT) / np.sqrt(dot(recent, recent) + tiny) * recent
    latest = np.float32(8 / UNIT) / np.sqrt(dot(latest, latest) + tiny) * latest
    for row in range(len(candidates)):
        vector, length = load_bytes(rows, candidates[row]), signals[row, FIRST_ITEM + LENGTH] / np.float32(4)
        cosine = dot(vector, whole)
        signals[row, FIRST_SPECTRUM] = cosine * length
        signals[row, FIRST_SPECTRUM + 1] = dot(vector, recent) * length
        signals[row, FIRST_SPECTRUM + 2] = cosine
        signals[row, FIRST_SPECTRUM + 3] = dot(vector, latest)


@fast_kernel
def _add_exposure(
    signals: Floats, candidates: Ints, items: Ints, own: Floats, lines: Floats, eras: Floats
) -> None:
    """How well an item sold while the customer was shopping: one that they passed by then is less likely now."""
    rows, shopping = eras.reshape(eras.size).view(ERA_ROW), load(lines.view(ERA_ROW), 0)
    placed, trendiness = min(len(items), FACTOR_ITEMS), np.float32(0)
    for at in range(placed):
        trendiness += eras[items[at], int(own[at, ERA])] / np.float32(4 * placed)
    last = int(own[0, ERA]) if placed else 0
    each_line, each_item = np.float32(1 / max(float(lines.sum()), 1)), np.float32(5 / max(len(eras), 1))
    for row in range(len(candidates)):
        exposure = dot(load(rows, candidates[row]), shopping)
        signals[row, FIRST_EXPOSURE] = exposure * each_item
        signals[row, FIRST_EXPOSURE + 1] = exposure * each_line
        signals[row, FIRST_EXPOSURE + 2] = eras[candidates[row], last]
        signals[row, TRENDINESS] = trendiness


@fast_kernel
def _add_text(
    signals: Floats, candidates: Ints, items: Ints, own: Floats, buckets: Buckets, weights: Floats
) -> None:
    """The weighted mean of the cosines to the history's items."""
    terms = buckets.shape[1]
    if not terms:
        signals[:, FIRST_TEXT:FIRST_FACTOR] = 0
        return
    tastes, totals = np.zeros((BUCKETS, WAYS), np.float32), np.zeros(WAYS, np.float32)
    for at in range(min(len(items), TEXT_ITEMS)):
        item = np.uint32(items[at])
        for way in range(WAYS):
            totals[way] += abs(own[at, way])
        for term in range(terms):
            for way in range(WAYS):
                tastes[buckets[item, term], way] += weights[item, term] * own[at, way]
    for way in range(WAYS):
        totals[way] = PEAK / max(totals[way], 1e-9)
    rows, scale = tastes.reshape(tastes.size).view(TEXT_ROW), load(totals.view(TEXT_ROW), 0)
    closeness = np.empty((len(candidates), WAYS), np.float32)
    found = closeness.reshape(closeness.size).view(TEXT_ROW)
    for row in range(len(candidates)):
        item, total = np.uint32(candidates[row]), np.float32(0) * scale
        for term in range(terms):
            total += weights[item, term] * load(rows, buckets[item, term])
        store(found, row, times(total, scale))
        for way in range(WAYS):
            signals[row, FIRST_TEXT + way] = closeness[row, way]
