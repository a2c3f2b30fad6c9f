"""Text in spreadsheet cells: it cannot run as a formula, and it reads back as it was.

Text that starts like a formula gets an apostrophe in front. Text that is empty, or starts or ends with
white space, gets one on both sides, because cells are trimmed on reading. Both tests look past
apostrophes, so they give the same answer before and after, which makes the escape reversible.
"""

import polars as pl

_FORMULA = r"^'*[=+\-@＝＋－＠]"
# The workbook writer would take text that starts with <r> for its own markup.
_LOOSE = r"^'*(?:\s|<r>)|\s'*$|^'*$"


def escape(text: pl.Expr) -> pl.Expr:
    return (
        pl.when(text.str.contains(_LOOSE))
        .then("'" + text + "'")
        .when(text.str.contains(_FORMULA))
        .then("'" + text)
        .otherwise(text)
    )


def read_cells(cells: pl.Series) -> pl.Series:
    """Trims cells, makes the empty ones null, and undoes `escape`."""
    cells = cells.str.strip_chars()
    if not cells.str.starts_with("'").any():
        return cells.replace("", None) if (cells == "").any() else cells
    text = pl.col("text")
    wrapped = text.str.contains(r"(?s)^'.*'$") & text.str.contains(_LOOSE)
    return (
        cells.to_frame("text")
        .select(
            pl.when(wrapped)
            .then(text.str.strip_prefix("'").str.strip_suffix("'"))
            .when(text.str.contains(_FORMULA))
            .then(text.str.strip_prefix("'"))
            .when(text != "")
            .then(text)
            .alias(cells.name)
        )
        .to_series()
    )
