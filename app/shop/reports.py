"""What a scenario's lists led to, variant by variant."""

from itertools import chain
from typing import NamedTuple, TypedDict

import numpy as np
from pydantic import Field

from app.algorithms.kernel import Doubles, Longs, Mask
from app.errors import NotFoundError
from app.records import DAY, LARGEST_NUMBER, Kind, format_time
from app.serving import intervals
from app.serving.filters import Strict
from app.serving.intervals import Estimate, Lift, Sample
from app.serving.scenarios import Run
from app.shop.shop import Shop
from app.shop.storefront import RECOMMENDATION_ID, id_prefix
from app.state.catalogue import Catalogue
from app.state.customers import Customers
from app.state.fields import value_of
from app.storage import impressions
from app.storage.database import Connection
from app.storage.impressions import ANONYMOUS, Impressions, subject_of

# The events that say a list was followed to one of its items.
CLICKS = (Kind.CLICK, Kind.VIEW)
MEASURES = ("click_rate", "conversion", "revenue_per_customer")


class ReportRequest(Strict):
    run: int | None = Field(None, ge=1, description="By default the current one.")
    level: float = Field(0.95, ge=0.5, le=0.9999, description="The confidence of the intervals.")
    sequential: bool = Field(
        False, description="Wider intervals that hold however often you look, so that a test may stop early."
    )


class Totals(TypedDict):
    impressions: int
    # The lists that were clicked at least once.
    clicks: int
    revenue: float


class VariantReport(Totals):
    name: str
    weight: float
    customers: int
    buyers: int
    click_rate: Estimate
    conversion: Estimate
    revenue_per_customer: Estimate
    # Over the control, by measure; 0.25 is a quarter more. Null for the control itself.
    lift: dict[str, Lift] | None


class Report(TypedDict):
    scenario: str
    run: int
    started_at: str | None
    ended_at: str | None
    level: float
    sequential: bool
    variants: list[VariantReport]
    # Those who saw two variants because of a merge. They count for the one they saw first.
    crossed_customers: int
    # Lists that named no customer. They show the control, and are in no comparison.
    anonymous: Totals


class Outcomes(NamedTuple):
    """One entry a customer."""

    lists: Doubles
    clicks: Doubles
    bought: Doubles
    revenue: Doubles

    def among(self, chosen: Mask) -> Outcomes:
        return Outcomes(*(column[chosen] for column in self))

    def totals(self) -> Totals:
        lists, clicks, _, revenue = (float(column.sum()) for column in self)
        return {"impressions": int(lists), "clicks": int(clicks), "revenue": round(revenue, 6)}

    def samples(self) -> list[Sample]:
        """In the order of MEASURES."""
        each = np.ones(len(self.lists))
        return [Sample(self.clicks, self.lists), Sample(self.bought, each), Sample(self.revenue, each)]


def report(shop: Shop, name: str, request: ReportRequest) -> Report:
    runs = {run.number: run for run in shop.storefront.placement(name).stored.runs}
    if (run := runs.get(request.run or max(runs))) is None:
        raise NotFoundError(f"This scenario has the runs {min(runs)} to {max(runs)}.", field="run")
    shop.storefront.flush()
    subjects, variants, crossed, outcomes = _by_customer(shop, run)
    is_named = subjects != ANONYMOUS
    groups = [outcomes.among(is_named & (variants == variant)) for variant in range(len(run.weights))]
    return {
        "scenario": name,
        "run": run.number,
        "started_at": format_time(run.started_at),
        "ended_at": None if run.ended_at is None else format_time(run.ended_at),
        "level": request.level,
        "sequential": request.sequential,
        "variants": compared(run, groups, request),
        "crossed_customers": crossed,
        "anonymous": outcomes.among(~is_named).totals(),
    }


def compared(run: Run, groups: list[Outcomes], request: ReportRequest) -> list[VariantReport]:
    return [_variant_report(run, groups, variant, request) for variant in range(len(groups))]


