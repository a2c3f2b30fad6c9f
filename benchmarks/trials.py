"""The top-N protocols: what each shop knows before the cut, and what its customers did afterwards."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.report import Options


class Trial(NamedTuple):
    """Frames of user, item and, if the data is dated, time. Every row is a purchase."""

    past: pl.DataFrame
    future: pl.DataFrame
    # An item file, in the columns that `nextpick import items` reads.
    catalogue: pl.DataFrame | None = None
    # An event file with all that the shop knew before the cut: guests, baskets and returns too.
    everything: pl.DataFrame | None = None

    def truths(self, *, repeats: bool) -> dict[str, list[str]]:
        """What each customer with a past went on to."""
        past = self.past.select("user", "item")
        later = self.future.join(past, on="user", how="semi")
        if not repeats:
            later = later.join(past, on=["user", "item"], how="anti")
        return dict(later.group_by("user").agg(pl.col("item").unique()).sort("user").iter_rows())

    def sampled(self, share: float) -> Trial:
        """About this share of the customers, for a trial run."""
        kept = pl.col("user").hash() % 1000 < 1000 * share
        everything = (
            None if self.everything is None else self.everything.filter(kept | pl.col("user").is_null())
        )
        return Trial(self.past.filter(kept), self.future.filter(kept), self.catalogue, everything)

    def halfway(self) -> tuple[pl.DataFrame, Trial]:
        """The earlier half of the times of each customer who came back twice, and the trial after them."""
        turn, turns = pl.col("time").rank("dense").over("user"), pl.col("time").n_unique().over("user")
        later = self.future.join(self.past, on="user", how="semi").filter(turns > 1)
        posted, rest = later.filter(turn <= turns // 2), later.filter(turn > turns // 2)
        return posted, Trial(pl.concat([self.past, posted]), rest)


def online_retail(options: Options, *, development: bool) -> Trial:
    lines = _renamed(datasets.online_retail(options))
    past, future = _by_time(lines.filter(pl.col("user").is_not_null(), pl.col("quantity") > 0), development)
    known = lines.filter(pl.col("time") < future["time"].min(), pl.col("quantity") != 0)
    kind = pl.when(pl.col("quantity") > 0).then(pl.lit("purchase")).otherwise(pl.lit("return"))
    everything = known.select("user", "item", "time", "basket", type=kind, value=pl.col("quantity").abs())
    titled = known.filter(pl.col("title").is_not_null(), pl.col("price") > 0)
    catalogue = titled.group_by("item").agg(pl.col("title").last(), pl.col("price").median()).sort("item")
    return Trial(past, future, catalogue, everything)


def movietweetings(options: Options, *, development: bool) -> Trial:
    return _liked(datasets.movietweetings(options), 7, development)


def movielens(options: Options, size: str, *, development: bool) -> Trial:
    return _liked(datasets.movielens(options, size), 4, development)


def gowalla(options: Options, *, development: bool) -> Trial:
    """For development, a fifth of each user's training rows is held out, as in the published split."""
    rows = datasets.gowalla(options)
    held = pl.int_range(pl.len()).over("user") < (pl.len().over("user") / 5).round()
    if development:
        rows = rows.with_columns(held=held)
    else:
        test = datasets.gowalla(options, "test")
        rows = pl.concat([rows.with_columns(held=False), test.with_columns(held=True)])
    return Trial(*_parted(_renamed(rows), pl.col("held")))


def beauty(options: Options, *, development: bool) -> Trial:
    """Each user's last item is held out; for development, the one before it."""
    rows = datasets.sequences(options.data / "beauty/sequences.txt.gz")
    attributes = json.loads((options.data / "beauty/attributes.json").read_text())
    tags = {item: [f"tag {tag}" for tag in tags] for item, tags in attributes.items()}
    rows = _renamed(rows.with_columns(categories=pl.Series([tags.get(item, []) for item in rows["item"]])))
    catalogue = rows.select("item", "categories").unique("item").sort("item")
    is_last = pl.int_range(pl.len()).over("user") == pl.len().over("user") - 1
    rows = rows.filter(~is_last) if development else rows
    return Trial(*_parted(rows.sort("user", maintain_order=True), is_last), catalogue)


TRIALS: dict[str, Callable[..., Trial]] = {
    "Online Retail": online_retail,
    "MovieTweetings": movietweetings,
    "MovieLens 1M": partial(movielens, size="1m"),
    "Gowalla": gowalla,
    "Beauty": beauty,
}


def _liked(ratings: pl.DataFrame, least: int, development: bool) -> Trial:
    return Trial(*_by_time(_renamed(ratings.filter(pl.col("rating") >= least)), development))


def _by_time(events: pl.DataFrame, development: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cut is at 90%. For development it is at 80%, and the last tenth does not exist."""
    events = events.sort("time", maintain_order=True)
    early, cut = (events["time"][len(events) * tenths // 10] for tenths in (8, 9))
    if development:
        events, cut = events.filter(pl.col("time") < cut), early
    return _parted(events, pl.col("time") >= cut)


def _parted(rows: pl.DataFrame, held: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    columns = [name for name in ("user", "item", "time") if name in rows.columns]
    return rows.filter(~held).select(columns), rows.filter(held).select(columns)


def _renamed(rows: pl.DataFrame) -> pl.DataFrame:
    """With shuffled ids, whose order tells nothing."""
    random = np.random.default_rng(0)
    for column in ("user", "item"):
        ids = rows[column].drop_nulls().unique().sort()
        shuffled = [f"{column[0]}{number}" for number in random.permutation(len(ids))]
        rows = rows.with_columns(pl.col(column).replace_strict(ids, shuffled, default=None))
    return rows
