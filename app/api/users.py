"""/v1/users, /v1/user-exports and /v1/user-merges"""

from typing import Annotated, TypedDict

from fastapi import Body
from pydantic import BaseModel, ConfigDict

from app.api import routing
from app.api.routing import CurrentShop, InQuery, needs, one_or_many
from app.api.schemas import Accepted, Deleted
from app.records import Id
from app.shop import customers
from app.shop.customers import Customer, CustomerData
from app.shop.paging import Page

router = routing.router("Customers")


class CustomerPage(TypedDict):
    users: list[Customer]
    next_cursor: str | None


class CustomerQuery(Page):
    user_id: Id | None = None


class Merge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source_id: Id
    target_id: Id


@router.get("/users")
def list_users(shop: CurrentShop, query: InQuery[CustomerQuery]) -> CustomerPage | Customer:
    """The customers, or with `user_id` that one customer."""
    if query.user_id is not None:
        return customers.get(shop, query.user_id)
    users, cursor = customers.listing(shop, query)
    return {"users": users, "next_cursor": cursor}


@router.get("/users/{user_id:path}")
def get_user(shop: CurrentShop, user_id: Id) -> Customer:
    return customers.get(shop, user_id)


@router.delete("/users", name="erase_user_by_query")
@router.delete("/users/{user_id:path}")
def erase_user(shop: CurrentShop, user_id: Id) -> Deleted:
    """Erases everything about a customer."""
    customers.erase(shop, user_id)
    return {"deleted": 1}


@router.get("/user-exports")
def export_user(shop: CurrentShop, user_id: Id) -> CustomerData:
    """Everything that is stored about one customer."""
    return customers.export(shop, user_id)


@router.post("/user-merges", openapi_extra=needs("write"))
def merge_users(shop: CurrentShop, merges: Annotated[list[Merge], one_or_many(Merge), Body()]) -> Accepted:
    """A visitor signs in: the source's history, and its later events, become the target's."""
    pairs = [(merge.source_id, merge.target_id) for merge in merges]
    accepted, duplicates = customers.merge(shop, pairs)
    return {"accepted": accepted, "duplicates": duplicates}