def _variant_report(run: Run, groups: list[Outcomes], variant: int, request: ReportRequest) -> VariantReport:
    own, control, risk = groups[variant], groups[0], 1 - request.level
    z = intervals.deviations(risk, len(own.lists), sequential=request.sequential)
    lifts = None
    if variant:
        # The risk is shared out, so that the level holds for all the verdicts of a report together.
        shared_risk = risk / (len(MEASURES) * (len(groups) - 1))
        wider = intervals.deviations(shared_risk, len(own.lists), sequential=request.sequential)
        pairs = zip(MEASURES, control.samples(), own.samples(), strict=True)
        lifts = {measure: intervals.lift(base, sample, wider) for measure, base, sample in pairs}
    clicks, purchases, revenue = own.samples()
    return {
        "name": run.weights[variant][0],
        "weight": run.weights[variant][1],
        "customers": len(own.lists),
        "buyers": int(own.bought.sum()),
        **own.totals(),
        "click_rate": intervals.rate(clicks, z),
        "conversion": intervals.rate(purchases, z),
        "revenue_per_customer": intervals.amount(revenue, z),
        "lift": lifts,
    }


def _by_customer(shop: Shop, run: Run) -> tuple[Longs, Longs, int, Outcomes]:
    """Each customer's subject and first variant, how many saw more than one, and what each did."""
    # A day early, for hosts whose clocks are behind.
    since = run.started_at - DAY
    with shop.database.read() as connection:
        cells = chain.from_iterable(impressions.of_run(connection, run.key, since))
        rows = np.fromiter(cells, np.int64).reshape(-1, len(Impressions._fields))
        credited, gains = _credits(connection, shop.replica.catch_up().catalogue, run, since)
    day, subject, _, variant, _, lists = rows[np.argsort(rows[:, Impressions._fields.index("first_time")])].T
    # An event counts only with its impression, so that both go when a day expires or a customer is erased.
    is_counted = np.isin(credited[:, 0] ^ credited[:, 1], day ^ subject) & np.isin(credited[:, 1], subject)
    merged = _merged_subjects(shop.state.customers)
    subject, earners = (
        np.array([merged.get(each, each) for each in column.tolist()], np.int64)
        for column in (subject, credited[is_counted, 1])
    )
    subjects, first, owner = np.unique(subject, return_index=True, return_inverse=True)
    crossed = len(np.unique(owner[variant != variant[first][owner]]))
    shown = np.bincount(owner, lists, len(subjects))
    clicks, purchases, revenue = (
        np.bincount(subjects.searchsorted(earners), column, len(subjects)) for column in gains[is_counted].T
    )
    columns = shown, np.minimum(clicks, shown), purchases > 0, np.maximum(revenue, 0)
    return subjects, variant[first], crossed, Outcomes(*(column.astype(np.float64) for column in columns))


def _credits(connection: Connection, catalogue: Catalogue, run: Run, since: int) -> tuple[Longs, Doubles]:
    """For each list that events name: its day and subject; and its click, purchases and revenue."""
    # Flat, because a list for each would keep the garbage collector busy.
    places: dict[str, int] = {}
    origins: list[int] = []
    gains: list[float] = []
    for list_id, kind, item, quantity, price in impressions.credited(connection, id_prefix(run.key), since):
        if (at := places.get(list_id)) is None:
            if not (parts := RECOMMENDATION_ID.fullmatch(list_id)):
                continue
            at = places[list_id] = len(gains)
            origins += int(parts[1], 16), int(parts[2], 16)
            gains += 0, 0, 0
        if kind in CLICKS:
            gains[at] = 1
        elif kind in (Kind.PURCHASE, Kind.RETURN):
            amount = (_list_price(catalogue, item) if price is None else price) * (quantity or 1)
            gains[at + 1] += kind == Kind.PURCHASE
            gains[at + 2] += amount if kind == Kind.PURCHASE else -abs(amount)
    return np.array(origins, np.int64).reshape(-1, 2), np.array(gains, np.float64).reshape(-1, 3)


def _list_price(catalogue: Catalogue, item: int) -> float:
    price = value_of(catalogue.document(item), "price")
    return float(price) if type(price) in (int, float) and abs(price) <= LARGEST_NUMBER else 0


def _merged_subjects(customers: Customers) -> dict[int, int]:
    ids = customers.ids
    return {
        subject_of(ids[source]): subject_of(ids[target]) for source, target in customers.merged.copy().items()
    }
