"""Times as people and programs write them, as microseconds in UTC."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl
from polars import col, when

from app.errors import InvalidInputError
from app.files.days import readings
from app.files.rows import NO_VALUE, Rows, quoted
from app.records import DAY, LARGEST_UNIX_SECONDS, SECOND, UNKNOWN_TIME, now

ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?(Z|\+00:00|)")
CLOCK = (
    r"(?i)^(?P<before>.*?)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\b\.?)?"
    r"\s*(?:(?P<zone>(?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?|(?:Z|UTC|GMT|[CEWM]ES?[TZ]|[ECMP][SD]T|BST|JST)\b)"
    # Go follows an offset with the zone's name.
    r"(?: [A-Z]{3,5}$)?)?"
    r"(?:\s*(?:UTC|\(.*\)|\[.*\]))?(?P<after>.*)$"
)
DAY_AND_CLOCK = r"^[0-9./-]{6,10} [0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: [AP]M| [+-][0-9]{4})?$"
# ISO 8601 with no dashes or colons.
COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)(Z|[+-]\d{4})?$"
# A Unix time that a spreadsheet has shown as a large number.
GROUPED = r"^[0-9]{1,3}(?:[.,\s][0-9]{3}){2,4}$"
ZONE_HOURS = (
    *((0, "Z UTC GMT WET"), (1, "CET MEZ MET BST WEST"), (2, "CEST MESZ EET"), (3, "EEST"), (9, "JST")),
    *((-4, "EDT"), (-5, "EST CDT"), (-6, "CST MDT"), (-7, "MST PDT"), (-8, "PST")),
)
# Go's and MySQL's ways to write "never".
NO_TIME = NO_VALUE | {"0001-01-01t00:00:00z", "0000-00-00", "0000-00-00 00:00:00"}
# Spreadsheets count days, and 1970 began on this one. Counts from 1982 to 2064 are taken for dates.
SPREADSHEET_EPOCH = 25_569
SPREADSHEET_DAYS = (30_000, 60_000)
# The range of a count of seconds, milliseconds and microseconds, clear of dates written as 20260304093000.
UNIX_UNITS = (
    (10**8, LARGEST_UNIX_SECONDS, SECOND),
    (LARGEST_UNIX_SECONDS + 1, 10**13, 1000),
    (10**14 + 1, 10**17, 1),
)
EARLIEST = (date.min - date(1970, 1, 1)).days * DAY


@dataclass
class TimeReader:
    # Yields the distinct texts of the file's time column, from its start.
    all_texts: Callable[[], Iterator[pl.Series]]
    day_first: bool | None
    timezone: str | None
    order_was_given: bool
    searched: bool = False
    counts_days: bool | None = None

    def read(self, rows: Rows) -> pl.Series:
        texts = rows.frame["timestamp"]
        times = self._read_uniform(texts)
        if times is None:
            distinct = texts.drop_nulls().unique(maintain_order=True)
            times = texts.replace_strict(distinct, self._read_any(distinct, rows), default=None)
            absent = texts.str.strip_chars().str.to_lowercase().is_in(NO_TIME)
            order = {None: "", True: " with the day first", False: " with the month first"}[self.day_first]
            cause = f"{{}} is not a time{order}; write it like 2026-03-04 09:30"
            rows.flag((times.is_null() | (times < EARLIEST)) & ~absent, "timestamp", cause)
            times = pl.select(when(~absent).then(times)).to_series()
        rows.flag(times > now() + DAY, "timestamp", "the time {} is more than a day in the future")
        return times.cast(pl.Int64).fill_null(UNKNOWN_TIME)

    def _read_uniform(self, texts: pl.Series) -> pl.Series | None:
        """The quick way, for a column of Unix times or of one ISO spelling."""
        first = texts.first(ignore_nulls=True)
        if not isinstance(first, str):
            return texts.cast(pl.Int64)
        if first.isdecimal():
            counts = texts.cast(pl.Int64, strict=False)
            for least, most, unit in UNIX_UNITS if counts.null_count() == texts.null_count() else ():
                if counts.is_between(least, most).all():
                    return counts * unit
            return None
        shape = ISO.fullmatch(first)
        if not shape or not (texts.str.len_bytes() == len(first)).all() or (self.timezone and not shape[3]):
            return None
        fraction = f".%{len(shape[2]) - 1}f" if shape[2] else ""
        spelling = f"%Y-%m-%d{shape[1]}%H:%M:%S{fraction}{shape[3]}"
        # The zone is matched as plain text, which is several times quicker than parsing it.
        times = texts.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()
        return times if times.null_count() == texts.null_count() and (times > EARLIEST).all() else None

    def _read_any(self, texts: pl.Series, rows: Rows) -> pl.Series:
        parts = _split(texts)
        spelled = parts.filter(~col("is_number")).unique("day", maintain_order=True)
        days = [self._day(day, text, rows) for day, text in spelled.select("day", "text").rows()]
        zones = parts["zone"].drop_nulls().unique()
        hour, minute, second = (
            col(name).cast(pl.Int64, strict=False) for name in ("hour", "minute", "second")
        )
        is_valid = (hour < when(col("half").is_null()).then(24).otherwise(13)) & (minute < 60) & (second < 61)
        afternoon = (col("half").str.to_lowercase() == "p").cast(pl.Int64)
        hour = when(col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * afternoon)
        midnight = col("day").replace_strict(spelled["day"], pl.Series(days, dtype=pl.Date), default=None)
        local = when(is_valid).then(
            midnight.cast(pl.Int64) * DAY
            + ((hour * 60 + minute) * 60 + second) * SECOND
            + _micros(col("fraction"))
        )
        offsets = pl.Series([_offset(zone) for zone in zones], dtype=pl.Int64)
        return parts.select(
            when(col("is_number"))
            .then(self._from_number(parts.filter("is_number")["text"]))
            .when(col("zone").is_null())
            .then(self._in_zone(local))
            .otherwise(local - col("zone").replace_strict(zones, offsets, default=None).cast(pl.Int64))
        ).to_series()

    def _from_number(self, texts: pl.Series) -> pl.Expr:
        """Unix time in the unit that its size shows, or a spreadsheet's count of days."""
        ungrouped = col("text").str.replace_all(r"\D", "")
        spelling = when(col("text").str.contains(GROUPED)).then(ungrouped).otherwise("text")
        spelling = spelling.str.replace(",", ".", literal=True)
        number = spelling.cast(pl.Float64, strict=False)
        if self.counts_days is None and len(texts):
            self.counts_days = texts.to_frame().select(number.is_between(*SPREADSHEET_DAYS).all()).item()
        if self.counts_days:
            seconds = ((number - SPREADSHEET_EPOCH) * 86_400).round().cast(pl.Int64, strict=False)
            return when(number.is_between(1, 2 * SPREADSHEET_DAYS[1])).then(self._in_zone(seconds * SECOND))
        whole = spelling.str.extract(r"^(\d+)").cast(pl.Int64, strict=False)
        fraction = _micros(spelling.str.extract(r"\.(\d+)"))
        return (
            when(number <= LARGEST_UNIX_SECONDS)
            .then(whole * SECOND + fraction)
            .when(number <= LARGEST_UNIX_SECONDS * 1e3)
            .then(whole * 1000 + fraction // 1000)
            .when(number <= LARGEST_UNIX_SECONDS * 1e6)
            .then(whole)
            .otherwise(whole // 1000)
        )

    def _in_zone(self, local: pl.Expr) -> pl.Expr:
        if self.timezone is None:
            return local
        wall_clock = local.cast(pl.Datetime("us"))
        zoned = wall_clock.dt.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null")
        return zoned.to_physical()

    def _day(self, day: str, text: str, rows: Rows) -> date | None:
        if_day_first, if_month_first = readings(day)
        year_may_lead = re.match(r"\d\d-\d\d-\d\d(?!\d)", day) and not self.order_was_given
        if if_day_first == if_month_first and not (if_day_first and year_may_lead):
            return if_day_first
        if self.day_first is None and not self.searched:
            self.day_first, self.searched = self._find_order(), True
        if self.day_first is None and re.search(r"\d\. ?\d+\. ?\d", day):
            # Wherever dates are written with points, the day comes first.
            self.day_first = True
        if self.day_first is not None and not year_may_lead:
            return if_day_first if self.day_first else if_month_first
        doubt = "may start or end with its year. If it ends with it, pass"
        if if_day_first and if_month_first and not year_may_lead:
            both = " or ".join(f"{reading.day} {reading:%B}" for reading in (if_day_first, if_month_first))
            doubt = f"could be {both}. Pass"
        raise InvalidInputError(
            f"{quoted(text)} {doubt} --day-first or --month-first.",
            row=rows.frame.filter(col("timestamp").str.strip_chars() == text)["line"][0],
            field="timestamp",
        )

    def _find_order(self) -> bool | None:
        for texts in self.all_texts():
            for if_day_first, if_month_first in map(
                readings, _split(texts)["day"].unique(maintain_order=True)
            ):
                if (if_day_first is None) != (if_month_first is None):
                    return if_month_first is None
        return None


def _split(texts: pl.Series) -> pl.DataFrame:
    """Parts the clock from the day. Days are few, so each can be read in Python."""
    text = col("text")
    if texts.str.contains(DAY_AND_CLOCK).all():
        return _split_at_spaces(texts)
    clock = text.str.replace(COMPACT, "$1-$2-$3 $4:$5:$6$7").str.extract_groups(CLOCK)
    is_number = text.str.contains(rf"^[0-9]+(?:[.,][0-9]+)?$|{GROUPED}") & ~text.str.contains(
        r"^(?:19|20)\d{6}(?:\d{6})?$"
    )
    return (
        texts.str.strip_chars()
        .to_frame("text")
        .with_columns(clock=clock, is_number=is_number)
        .unnest("clock")
        .with_columns(
            col("hour", "minute", "second").fill_null("0"),
            day=pl.coalesce(col("before") + " " + col("after"), text),
        )
    )


def _split_at_spaces(texts: pl.Series) -> pl.DataFrame:
    """The same columns for the spellings of spreadsheets and shops, without a pattern's slow groups."""
    day, clock, suffix = texts.str.split_exact(" ", 2).struct.unnest()
    hour, minute, second = clock.str.split_exact(":", 2).struct.unnest()
    is_half = suffix.str.ends_with("M")
    return pl.select(
        text=texts,
        day=day,
        hour=hour,
        minute=minute,
        second=second.fill_null("0"),
        fraction=pl.lit(None, pl.String),
        half=when(is_half).then(suffix.str.head(1)),
        zone=when(~is_half).then(suffix),
        is_number=False,
    )


def _micros(fraction: pl.Expr) -> pl.Expr:
    return fraction.str.slice(0, 6).str.pad_end(6, "0").cast(pl.Int64, strict=False).fill_null(0)


def _offset(zone: str) -> int | None:
    if stated := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        minutes = int(stated[2]) * 60 + int(stated[3] or 0)
        return int(f"{stated[1]}{minutes}") * 60 * SECOND if minutes < 24 * 60 else None
    return next((hours * 3600 * SECOND for hours, zones in ZONE_HOURS if zone.upper() in zones.split()), None)
