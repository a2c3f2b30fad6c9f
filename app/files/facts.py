"""What order lines say about their items: the commonest title and the median price.

Single lines cannot be trusted: they carry notes such as "smashed", and discounts.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars import col

from app.records import Item

LONGEST_TITLE = 4096
# About how many bytes of tallies are merged at a time.
TALLY_BYTES = 256 << 20
ITEMS_A_LIST = 1000


def tally_facts(lines: pl.DataFrame, folder: Path, chunk: int) -> None:
    if "title" not in lines and "price" not in lines:
        return
    title = col("title").str.strip_chars() if "title" in lines else pl.lit(None, pl.String)
    price = col("price") if "price" in lines else pl.lit(None, pl.Float64)
    lines.select("item_id", title=title, price=price).group_by("item_id", "title", "price").len().select(
        "item_id",
        pl.when(col("title").str.len_chars().is_between(1, LONGEST_TITLE)).then("title"),
        pl.when(col("price") > 0).then("price"),
        col("len").cast(pl.Int64),
    ).write_ipc(folder / f"facts-{chunk}.arrow")


def read_facts(folder: Path) -> Iterator[list[Item]]:
    paths = sorted(folder.glob("facts-*.arrow"))
    if not paths:
        return
    shares = sum(path.stat().st_size for path in paths) // TALLY_BYTES + 1
    for share in range(shares):
        tallies = pl.scan_ipc(paths, glob=False).filter(col("item_id").hash() % shares == share).collect()
        titles = (
            _totals(tallies, "title")
            .sort("len", "title", descending=[True, False])
            .unique("item_id", keep="first")
            .drop("len")
        )
        reached, half = col("len").cum_sum(), col("len").sum() / 2
        median = (
            col("price").filter(reached >= half).first() + col("price").filter(reached > half).first()
        ) / 2
        prices = _totals(tallies, "price").sort("price").group_by("item_id").agg(median)
        facts = titles.join(prices, on="item_id", how="full", coalesce=True).sort("item_id")
        for part in facts.iter_slices(ITEMS_A_LIST):
            yield [_item(*row) for row in part.select("item_id", "title", "price").rows()]


def _totals(tallies: pl.DataFrame, fact: str) -> pl.DataFrame:
    return tallies.drop_nulls(fact).group_by("item_id", fact).agg(col("len").sum())


def _item(item_id: str, title: str | None, price: float | None) -> Item:
    item = Item(item_id=item_id)
    if title is not None:
        item["title"] = title
    if price is not None:
        item["attributes"] = {"price": round(price, 6)}
    return item
