"""The public data sets as frames of user, item and, where they have them, time (microseconds) and rating."""

import gzip
from pathlib import Path

import polars as pl

from benchmarks.report import Options


def _rating_table(source: Path | bytes) -> pl.DataFrame:
    schema = {"user": pl.String, "item": pl.String, "rating": pl.Float64, "time": pl.Int64}
    frame = pl.read_csv(source, separator="\t", has_header=False, schema=schema)
    return frame.with_columns(pl.col("time") * 1_000_000)


def movielens(options: Options, size: str) -> pl.DataFrame:
    return _rating_table(options.movielens / f"ml-{size}.tsv")


def movietweetings(options: Options) -> pl.DataFrame:
    packed = (options.data / "movietweetings/ratings.dat.gz").read_bytes()
    return _rating_table(gzip.decompress(packed).replace(b"::", b"\t"))


def online_retail(options: Options) -> pl.DataFrame:
    """Every line, with guests (no user) and returns (a negative quantity)."""
    return pl.read_csv(options.data / "online-retail/orders.csv.gz", infer_schema=False).select(
        user="CustomerID",
        item="StockCode",
        time=pl.col("InvoiceDate").str.to_datetime(time_unit="us").cast(pl.Int64),
        basket="InvoiceNo",
        quantity=pl.col("Quantity").cast(pl.Int64),
        price=pl.col("UnitPrice").cast(pl.Float64),
        title="Description",
    )


def sequences(path: Path) -> pl.DataFrame:
    """A file in which a line is a user followed by items."""
    with gzip.open(path, "rt") as lines:
        rows = [(user, item) for user, *items in map(str.split, lines) for item in items]
    return pl.DataFrame(rows, schema=["user", "item"], orient="row")


def gowalla(options: Options, part: str = "train") -> pl.DataFrame:
    """Shuffled, because the order of the published rows leaks the answer."""
    return sequences(options.data / f"gowalla/{part}.txt.gz").sample(fraction=1, shuffle=True, seed=0)
