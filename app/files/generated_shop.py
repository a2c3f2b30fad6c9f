"""A generated shop of any size, for demonstrations and load tests. No real shop or person is in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from app.errors import InvalidInputError
from app.files.generated_catalogue import (
    DEPARTMENTS,
    GOODS_A_DEPARTMENT,
    Catalogue,
    Floats,
    Indices,
    make_catalogue,
)
from app.records import DAY, SECOND, RecordKind

MOST_EVENTS = 100_000_000
MOST_CUSTOMERS = 20_000_000
MOST_ITEMS = 2_000_000
EVENTS_AT_A_TIME = 500_000
HOUR = 3600 * SECOND
HOURS = 365 * 24
GUEST_SHARE = 0.06
RATED_SHARE = 0.12
TYPES = ("view", "cart", "purchase")


@dataclass(frozen=True)
class _Shop:
    catalogue: Catalogue
    # By customer: the running share of all visits, the place on the circle of styles, two departments.
    activity: Floats
    taste: Floats
    favourites: Indices
    # The running share of all visits, hour by hour from `start`.
    traffic: Floats
    start: int


def write_shop(
    folder: Path, *, events: int, customers: int, items: int, seed: int, end: int
) -> dict[RecordKind, Path]:
    """Writes exactly `events` events, of the year before `end`, by at most `customers` customers."""
    for name, count, most in (
        ("events", events, MOST_EVENTS),
        ("customers", customers, MOST_CUSTOMERS),
        ("items", items, MOST_ITEMS),
    ):
        if not 1 <= count <= most:
            raise InvalidInputError(f"A generated shop has 1 to {most:,} {name}.", field=name)
    random = np.random.default_rng(seed)
    shop = _make_shop(customers, items, end, random)
    folder.mkdir(parents=True, exist_ok=True)
    kinds: tuple[RecordKind, ...] = ("items", "events", "ratings")
    paths = {kind: folder / f"generated-{kind}.csv" for kind in kinds}
    shop.catalogue.table.write_csv(paths["items"])
    with paths["events"].open("wb") as event_file, paths["ratings"].open("wb") as rating_file:
        for done in range(0, events, EVENTS_AT_A_TIME):
            count = min(EVENTS_AT_A_TIME, events - done)
            lines = _browse(shop, count, (done / events, (done + count) / events), random)
            lines = lines.with_columns(pl.col("visit") + done)
            stream = _events(lines, count)
            for file, rows in ((event_file, stream), (rating_file, _ratings(stream, end, random))):
                _spell(shop, rows).write_csv(
                    file, include_header=not done, datetime_format="%Y-%m-%dT%H:%M:%SZ"
                )
    return paths


def _make_shop(customers: int, items: int, end: int, random: np.random.Generator) -> _Shop:
    # The last visit has an hour in which to finish.
    start = (end // HOUR - HOURS - 1) * HOUR
    days = (start + np.arange(HOURS) * HOUR) / DAY
    evenings = 1.1 + np.cos(2 * np.pi * (days - 17 / 24))
    weekends = 1 + 0.25 * ((days + 3) % 7 >= 5)
    advent = 1 + 0.8 * np.exp(-(((days % 365.25 - 340) / 18) ** 2))
    traffic = np.cumsum(np.append(0, evenings * weekends * advent * np.linspace(1, 1.4, HOURS)))
    activity = np.cumsum(random.lognormal(0, 0.9, customers))
    return _Shop(
        make_catalogue(items, random),
        activity / activity[-1],
        random.random(customers),
        random.integers(0, len(DEPARTMENTS), (customers, 2)),
        traffic / traffic[-1],
        start,
    )


def _departments(shop: _Shop, customer: Indices, time: Indices, random: np.random.Generator) -> Indices:
    """A visit goes to a favourite department or to one in season (a Gumbel draw from their softmax)."""
    peak, strength = np.array([(entry.peak_day, entry.seasonality) for entry in DEPARTMENTS]).T
    appeal = strength * np.cos(2 * np.pi * (time[:, None] / DAY - peak) / 365.25)
    for rank, liking in enumerate((2.6, 1.8)):
        appeal[np.arange(len(customer)), shop.favourites[customer, rank]] += liking
    chosen: Indices = np.argmax(appeal + random.gumbel(size=appeal.shape), axis=1)
    return chosen


def _browse(
    shop: _Shop, count: int, period: tuple[float, float], random: np.random.Generator
) -> pl.DataFrame:
    """One row for each item looked at, with its `depth`: 1 viewed, 2 also put in the cart, 3 also bought."""
    catalogue = shop.catalogue
    # Every look gives an event, so `count` looks are enough; only the visits that are needed are kept.
    looks = np.minimum(1 + random.poisson(2.2, count), 12)
    visit = np.repeat(np.arange(count), looks)[:count]
    buys, is_guest = random.random(count) < 0.6, random.random(count) < GUEST_SHARE
    carted = random.random(count) < np.where(buys[visit], 0.8, 0.15)
    depth = 1 + carted + (carted & buys[visit] & (random.random(count) < 0.92))
    # Guests are known by their orders alone.
    depth[is_guest[visit]] = 3
    needed = int(np.searchsorted(np.cumsum(np.where(is_guest[visit], 1, depth)), count)) + 1
    visit, depth, visits = visit[:needed], depth[:needed], int(visit[needed - 1]) + 1

    hours = np.interp(np.sort(random.uniform(*period, visits)), shop.traffic, np.arange(HOURS + 1))
    arrival = shop.start + (hours * 3600).astype(np.int64) * SECOND
    visitor = np.searchsorted(shop.activity, random.random(visits))
    department = _departments(shop, visitor, arrival, random)[visit]
    step = np.arange(needed) - np.searchsorted(visit, visit)
    goods = department * GOODS_A_DEPARTMENT + random.integers(0, GOODS_A_DEPARTMENT, needed)
    strays = random.random(needed) < 0.15
    goods[strays] = random.integers(0, len(DEPARTMENTS) * GOODS_A_DEPARTMENT, strays.sum())
    goods %= len(catalogue.used_up)

    taste = shop.taste[visitor[visit]]
    # Consumables are mostly bought again as they are; other choices scatter around the customer's taste.
    is_habit = catalogue.used_up[goods] & (random.random(needed) < 0.55)
    scatter = random.laplace(0, np.where(random.random(needed) < 0.8, 0.04, 0.4))
    item = catalogue.pick(goods, taste + np.where(is_habit, 0, scatter))
    follows = np.flatnonzero((step % 2 == 1) & (random.random(needed) < 0.55))
    partner = np.minimum(goods[follows - 1] ^ 1, len(catalogue.used_up) - 1)
    item[follows] = catalogue.pick(partner, catalogue.style[item[follows - 1]])

    mismatch = np.abs((catalogue.style[item] - taste + 0.5) % 1 - 0.5)
    return pl.DataFrame(
        {
            "visit": visit,
            "customer": visitor[visit],
            "is_guest": is_guest[visit],
            "item": item,
            "depth": depth,
            "seen": arrival[visit] + (step * 120 + random.integers(0, 60, needed)) * SECOND,
            "checkout": arrival[visit] + (looks[visit] + 1) * 120 * SECOND,
            "quantity": 1 + random.poisson(np.where(catalogue.used_up[catalogue.goods[item]], 0.7, 0.05)),
            "liking": 4.2 + catalogue.quality[item] - 5 * mismatch,
        }
    )


def _events(looks: pl.DataFrame, count: int) -> pl.DataFrame:
    known = looks.filter(~pl.col("is_guest"))
    stages = (
        known.with_columns(time="seen"),
        known.filter(pl.col("depth") > 1).with_columns(time=pl.col("seen") + 45 * SECOND),
        looks.filter(pl.col("depth") > 2).with_columns(time="checkout"),
    )
    typed = [stage.with_columns(type=pl.lit(name)) for stage, name in zip(stages, TYPES, strict=True)]
    return pl.concat(typed).sort("time", maintain_order=True).head(count)


def _ratings(events: pl.DataFrame, end: int, random: np.random.Generator) -> pl.DataFrame:
    bought = events.filter(pl.col("type") == "purchase", ~pl.col("is_guest"))
    bought = bought.filter(random.random(bought.height) < RATED_SHARE)
    return bought.with_columns(
        pl.col("time") + pl.Series(random.integers(3, 15, bought.height)) * DAY,
        rating=(pl.col("liking") + pl.Series(random.normal(0, 0.6, bought.height))).round().clip(1, 5),
    ).filter(pl.col("time") <= end)


def _spell(shop: _Shop, rows: pl.DataFrame) -> pl.DataFrame:
    item = rows["item"].to_numpy()
    who_and_what = (
        pl.when(~pl.col("is_guest")).then(pl.format("customer-{}", pl.col("customer") + 1)).alias("user_id"),
        shop.catalogue.table["item_id"].gather(item),
    )
    timestamp = pl.col("time").cast(pl.Datetime("us")).alias("timestamp")
    if "rating" in rows:
        return rows.select(*who_and_what, pl.col("rating").cast(pl.Int8), timestamp)
    if_bought = pl.when(pl.col("type") == "purchase")
    return rows.select(
        *who_and_what,
        "type",
        timestamp,
        value=if_bought.then("quantity"),
        price=if_bought.then(pl.Series(shop.catalogue.price[item])),
        basket_id=if_bought.then(pl.format("order-{}", pl.col("visit") + 1)),
    )
