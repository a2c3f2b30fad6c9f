"""Items that are probably not products, such as postage, and would spoil lists unless they are ignored."""

import re
from typing import TypedDict

import numpy as np

from app.algorithms.kernel import Longs
from app.records import GUEST, Kind
from app.state.catalogue import IGNORED
from app.state.live import LiveState

# Only an item with many events can do harm.
BUSIEST_ITEMS = 5000
MOST_SUSPECTS = 20
# A short name that ends in one of these: "Dotcom postage" is a charge, and "Carriage clock" is not.
_CHARGE = re.compile(
    r"(?:^|\s)(?:postage|shipping|delivery|freight|handling|p&p|fees?|charges|surcharge|commission|discount"
    r"|adjustment|bad debt|rounding|vat|tax|shipping (?:costs?|charge|protection|insurance)"
    r"|(?:delivery|service|handling) charge|versand(?:kosten)?|porto|frais de port|gastos de envío)$"
    r"|^(?:(?:next day )?carriage|manual|samples|tip|donation|deposit|coupon|misc(?:ellaneous)?"
    r"|gift wrap(?:ping)?)$"
)
LONGEST_CHARGE = 4
# What this share of the customers bought is no choice of theirs, in a shop with this many customers and items.
UNIVERSAL_SHARE, LARGE_ENOUGH = 0.8, 50


class Suspect(TypedDict):
    item_id: str
    title: str | None
    events: int
    reason: str


def suspects(state: LiveState) -> list[Suspect]:
    """The busiest first."""
    catalogue, found = state.catalogue, list[Suspect]()
    counts = _event_counts(state)
    for item in np.argsort(-counts, kind="stable")[:BUSIEST_ITEMS].tolist():
        if not counts[item] or len(found) == MOST_SUSPECTS:
            break
        if catalogue.products[item] == IGNORED or not catalogue.exists[item]:
            continue
        item_id, title = catalogue.ids[item], catalogue.document(item).get("title")
        if reason := _by_name(title or item_id) or _by_reach(state, item, int(counts[item])):
            events = len(state.index.of_items(np.array([item], np.int32)))
            found.append({"item_id": item_id, "title": title, "events": events, "reason": reason})
    return found


def _event_counts(state: LiveState) -> Longs:
    """Deleted events count until the next snapshot."""
    index = state.index
    recent, stored = index.recent["item"], np.diff(index.base.item_offsets)[1:]
    counts = np.bincount(recent, minlength=state.item_count)
    counts[: len(stored)] += stored
    return counts


def _by_name(name: str) -> str | None:
    words = re.findall(r"[^\W_]+(?:&[^\W_]+)?", name.casefold())
    is_charge = len(words) <= LONGEST_CHARGE and _CHARGE.search(" ".join(words))
    return "Its name is that of a charge or a correction." if is_charge else None


def _by_reach(state: LiveState, item: int, events: int) -> str | None:
    customers = len(state.customers)
    if min(customers, state.item_count) < LARGE_ENOUGH or events < UNIVERSAL_SHARE * customers:
        return None
    its = state.index.of_items(np.array([item], np.int32))
    share = len(np.unique(its["user"][(its["kind"] == Kind.PURCHASE) & (its["user"] != GUEST)])) / customers
    return f"{share:.0%} of all customers have bought it." if share >= UNIVERSAL_SHARE else None
