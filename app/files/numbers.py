"""Numbers as people write them: 12.50, 12,50, 1 234,50 €, (3)."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from app.errors import InvalidInputError
from app.files.rows import NO_VALUE, Rows, quoted
from app.records import LARGEST_NUMBER

CURRENCY = re.compile(
    r"(?:US|R|A|C)?[$€£¥₹₽₩₺]|\b(?:EUR|USD|GBP|CHF|CAD|AUD|JPY|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
)
GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
# Unless three digits follow it, a single mark can only be the decimal one.
CLEAR = r"^-?[0-9]{1,15}(?:[.,](?:[0-9]{1,2}|[0-9]{4,20}))?$"
SWAP_MARKS = str.maketrans(",.", ".,")


def readings(text: str) -> tuple[float | None, float | None]:
    """The number if the decimal mark is a point, and if it is a comma."""
    text = unicodedata.normalize("NFKC", text) if len(text) < 100 else ""
    text = GROUPING.sub("", CURRENCY.sub("", text)).replace("−", "-").strip()
    negative = re.fullmatch(r"-\s*(.*)|\((.*)\)|(.*)-", text)
    digits = "".join(negative.groups("")).strip() if negative else text.removeprefix("+")

    def read(spelling: str) -> float | None:
        if not (WITH_POINT.fullmatch(spelling) and re.match(r"\.?\d", spelling)):
            return None
        return float(spelling.replace(",", "")) * (-1 if negative else 1)

    return read(digits), read(digits.translate(SWAP_MARKS))


@dataclass
class NumberReader:
    # Yields the distinct texts of the file's number columns, from its start.
    all_texts: Callable[[], Iterator[pl.Series]]
    decimal_comma: bool | None
    # In typed formats, 1.234 can only be a little over one.
    point_is_certain: bool
    # The same holds in workbooks and where commas part the cells, unless the file shows otherwise.
    point_is_likely: bool
    searched: bool = False

    def read(self, rows: Rows, field: str) -> pl.Series:
        texts = rows.frame[field]
        numbers = texts.cast(pl.Float64, strict=False)
        is_plain = numbers.null_count() == texts.null_count() and numbers.is_finite().all()
        if not is_plain or self._may_group_by_points(texts):
            numbers = self._read_any(texts, rows, field)
            absent = texts.str.strip_chars().str.to_lowercase().is_in(NO_VALUE)
            rows.flag(numbers.is_null() & ~absent, field, f"the {field} {{}} is not a number")
        rows.flag(numbers.abs() > LARGEST_NUMBER, field, f"the {field} {{}} is beyond {LARGEST_NUMBER:,.0f}")
        return numbers

    def _read_any(self, texts: pl.Series, rows: Rows, field: str) -> pl.Series:
        is_clear = texts.str.contains(CLEAR)
        clear = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        others = texts.filter(~is_clear).unique(maintain_order=True)
        values = pl.Series([self._read_one(text, rows, field) for text in others], dtype=pl.Float64)
        read = texts.replace_strict(others, values, default=None, return_dtype=pl.Float64)
        return clear.zip_with(is_clear.fill_null(False), read.cast(pl.Float64))

    def _may_group_by_points(self, texts: pl.Series) -> bool:
        if self.point_is_certain or self.decimal_comma is False:
            return False
        return bool(texts.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").any())

    def _read_one(self, text: str, rows: Rows, field: str) -> float | None:
        with_point, with_comma = readings(text)
        if with_point is None or with_comma is None or with_point == with_comma:
            return with_comma if with_point is None else with_point
        if "." in text and self.point_is_certain:
            return with_point
        if self.decimal_comma is None and not self.searched:
            self._find_decimal_mark()
        if self.decimal_comma is None and not ("." in text and self.point_is_likely):
            raise InvalidInputError(
                f"{quoted(text)} could be {with_comma:g} or {with_point:g}. "
                "Pass --decimal-comma or --decimal-point.",
                row=rows.frame.filter(pl.col(field) == text)["line"][0],
                field=field,
            )
        return with_comma if self.decimal_comma else with_point

    def _find_decimal_mark(self) -> None:
        """The numbers that can be read one way only settle it, if they agree."""
        commas = {
            with_point is None
            for texts in self.all_texts()
            for with_point, with_comma in map(readings, texts.filter(texts.str.contains("[.,]")))
            if (with_point is None) != (with_comma is None)
        }
        self.searched = True
        if len(commas) == 1:
            self.decimal_comma = commas.pop()
        elif commas:
            self.point_is_likely = False
