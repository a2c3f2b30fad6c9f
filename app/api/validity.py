"""/v1/validity. Values travel only in bodies, and no error repeats one."""

from typing import Annotated, Any, Self, TypedDict

import orjson
from fastapi import Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from app.api import routing
from app.api.bodies import check_length
from app.api.routing import CurrentShop, needs
from app.api.schemas import Accepted, Deleted
from app.records import Id, Name
from app.shop.validity import SetFacts
from app.validity.bloom import LOWEST_ERROR_RATE, MOST_BITS, MOST_HASHES

router = routing.router("Validity sets")


def _whole(given: object) -> object:
    """1e6 is a natural way to write a size."""
    return int(given) if isinstance(given, float) and given.is_integer() else given


class Shape(BaseModel):
    """`capacity` and `error_rate` for a filter that grows when full, or `bits` and `hashes` for a fixed one."""

    model_config = ConfigDict(extra="forbid")

    capacity: Annotated[int, Field(strict=True, ge=1, le=MOST_BITS), BeforeValidator(_whole)] | None = None
    error_rate: Annotated[float, Field(strict=True, ge=LOWEST_ERROR_RATE, le=0.5)] | None = None
    bits: Annotated[int, Field(strict=True, ge=1, le=MOST_BITS), BeforeValidator(_whole)] | None = None
    hashes: Annotated[int, Field(strict=True, ge=1, le=MOST_HASHES), BeforeValidator(_whole)] | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if set(self.model_dump(exclude_none=True)) not in ({"capacity", "error_rate"}, {"bits", "hashes"}):
            raise ValueError("Give either capacity and error_rate, or bits and hashes")
        return self


class Values(BaseModel):
    model_config = ConfigDict(extra="forbid")

    values: list[Id] = Field(description="Text of 1 to 256 characters, or whole numbers. Compared exactly.")

    @model_validator(mode="before")
    @classmethod
    def _names_no_unknown_field(cls, given: Any) -> Any:
        # The usual error would name the field, which may be a value in the wrong place.
        if isinstance(given, dict) and given.keys() - cls.model_fields.keys():
            raise ValueError(f"The body has an unknown field. It takes: {', '.join(cls.model_fields)}")
        return given


class Check(Values):
    confirm: StrictBool = Field(
        True, description="False gives the filter's own answer, whose yes may be wrong."
    )


class Checked(TypedDict):
    valid: list[bool]


class SetList(TypedDict):
    sets: list[SetFacts]


@router.get("/validity", openapi_extra=needs("read"))
def list_sets(shop: CurrentShop) -> SetList:
    return {"sets": shop.validity.listing()}


@router.get("/validity/{name}", openapi_extra=needs("read"))
def get_set(shop: CurrentShop, name: Name) -> SetFacts:
    """The set's size and the state of its filter."""
    return shop.validity.describe(name)


@router.put("/validity/{name}")
def put_set(shop: CurrentShop, name: Name, shape: Shape) -> SetFacts:
    """Makes a set. One that exists gets the new filter and keeps its values."""
    return shop.validity.put(name, shape.model_dump(exclude_none=True))


@router.delete("/validity/{name}")
def delete_set(shop: CurrentShop, name: Name) -> Deleted:
    shop.validity.delete(name)
    return {"deleted": 1}


@router.post("/validity/{name}/add", openapi_extra=needs("write"))
def add_values(shop: CurrentShop, name: Name, body: Values) -> Accepted:
    """A value that the set already holds is a duplicate."""
    check_length(body.values, shop.settings.max_rows)
    accepted, duplicates = shop.validity.add(name, body.values)
    return {"accepted": accepted, "duplicates": duplicates}


@router.post("/validity/{name}/remove", openapi_extra=needs("write"))
def remove_values(shop: CurrentShop, name: Name, body: Values) -> Accepted:
    """A value that the set does not hold is a duplicate, so of two requests for a coupon only one is accepted."""
    check_length(body.values, shop.settings.max_rows)
    accepted, duplicates = shop.validity.remove(name, body.values)
    return {"accepted": accepted, "duplicates": duplicates}


@router.post("/validity/{name}/check", response_model=Checked, openapi_extra=needs("read"))
def check_values(shop: CurrentShop, name: Name, body: Check) -> Response:
    """Whether the set holds each value, in order. A "no" is always right, and by default so is a "yes"."""
    check_length(body.values, shop.settings.max_rows)
    valid = shop.validity.check(name, body.values, confirm=body.confirm)
    return Response(
        orjson.dumps({"valid": valid}, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )
