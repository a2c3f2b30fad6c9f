"""The products of the generated shop. Every name in it is made up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Department(NamedTuple):
    name: str
    # The day of the year on which it sells best, and how strongly the season counts.
    peak_day: int
    seasonality: float
    materials: str
    # Name:usual price. Neighbours go together, first with second and so on; * marks what gets used up.
    goods: str


DEPARTMENTS = (
    Department(
        "Coffee and tea",
        15,
        0.3,
        "Classic Highland Morning Reserve",
        "Coffee Grinder:45, Coffee Beans:12*, Coffee Dripper:22, Paper Filters:5*, Teapot:32, Loose Tea:9*",
    ),
    Department(
        "Kitchen",
        335,
        0.4,
        "Steel Copper Enamel Stoneware",
        "Frying Pan:48, Spatula:9, Baking Tin:18, Mixing Bowl:21, Pepper Mill:26, Spice Jar:6*",
    ),
    Department(
        "Garden",
        120,
        1.2,
        "Cottage Meadow Balcony Orchard",
        "Planter:24, Potting Soil:8*, Seed Tray:11, Herb Seeds:4*, Pruning Shears:28, Garden Gloves:13",
    ),
    Department(
        "Outdoors",
        195,
        1.0,
        "Trail Alpine Coastal Forest",
        "Tent:180, Sleeping Bag:85, Camping Stove:55, Gas Cartridge:7*, Backpack:70, Water Bottle:19",
    ),
    Department(
        "Clothing",
        300,
        0.5,
        "Wool Linen Cotton Merino",
        "Shirt:42, Trousers:60, Scarf:29, Beanie:22, Slippers:35, Socks:9*",
    ),
    Department(
        "Stationery",
        245,
        0.6,
        "Studio Pocket Archive Everyday",
        "Fountain Pen:38, Ink Bottle:10*, Sketchbook:14*, Pencil Set:12, Planner:20, Sticky Notes:4*",
    ),
    Department(
        "Bath",
        40,
        0.2,
        "Lavender Cedar Citrus Juniper",
        "Shampoo:11*, Conditioner:12*, Soap Bar:6*, Bath Salts:14*, Shaving Cream:10*, Aftershave:24",
    ),
    Department(
        "Home",
        345,
        0.9,
        "Oak Brass Ceramic Glass",
        "Candle Holder:19, Candle Set:9*, Table Lamp:65, Lampshade:27, Vase:30, Serving Tray:25",
    ),
)
STYLES = ("Minimal", "Nordic", "Rustic", "Vintage", "Playful", "Bold", "Urban", "Refined")
COLOURS = ("Sand", "Slate", "Moss", "Rust", "Ivory", "Navy", "Ochre", "Plum", "Teal", "Charcoal")
BRAND_STARTS = ("Alder", "Brindle", "Corrow", "Dunmere", "Elsby", "Fennick", "Garrow", "Hollin")
BRAND_ENDS = (" Works", " Supply", " Goods")
GOODS_A_DEPARTMENT = 6


@dataclass(frozen=True)
class Catalogue:
    """Items are ordered by their kind of goods, and within it around a circle of styles."""

    goods: Indices
    style: Floats
    # Runs from g to g + 1 over the items of goods g, in steps as wide as each item is popular.
    demand: Floats
    price: Floats
    quality: Floats
    used_up: NDArray[np.bool_]
    table: pl.DataFrame

    def pick(self, goods: Indices, style: Floats) -> Indices:
        return np.minimum(np.searchsorted(self.demand, goods + style % 1, side="right"), len(self.goods) - 1)


def make_catalogue(count: int, random: np.random.Generator) -> Catalogue:
    entries = [entry.split(":") for department in DEPARTMENTS for entry in department.goods.split(", ")][
        :count
    ]
    goods = np.arange(count) * len(entries) // count
    popularity = random.lognormal(0, 1.1, count)
    share = popularity / np.bincount(goods, popularity)[goods]
    demand = np.cumsum(share)
    style = (demand - share / 2) % 1
    usual_price = np.array([float(price.rstrip("*")) for _, price in entries])
    price = np.round(np.ceil(usual_price[goods] * random.lognormal(0, 0.3, count)) - 0.05, 2)
    used_up = np.array([price.endswith("*") for _, price in entries])
    table = _describe(goods, [name for name, _ in entries], style, price, random)
    return Catalogue(goods, style, demand, price, random.normal(0, 0.5, count), used_up, table)


def _describe(
    goods: Indices, names: list[str], style: Floats, price: Floats, random: np.random.Generator
) -> pl.DataFrame:
    count, department = len(goods), goods // GOODS_A_DEPARTMENT
    brands = [start + end for start in BRAND_STARTS for end in BRAND_ENDS]
    materials = [material for entry in DEPARTMENTS for material in entry.materials.split()]
    # A brand keeps roughly to one style, so an item's text says something about who buys it.
    brand = ((style + random.normal(0, 0.03, count)) % 1 * len(brands)).astype(np.int64) % len(brands)
    parts = pl.DataFrame(
        {
            "name": pl.Series(names).gather(goods),
            "department": pl.Series([entry.name for entry in DEPARTMENTS]).gather(department),
            "material": pl.Series(materials).gather(department * 4 + random.integers(0, 4, count)),
            "colour": pl.Series(COLOURS).gather(random.integers(0, len(COLOURS), count)),
            "style": pl.Series(STYLES).gather((style * len(STYLES)).astype(np.int64)),
            "brand": pl.Series(brands).gather(brand),
            "price": price,
            "available": random.random(count) >= 0.02,
        }
    )
    title = pl.format("{} {} {}, {}", "style", "material", "name", "colour")
    edition = pl.int_range(1, pl.len() + 1).over(title)
    return parts.select(
        pl.format("SKU-{}", pl.int_range(1, count + 1).cast(pl.String).str.zfill(5)).alias("item_id"),
        pl.when(edition > 1).then(pl.format("{} No. {}", title, edition)).otherwise(title).alias("title"),
        pl.format(
            "{} from the {} range by {}: {} design in {}.",
            *(
                "name",
                "material",
                "brand",
                pl.col("style").str.to_lowercase(),
                pl.col("colour").str.to_lowercase(),
            ),
        ).alias("description"),
        pl.format("{}|{}", "department", "name").alias("categories"),
        *("brand", "colour", "style", "price", "available"),
        generated=True,
    )
