"""What an import found, for people and for programs."""

from dataclasses import dataclass, field


@dataclass
class Summary:
    kind: str
    format: str
    layout: str
    # The column that each field was read from.
    columns: dict[str, str]
    ignored_columns: list[str]
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    # The rows to store; `guests`, `returns` and `undated` are among them, `skipped` are not.
    rows: int = 0
    guests: int = 0
    returns: int = 0
    undated: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    # The first few rows skipped as bad, each with its line and cause.
    bad_rows: list[str] = field(default_factory=list)
    new_types: list[str] = field(default_factory=list)
    renamed_types: dict[str, str] = field(default_factory=dict)
    # Null where the file never raised the question.
    day_first: bool | None = None
    decimal_comma: bool | None = None

    def skip(self, reason: str, count: int) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count
