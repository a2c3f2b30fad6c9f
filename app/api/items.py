"""/v1/items. Clients rewrite `..` in a path, so each route also takes the id in the query."""

import asyncio
from typing import Annotated, Any, TypedDict

from fastapi import Body

from app.api import routing
from app.api.routing import CurrentCaller, CurrentShop, InQuery, needs, one_or_many
from app.api.schemas import Accepted, Deleted
from app.records import Id, Item, ItemFields
from app.shop import items
from app.shop.paging import Page

direct = routing.router("Items", direct=True)
router = routing.router("Items")


class StoredItem(TypedDict):
    item_id: str
    title: str | None
    description: str | None
    categories: list[str]
    attributes: dict[str, bool | int | float | str | list[str]]
    url: str | None
    image_url: str | None
    group_id: str | None
    available: bool
    ignored: bool


class ItemPage(TypedDict):
    items: list[StoredItem]
    next_cursor: str | None


class ItemQuery(Page):
    item_id: Id | None = None


@direct.post("/items", openapi_extra=needs("write"))
async def upsert_items(
    shop: CurrentShop, caller: CurrentCaller, request: Annotated[list[Item], one_or_many(Item)]
) -> Accepted:
    """Creates or updates one item or a list. Fields left out stay; one that changes nothing is a duplicate."""
    accepted, duplicates = await asyncio.to_thread(items.upsert, shop, request)
    return {"accepted": accepted, "duplicates": duplicates}


@router.get("/items", response_model=ItemPage | StoredItem, openapi_extra=needs("read"))
def list_items(shop: CurrentShop, query: InQuery[ItemQuery]) -> Any:
    """The catalogue, or with `item_id` that one item."""
    if query.item_id is not None:
        return items.get(shop, query.item_id)
    found, cursor = items.listing(shop, query)
    return {"items": found, "next_cursor": cursor}


@router.get("/items/{item_id:path}", response_model=StoredItem, openapi_extra=needs("read"))
def get_item(shop: CurrentShop, item_id: Id) -> Any:
    return items.get(shop, item_id)


@router.patch("/items", response_model=StoredItem, openapi_extra=needs("write"), name="patch_item_by_query")
@router.patch("/items/{item_id:path}", response_model=StoredItem, openapi_extra=needs("write"))
def patch_item(shop: CurrentShop, item_id: Id, fields: Annotated[ItemFields, Body()]) -> Any:
    """Changes some fields of an item that exists."""
    return items.patch(shop, item_id, fields)


@router.delete("/items", name="delete_item_by_query")
@router.delete("/items/{item_id:path}")
def delete_item(shop: CurrentShop, item_id: Id) -> Deleted:
    """Takes an item out of the catalogue and every list. Its events stay."""
    items.delete(shop, item_id)
    return {"deleted": 1}
