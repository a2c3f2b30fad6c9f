"""A chunk of rows on its way through the checks, and what was found wrong with them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from app.records import ID_PATTERN, LONGEST_ID

SHOWN_FAULTS = 5
# What databases and statistics packages write for "nothing", in a cell that cannot hold text.
NO_VALUE = frozenset({"", "-", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n"})
SHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")


class Fault(NamedTuple):
    line: int
    field: str | None
    cause: str


def quoted(text: str) -> str:
    return '"' + repr(text if len(text) <= 60 else text[:57] + "...")[1:-1] + '"'


@dataclass
class Rows:
    """`frame` has a text column for each field, and `line`. Checks flag rows; they remove none."""

    frame: pl.DataFrame
    faults: list[Fault] = field(default_factory=list)
    bad: pl.Series | None = None

    def flag(self, wrong: pl.Series, field: str | None, cause: str) -> None:
        """`cause` may hold {} for the field's text. A row is blamed for its first fault only."""
        if not wrong.any():
            return
        wrong = wrong.fill_null(False) if self.bad is None else wrong.fill_null(False) & ~self.bad
        self.bad = wrong if self.bad is None else self.bad | wrong
        for row in self.frame.filter(wrong).head(SHOWN_FAULTS).iter_rows(named=True):
            self.faults.append(
                Fault(row["line"], field, cause.replace("{}", quoted(row.get(field or "") or "")))
            )

    def flag_each(self, causes: pl.Series) -> None:
        """Flags the rows that have a cause."""
        found = pl.DataFrame({"line": self.frame["line"], "cause": causes})
        if self.bad is not None:
            found = found.filter(~self.bad)
        self.faults += [
            Fault(line, None, cause) for line, cause in found.drop_nulls().head(SHOWN_FAULTS).rows()
        ]
        self.bad = causes.is_not_null() if self.bad is None else self.bad | causes.is_not_null()

    def passed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame if self.bad is None else frame.filter(~self.bad)

    def ids(self, field: str, *, exact: bool) -> pl.Series:
        ids = self.frame[field]
        # One cheap test clears nearly every column: printable ASCII of a safe length, with no plus sign.
        if ids.str.contains(rf"^[ -*,-~]{{1,{LONGEST_ID}}}$").all() and not ids.str.starts_with("#").any():
            return ids
        self.flag(
            ids.str.len_chars() > LONGEST_ID, field, f"the {field} {{}} is over {LONGEST_ID} characters"
        )
        cause = f"the {field} {{}} holds a tab; if tabs part the cells, pass --format tsv"
        self.flag(ids.str.contains("\t", literal=True), field, cause)
        self.flag(~ids.str.contains(ID_PATTERN), field, f"the {field} {{}} holds a control character")
        if not exact:
            self.flag(
                ids.str.contains(r"^\d[.,]\d+E\+\d\d$"),
                field,
                f"a spreadsheet has rounded the {field} to {{}}; export it again with that column as text",
            )
            cause = f"the {field} is the spreadsheet error {{}}"
            self.flag(ids.is_in(SHEET_ERRORS), field, cause)
        return ids.replace("", None)
