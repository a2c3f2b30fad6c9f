"""Shapes that several routers share."""

from typing import TypedDict


class Accepted(TypedDict):
    accepted: int
    duplicates: int


class Deleted(TypedDict):
    deleted: int
