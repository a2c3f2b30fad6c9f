"""What a shop tells nextpick, in the forms that every layer shares."""

import time
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import compress
from typing import Annotated, Any, Literal, NotRequired, Required, Self, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    PlainValidator,
    StrictBool,
    StrictInt,
    StringConstraints,
    WithJsonSchema,
    with_config,
)
from pydantic_core import CoreSchema, core_schema

RecordKind = Literal["events", "ratings", "items"]

# Times are microseconds since 1970 in UTC.
SECOND = 1_000_000
DAY = 86_400 * SECOND
UNKNOWN_TIME = -(1 << 60)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST_TIME = -25_567 * DAY
_MICROSECOND = timedelta(microseconds=1)
# A larger Unix time is in milliseconds: as seconds it would lie past the year 5000.
LARGEST_UNIX_SECONDS = 100_000_000_000
# Quantities, prices and ratings must survive float32 arithmetic.
LARGEST_NUMBER = 1e12

ID_PATTERN = r"^[^\x00-\x1f\x7f-\x9f]*$"
LONGEST_ID = 256
GUEST = -1


class Kind(IntEnum):
    """The stored numbers of the built-in event types. A shop's own follow from FIRST_CUSTOM_KIND."""

    RATING = 0
    VIEW = 1
    CLICK = 2
    DWELL = 3
    DOWNLOAD = 4
    WISHLIST = 5
    CART = 6
    PURCHASE = 7
    DISLIKE = 8
    RETURN = 9


FIRST_CUSTOM_KIND = 16

# One stored event or rating. `basket` is a hash of the basket id, 0 for none; `value` is NaN for none.
# Not flagged as aligned, though it is: a saved array loses the flag, and numba would take it for another type.
EVENT = np.dtype(
    [("time", "i8"), ("basket", "i8"), ("user", "i4"), ("item", "i4"), ("value", "f4"), ("kind", "i4")]
)
Events = NDArray[np.void]


def now() -> int:
    return time.time_ns() // 1000


def format_time(moment: int) -> str | None:
    if moment == UNKNOWN_TIME:
        return None
    return (EPOCH + timedelta(microseconds=int(moment))).isoformat().replace("+00:00", "Z")


def parse_time(given: object) -> int:
    """ISO 8601, in UTC unless it names a zone, or Unix seconds or milliseconds."""
    try:
        if type(given) is int:
            moment = given * (SECOND if given < LARGEST_UNIX_SECONDS else 1000)
        elif type(given) is str and not (len(given) > 8 and given.replace(".", "", 1).isdigit()):
            parsed = datetime.fromisoformat(given.upper())
            moment = ((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)) - EPOCH) // _MICROSECOND
        elif isinstance(given, str | float):
            moment = round((number := float(given)) * (SECOND if number < LARGEST_UNIX_SECONDS else 1000))
        else:
            raise ValueError
    except ValueError, OverflowError:
        raise ValueError(
            "Give ISO 8601, such as 2026-03-04T09:30:00Z, or Unix seconds or milliseconds"
        ) from None
    if moment > time.time_ns() // 1000 + DAY:
        raise ValueError("This time is more than a day ahead. Check the sender's clock and unit")
    if moment < EARLIEST_TIME:
        raise ValueError("This time is before 1900. Leave it out if it is not known")
    return moment


def _id_schema(_source: Any, _handler: GetCoreSchemaHandler) -> CoreSchema:
    text = core_schema.str_schema(min_length=1, max_length=LONGEST_ID, pattern=ID_PATTERN, strict=True)
    integer = core_schema.no_info_after_validator_function(str, core_schema.int_schema(strict=True))
    return core_schema.union_schema(
        [text, integer],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=(
            f"An id is text of 1 to {LONGEST_ID} characters with no control characters, "
            "or a whole number of up to 19 digits"
        ),
    )


