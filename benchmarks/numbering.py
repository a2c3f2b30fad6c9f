"""A frame of users and items as the data that algorithms are fitted on."""

import numpy as np
import polars as pl

from app.algorithms.data import Dataset
from app.algorithms.feedback import Feedback
from app.records import EVENT, UNKNOWN_TIME, Kind


def numbered(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns((pl.col("user", "item").rank("dense") - 1).cast(pl.Int32))


def as_dataset(frame: pl.DataFrame) -> Dataset:
    """A numbered frame's rows as ratings if it has that column, and otherwise as purchases."""
    events = np.zeros(len(frame), EVENT)
    events["user"], events["item"] = frame["user"], frame["item"]
    events["time"] = frame.get_column("time", default=UNKNOWN_TIME)
    events["value"] = frame.get_column("rating", default=np.nan)
    events["kind"] = Kind.RATING if "rating" in frame.columns else Kind.PURCHASE
    users, items = int(events["user"].max()) + 1, int(events["item"].max()) + 1
    events = events[np.lexsort((events["time"], events["user"]))]
    return Dataset(Feedback().interpret(events, np.arange(items, dtype=np.int32), users), users, items)
