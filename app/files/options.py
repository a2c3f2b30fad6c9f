"""What a user can say about a file when its own content does not say enough."""

from typing import Literal
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator

FileFormat = Literal["csv", "tsv", "dat", "json", "jsonl", "parquet", "xlsx"]
ExportFormat = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
ExportKind = Literal["events", "ratings", "items", "recommendations"]


class ImportOptions(BaseModel):
    """How to read a file. Whatever is left out is worked out from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: FileFormat | None = Field(None, description="The file's format; dat has :: between its columns.")
    columns: dict[str, str] = Field(
        default_factory=dict,
        description="The column of each field, by name or by number from 1. An empty name leaves it unread.",
    )
    header: bool | None = Field(None, description="Whether the table has a row of column names.")
    delimiter: str | None = Field(
        None, pattern=r"^(::|[\t !#-~])$", description="The character between the columns of a text table."
    )
    quotes: bool = Field(True, description="Whether double quotes enclose cells, or are plain text.")
    encoding: str | None = Field(None, description="The text encoding, such as utf-8 or cp1252.")
    sheet: str | None = Field(None, description="The sheet of a workbook, by name or by number from 1.")
    day_first: bool | None = Field(None, description="Whether 03/04/2026 is 3 April, not 4 March.")
    decimal_comma: bool | None = Field(None, description="Whether 1,234 is a little over one, not over 1000.")
    timezone: str | None = Field(
        None, description="The zone of times that name none, such as Europe/Berlin. The default is UTC."
    )
    default_type: str | None = Field(
        None, description="The type of events that have none: purchase if unset."
    )
    skip_bad_rows: bool = Field(False, description="Skip and count bad rows instead of refusing the file.")
    mark_missing_unavailable: bool = Field(
        False, description="Mark the items that a catalogue file lacks as unavailable."
    )

    @field_validator("timezone")
    @classmethod
    def _require_known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in available_timezones() - {"localtime", "Factory"}:
            raise ValueError("name a zone such as Europe/Berlin or America/New_York")
        return zone