Id = Annotated[str, GetPydanticSchema(_id_schema)]
Number = Annotated[float, Field(strict=True, ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, allow_inf_nan=False)]
Timestamp = Annotated[int, PlainValidator(parse_time, json_schema_input_type=str | float)]
# The name of a model, a scenario or a set: safe in a path.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Line = Annotated[str, StringConstraints(max_length=4096)]


# OpenAPI would state the bounds as floats, which client generators cannot read back as integers.
def one_fault(cure: str) -> GetPydanticSchema:
    """For a union: one message, in place of one for each of its members."""

    def schema(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.custom_error_schema(handler(source), "one_of", custom_error_message=cure)

    return GetPydanticSchema(schema)


WholeNumber = Annotated[
    StrictInt, Field(ge=-(2**63), lt=2**63), WithJsonSchema({"type": "integer", "format": "int64"})
]
Attribute = Annotated[
    StrictBool
    | WholeNumber
    | Annotated[float, Field(strict=True, allow_inf_nan=False)]
    | Line
    | Annotated[list[Line], Field(max_length=1000)],
    one_fault("Give a number, true, false, text of up to 4,096 characters, or up to 1,000 such texts"),
]


@with_config(ConfigDict(extra="forbid"))
class ItemFields(TypedDict, total=False):
    """Fields left out stay as they are; null clears a field or one attribute. A price is an attribute."""

    title: Line | None
    description: Annotated[str, StringConstraints(max_length=100_000)] | None
    categories: Annotated[list[Line], Field(max_length=200)] | None
    attributes: Annotated[dict[Id, Attribute | None], Field(max_length=500)] | None
    url: Line | None
    image_url: Line | None
    group_id: Id | None
    available: NotRequired[StrictBool]
    ignored: NotRequired[StrictBool]


class Item(ItemFields, total=False):
    item_id: Required[Id]


@with_config(ConfigDict(extra="forbid"))
class Event(TypedDict, total=False):
    """Needs a `user_id`, or a `basket_id` for a guest. `value` is a quantity, or seconds for a dwell."""

    user_id: Id | None
    item_id: Required[Id]
    type: Required[Annotated[str, StringConstraints(max_length=64)]]
    value: Annotated[float, Field(strict=True, ge=0, le=LARGEST_NUMBER)] | None
    price: Number | None
    timestamp: Timestamp | None
    basket_id: Id | None
    event_id: Id | None
    recommendation_id: Id | None


@with_config(ConfigDict(extra="forbid"))
class Rating(TypedDict):
    user_id: Id
    item_id: Id
    rating: Number
    timestamp: NotRequired[Timestamp | None]


@dataclass(frozen=True, slots=True)
class EventBatch:
    """Checked events as columns, under the shop's own ids. A column that no row fills is None.

    A batch of ratings has the type "rating" in every row, with the rating as its value.
    """

    user_ids: list[str | None]
    item_ids: list[str]
    types: list[str]
    times: list[int]
    values: list[float | None] | None = None
    prices: list[float | None] | None = None
    basket_ids: list[str | None] | None = None
    event_ids: list[str | None] | None = None
    recommendation_ids: list[str | None] | None = None
    # How many earlier rows of the same request or file have the same content: user, item, type, time,
    # value, price and basket. Rows with an event id have 0.
    occurrences: list[int] | None = None
    # The time given to the rows that came without one; a retry gets another, so it is not content.
    stamp: int | None = None
    # 2 × rows, in a file's batches: rows with the same first code have the same user, and with the same
    # second one the same item.
    codes: NDArray[np.int64] | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.item_ids)

    @property
    def holds_ratings(self) -> bool:
        return self.types[:1] == ["rating"]

    def __getitem__(self, rows: slice | list[bool]) -> Self:
        kept: Any = {
            part.name: column[rows] if isinstance(rows, slice) else list(compress(column, rows))
            for part in fields(self)
            if isinstance(column := getattr(self, part.name), list)
        }
        return replace(self, **kept, codes=None if self.codes is None else self.codes[:, rows])
