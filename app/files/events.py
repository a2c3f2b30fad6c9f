"""Checking rows of events and ratings, and turning them into batches."""

import re
from typing import Any

import numpy as np
import polars as pl
from polars import col, lit, when

from app.errors import InvalidInputError
from app.files.names import TYPE_SYNONYMS, plain
from app.files.reading import NOBODY, Reading
from app.files.rows import Rows
from app.records import UNKNOWN_TIME, EventBatch

ID_FIELDS = ("user_id", "item_id", "basket_id", "event_id", "recommendation_id")
TYPE_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
# More than this, and the column holds something else than event types.
MOST_NEW_TYPES = 50
WRITE_OFFS = "stock write-offs"


class EventChecker:
    """Gives the columns `time` and `item_id`, and whichever other fields the file has."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.summary, self.exact = reading, reading.summary, reading.layout.exact
        self.default_type = "rating"
        if reading.kind == "events":
            stated = reading.options.default_type or "purchase"
            if (default := self._type_name(stated)) is None:
                raise InvalidInputError(
                    f'"{stated}" is no event type. Pass --default-type with one such as view.'
                )
            self.default_type = default

    def __call__(self, rows: Rows) -> pl.DataFrame:
        frame = self._read_fields(rows)
        if self.reading.kind == "events":
            if "type" in frame:
                frame = self._name_types(frame)
            if not self.exact:
                frame = self._read_order_lines(frame)
            self._count_types(frame)
        self.summary.guests += frame["user_id"].null_count() if "user_id" in frame else frame.height
        self.summary.undated += int((frame["time"] == UNKNOWN_TIME).sum())
        return frame

    def _read_fields(self, rows: Rows) -> pl.DataFrame:
        reading, text = self.reading, rows.frame
        if "time_of_day" in text and "timestamp" in text:
            day = col("timestamp").str.replace(r"[ T]00:00:00$", "")
            # A workbook keeps a time of day as a time on its first day.
            clock = col("time_of_day").str.replace(r"^1899-12-3\d ", "")
            joined = when(day.str.contains(":")).then("timestamp").otherwise(day + " " + clock)
            rows.frame = text = text.with_columns(timestamp=pl.coalesce(joined, "timestamp"))
        if "user_id" in text and "basket_id" in text and not self.exact:
            rows.frame = text = text.with_columns(when(~col("user_id").is_in(NOBODY)).then("user_id"))
        frame = pl.DataFrame({field: reading.ids(rows, field) for field in ID_FIELDS if field in text})
        rows.flag(frame["item_id"].is_null(), "item_id", "the item_id is empty")
        owners = frame.select("^(user|basket)_id$")
        if all(owner.has_nulls() for owner in owners):
            guest = ", and there is no basket_id to make it a guest's" if reading.kind == "events" else ""
            nobody = owners.select(pl.all_horizontal(pl.all().is_null())).to_series()
            rows.flag(nobody, "user_id", f"the user_id is empty{guest}")

        frame = frame.with_columns(
            time=reading.times.read(rows) if "timestamp" in text else lit(UNKNOWN_TIME)
        )
        if reading.kind == "ratings":
            frame = frame.with_columns(value=reading.numbers.read(rows, "rating"))
            rows.flag(frame["value"].is_null(), "rating", "the rating is empty")
            if reading.rating_scale:
                lowest, highest = reading.rating_scale
                cause = f"the rating {{}} is outside the shop's rating_scale of {lowest:g} to {highest:g}"
                rows.flag(~frame["value"].is_between(lowest, highest), "rating", cause)
            return rows.passed(frame)
        frame = frame.with_columns(
            reading.numbers.read(rows, f).alias(f) for f in ("value", "price") if f in text
        )
        if "type" in text:
            types = text["type"]
            unusable = [name for name in types.drop_nulls().unique() if name and not self._type_name(name)]
            if unusable:
                is_rating = types.str.to_lowercase() == "rating"
                rows.flag(is_rating, "type", "it is a rating; import ratings from a file of their own")
                cause = "{} cannot name an event type; use letters, digits and _, starting with a letter"
                rows.flag(types.is_in(unusable), "type", cause)
        return rows.passed(frame.with_columns(text[field] for field in ("type", "title") if field in text))

    def _type_name(self, text: str) -> str | None:
        name = re.sub(r"[\s.:/-]+", "_", text.strip().lower())
        if name == "rating":
            return None
        if text in self.reading.event_types:
            return text
        if name not in self.reading.event_types and not self.exact:
            name = next((usual for usual, words in TYPE_SYNONYMS.items() if plain(name) in words), name)
        return name if TYPE_NAME.fullmatch(name) else None

    def _name_types(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = {
            text: self._type_name(text) or self.default_type for text in frame["type"].drop_nulls().unique()
        }
        renamed = {text: name for text, name in sorted(names.items()) if text != name}
        self.summary.renamed_types |= {text: name for text, name in renamed.items() if text}
        types = col("type").replace(renamed) if renamed else col("type")
        return frame.with_columns(types.fill_null(self.default_type))

    def _read_order_lines(self, frame: pl.DataFrame) -> pl.DataFrame:
        """An order book also records stock corrections and, as negative quantities, returns."""
        is_order_book = "type" not in self.summary.columns and self.default_type == "purchase"
        if (
            is_order_book
            and self.reading.layout.name == "table"
            and {"price", "user_id"} <= set(frame.columns)
        ):
            kept = frame.filter(~(col("user_id").is_null() & (col("price") <= 0)).fill_null(False))
            self.summary.skip(WRITE_OFFS, frame.height - kept.height)
            frame = kept
        if "value" not in frame or not (frame["value"] < 0).any():
            return frame
        kind = col("type") if "type" in frame else lit(self.default_type)
        returned = (col("value") < 0) & kind.is_in(["purchase", "return"])
        return frame.with_columns(
            type=when(returned).then(lit("return")).otherwise(kind),
            value=when(returned).then(-col("value")).otherwise("value"),
        )

    def _count_types(self, frame: pl.DataFrame) -> None:
        counts = (
            dict(frame["type"].value_counts().rows())
            if "type" in frame
            else {self.default_type: frame.height}
        )
        self.summary.returns += counts.get("return", 0)
        new = {name for name, count in counts.items() if count and name not in self.reading.event_types}
        self.summary.new_types = sorted({*self.summary.new_types, *new})
        if len(self.summary.new_types) > MOST_NEW_TYPES:
            raise InvalidInputError(
                f'the column "{self.summary.columns["type"]}" holds over {MOST_NEW_TYPES} new event types. '
                "If it holds something else, pass --column type= to leave it unread.",
                field="type",
            )


def event_batch(frame: pl.DataFrame, default_type: str) -> EventBatch:
    def listed(name: str) -> list[Any] | None:
        return frame[name].to_list() if name in frame and frame[name].null_count() < frame.height else None

    repeats = "occurrence" in frame and (frame["occurrence"] > 0).any()
    # Parts of a file without a type column get one only where they hold returns.
    types = (
        _few_names(frame["type"].fill_null(default_type))
        if "type" in frame
        else [default_type] * frame.height
    )
    return EventBatch(
        user_ids=listed("user_id") or [None] * frame.height,
        item_ids=frame["item_id"].to_list(),
        types=types,
        times=frame["time"].to_list(),
        values=listed("value"),
        prices=listed("price"),
        basket_ids=listed("basket_id"),
        event_ids=listed("event_id"),
        recommendation_ids=listed("recommendation_id"),
        occurrences=frame["occurrence"].fill_null(0).to_list() if repeats else None,
        codes=frame.select("user_code", "item_code").to_numpy().T if "item_code" in frame else None,
    )


def _few_names(column: pl.Series) -> list[str]:
    """One string for each name and not for each row, which is quicker to make and to look up."""
    names = column.unique()
    listed: list[str] = np.array(names.to_list(), object)[column.cast(pl.Enum(names)).to_physical()].tolist()
    return listed
