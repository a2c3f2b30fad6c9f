"""The one path from a query to described candidates, as a single compiled call."""

from typing import NamedTuple

from numba.typed import List

from app.algorithms.auto.calendar import Calendar
from app.algorithms.auto.candidates import choose_candidates, follow_links
from app.algorithms.auto.history import read_history
from app.algorithms.auto.signals import ItemTables, describe
from app.algorithms.feedback import Actions
from app.algorithms.kernel import Floats, Ints, Mask, fast_kernel, kernel


class Tables(NamedTuple):
    calendar: Calendar
    # The parts of each source's links.
    starts: tuple[Ints, ...]
    targets: tuple[Ints, ...]
    weights: tuple[Floats, ...]
    plan: Ints
    leaders: Ints
    quotas: Floats
    cart_quotas: Floats
    items: ItemTables


@kernel
def boxed(tables: Tables) -> list[Tables]:
    """A kernel takes this at the cost of one argument, and not of twenty arrays."""
    box: list[Tables] = List([tables])
    return box


@fast_kernel
def shortlist(
    box: list[Tables], history: Actions, focus: int, now: int, allowed: Mask, least: int, given: Ints
) -> tuple[Ints, Floats]:
    """The `given` items, or if there are none, the candidates among the allowed; and their signals."""
    tables = box[0]
    slots, items, own, customer = read_history(history, focus, now, tables.calendar, len(tables.items.traits))
    touched, sums = follow_links(
        slots, items, own, tables.starts, tables.targets, tables.weights, tables.plan
    )
    if not len(given):
        quotas = tables.cart_quotas if focus else tables.quotas
        given = choose_candidates(slots, touched, sums, own, tables.leaders, allowed, quotas, least)
    return given, describe(given, slots, items, own, customer, sums, tables.items)
