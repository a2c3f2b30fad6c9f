"""One file, read as rows of named fields. Spooling and previewing both start here."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from app.errors import InvalidInputError, TooLargeError
from app.files.ahead import one_ahead
from app.files.escaping import read_cells
from app.files.headers import HeaderFinder
from app.files.numbers import NumberReader, readings
from app.files.options import ImportOptions
from app.files.rows import SHOWN_FAULTS, Fault, Rows
from app.files.summary import Summary
from app.files.times import TimeReader
from app.files.unpacking import open_table
from app.records import RecordKind

NUMBER_FIELDS = ("value", "price", "rating", "sale_price")
BAD_ROWS = "bad rows"
FOOTER = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt(summe)?:?|```", re.IGNORECASE)
# How exports write a guest's missing customer id.
NOBODY = ("NULL", "null", "\\N", "NA", "N/A", "#N/A", "NaN", "nan", "None")
WHOLE_FLOAT = r"^(0|[1-9][0-9]{0,14})\.0$"


class Reading:
    def __init__(
        self,
        source: Path,
        *,
        name: str,
        kind: RecordKind,
        options: ImportOptions,
        event_types: Collection[str],
        scratch: Path,
        max_bytes: int,
        rating_scale: Sequence[float] | None,
    ) -> None:
        self.name, self.kind, self.options, self.scratch = name, kind, options, scratch
        self.event_types, self.rating_scale = event_types, rating_scale
        self.unit = "line"
        self._holds_floats: dict[str, bool] = {}
        finder = HeaderFinder(kind, options, event_types)
        with self.naming_the_file():
            self.table = table = open_table(
                source, name=name, options=options, finder=finder, scratch=scratch, max_bytes=max_bytes
            )
            self.unit = table.unit
            self.layout, self.positions = finder.map_columns(table)
        others = {n: header for n, header in enumerate(table.headers) if n not in self.positions.values()}
        if kind == "items" and self.layout.other_columns_are_attributes and table.unnamed_rows is None:
            for position, header in others.items():
                if attribute := "_".join(header.lower().split()):
                    self.positions.setdefault(f"attributes.{attribute}", position)
        self.summary = Summary(
            kind=kind,
            format=table.format,
            layout=self.layout.name,
            columns={field: table.headers[position] for field, position in self.positions.items()},
            ignored_columns=[h for n, h in others.items() if h and n not in self.positions.values()],
            encoding=table.encoding,
            delimiter=table.delimiter,
            sheet=table.sheet,
        )
        self.numbers = NumberReader(
            partial(self.distinct_texts, NUMBER_FIELDS),
            options.decimal_comma,
            point_is_certain=not table.is_spreadsheet or (self.layout.exact and table.delimiter != ";"),
            point_is_likely=table.delimiter in (None, ",", "::", " "),
        )
        self.times = TimeReader(
            partial(self.distinct_texts, ("timestamp",)),
            options.day_first,
            options.timezone,
            order_was_given=options.day_first is not None,
        )

    def checked(self, check: Callable[[Rows], pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, float]]:
        """The good rows in file order, with the share of the file read. Keeps `summary` up to date."""
        faults: list[Fault] = []
        with self.naming_the_file():
            for frame, done in one_ahead(self._cells(self.positions)):
                rows = Rows(self._apply_layout(self._drop_filler(frame)))
                if "fault" in rows.frame:
                    rows.flag_each(rows.frame["fault"])
                good = check(rows)
                faults = sorted([*faults, *rows.faults], key=lambda fault: fault.line)[:SHOWN_FAULTS]
                self.summary.skip(BAD_ROWS, 0 if rows.bad is None else int(rows.bad.sum()))
                self.summary.rows += good.height
                if faults and not self.options.skip_bad_rows:
                    break
                yield good, done
        self.summary.bad_rows = [f"{self.unit} {fault.line}: {fault.cause}" for fault in faults]
        self.summary.day_first, self.summary.decimal_comma = self.times.day_first, self.numbers.decimal_comma
        if faults and not (self.options.skip_bad_rows and self.summary.rows):
            more = " More bad rows follow." if self.summary.skipped[BAD_ROWS] > len(faults) else ""
            cure = (
                "No row is good"
                if self.options.skip_bad_rows
                else "Correct the file, or pass --skip-bad-rows"
            )
            named = f"; {self.unit} ".join(
                f"{fault.line}: {'the same' if n and fault.cause == faults[n - 1].cause else fault.cause}"
                for n, fault in enumerate(faults)
            )
            raise InvalidInputError(
                f"{self.name}, {self.unit} {named}.{more} {cure}.",
                row=faults[0].line,
                field=faults[0].field,
            )

    def ids(self, rows: Rows, field: str) -> pl.Series:
        """pandas writes 17850 as 17850.0 throughout a column of whole numbers in which one is missing."""
        ids = rows.ids(field, exact=self.layout.exact)
        if self.layout.exact or not ids.str.ends_with(".0").any():
            return ids
        if field not in self._holds_floats:
            columns = (texts.filter(~texts.is_in(NOBODY)) for texts in self.distinct_texts((field,)))
            self._holds_floats[field] = all(texts.str.contains(WHOLE_FLOAT).all() for texts in columns)
        # A layout may fill an empty cell from another column, such as a product's name.
        return ids.str.replace(WHOLE_FLOAT, "$1") if self._holds_floats[field] else ids

    def distinct_texts(self, fields: Collection[str]) -> Iterator[pl.Series]:
        """A further pass over the file, for questions that only all of it can settle."""
        positions = {field: n for field, n in self.positions.items() if field in fields}
        for frame, _ in self._cells(positions):
            for field in positions:
                yield frame[field].drop_nulls().unique(maintain_order=True)

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (InvalidInputError, TooLargeError) as error:
            place = f", {self.unit} {error.row}" if error.row else ""
            raise type(error)(
                f"{self.name}{place}: {error.detail}", row=error.row, field=error.field
            ) from error

    def _cells(self, positions: dict[str, int]) -> Iterator[tuple[pl.DataFrame, float]]:
        for frame, done in self.table.chunks():
            if done >= 1 and self.table.is_spreadsheet and not self.layout.exact:
                frame = self._drop_footer(frame)
            columns = [frame[str(position)].alias(field) for field, position in positions.items()]
            if self.table.is_spreadsheet:
                columns = [read_cells(column) for column in columns]
            yield pl.DataFrame([*columns, *frame.select("line", "^fault$")]), done

    def _drop_footer(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A last row with a word such as Total, then only sums and gaps."""
        for place, row in reversed(list(enumerate(frame.tail(5).drop("line", "^fault$").rows()))):
            if filled := [cell.strip() for cell in row if cell and cell.strip()]:
                only_sums = len(filled) < len(row) and all(any(readings(c)) or c == "0" for c in filled[1:])
                if not (only_sums and FOOTER.fullmatch(filled[0])):
                    break
                self.summary.skipped["footer rows"] = 1
                return frame.head(max(frame.height - 5, 0) + place)
        return frame

    def _drop_filler(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Empty rows, and the header again where exports were joined into one file."""
        fields = [field for field in frame.columns if field != "line"]
        if all(frame[field].has_nulls() for field in fields):
            filled = frame.filter(pl.any_horizontal(pl.col(field).is_not_null() for field in fields))
            self.summary.skip("empty rows", frame.height - filled.height)
            frame = filled
        if self.table.is_spreadsheet and self.table.unnamed_rows is None:
            repeats = [frame[field] == header for field, header in self.summary.columns.items()]
            if all(repeat.any() for repeat in repeats):
                is_header = pl.select(pl.all_horizontal(repeats).fill_null(False)).to_series()
                self.summary.skip("repeated headers", int(is_header.sum()))
                frame = frame.filter(~is_header)
        return frame

    def _complete(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Adds what the layout's expressions may ask for."""
        return frame.with_columns(
            *(pl.col(field).fill_null(word) for field, word in self.layout.blanks.items() if field in frame),
            *(pl.lit(None, pl.String).alias(field) for field in self.layout.columns if field not in frame),
        )

    def _apply_layout(self, frame: pl.DataFrame) -> pl.DataFrame:
        layout = self.layout
        if not layout.derived and "status" not in frame:
            return frame
        frame = self._complete(frame)
        # Which rows are bare is judged before they inherit anything.
        frame = frame.with_columns(**layout.skips)
        if layout.family is not None:
            frame = frame.with_columns(family=layout.family)
            wanted = pl.col("family").is_in(frame["family"].unique().implode())
            shared = self._families.filter(wanted).group_by("family").agg(pl.all().drop_nulls().first())
            frame = frame.join(
                shared.collect(), on="family", how="left", suffix=" shared", maintain_order="left"
            )
            frame = frame.with_columns(
                pl.coalesce(name, f"{name} shared") for name in layout.shared if f"{name} shared" in frame
            )
        for reason, applies in layout.skips.items():
            kept = frame.filter(~(pl.col(reason) | applies))
            self.summary.skip(reason, frame.height - kept.height)
            frame = kept
        return frame.with_columns(**layout.derived)

    @cached_property
    def _families(self) -> pl.LazyFrame:
        """What each family shares, kept on disk: its rows may lie anywhere in the file."""
        paths: list[Path] = []
        for frame, _ in self._cells(self.positions):
            paths.append(self.scratch / f"families-{len(paths)}.arrow")
            shared = self._complete(frame).select(family=self.layout.family, **self.layout.shared)
            shared.group_by("family").agg(pl.all().drop_nulls().first()).write_ipc(paths[-1])
        return pl.scan_ipc(paths, glob=False)
