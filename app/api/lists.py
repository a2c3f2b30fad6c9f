"""The item lists, each by GET and, for options too long for a URL, by POST."""

from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, Field, WithJsonSchema

from app.api import routing
from app.api.routing import CurrentCaller, CurrentShop, InQuery, needs
from app.serving import pipeline
from app.serving.filters import Filter
from app.serving.options import (
    Boosts,
    BoughtTogetherRequest,
    DiversityOrStrength,
    ItemIds,
    ListOptions,
    Pins,
    PopularRequest,
    RecommendationRequest,
    SimilarItemsRequest,
)
from app.shop.lists import ItemList, answer_soon

direct = routing.router("Recommendations", direct=True)


def _decoded(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"Give this as percent-encoded JSON: {error.msg}, at column {error.colno}") from None


def _decoded_entries(texts: list[str]) -> list[Any]:
    """Each text is a JSON object, a JSON list, or an id."""
    decoded = (_decoded(text) if text.startswith(("{", "[")) else text for text in texts)
    return [entry for part in decoded for entry in (part if isinstance(part, list) else [part])]


_JSON = {"type": "string", "contentMediaType": "application/json"}
_ONE = BeforeValidator(_decoded), WithJsonSchema(_JSON)
_MANY = BeforeValidator(_decoded_entries), WithJsonSchema({"type": "array", "items": _JSON})


class ListQuery(ListOptions):
    """In a URL, the options that have structure are JSON text."""

    filter: Annotated[Filter | None, *_ONE] = Field(None, description='Such as `{"field":"price","lt":20}`.')
    boosts: Annotated[Boosts, *_MANY] = Field((), description='Repeatable: `{"filter":{...},"factor":2}`.')
    pins: Annotated[Pins, *_MANY] = Field(
        (), description='Repeatable: an id, or `{"item_id":"a","position":3}`.'
    )
    diversity: Annotated[DiversityOrStrength | None, *_ONE] = Field(
        None, description='A strength from 0 to 1, or `{"strength":0.3,"max_per":{"brand":2}}`.'
    )


class RecommendationQuery(ListQuery, RecommendationRequest):
    item_ids: ItemIds = Field((), alias="item_id", description="Repeatable: a cart or a visit, oldest first.")


class BoughtTogetherQuery(ListQuery, BoughtTogetherRequest):
    item_ids: ItemIds = Field(alias="item_id", min_length=1, description="Repeatable: one item, or a cart.")


class SimilarItemsQuery(ListQuery, SimilarItemsRequest):
    pass


class PopularQuery(ListQuery, PopularRequest):
    pass


@direct.get("/recommendations", openapi_extra=needs("public"))
async def get_recommendations(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[RecommendationQuery]
) -> ItemList:
    """The best items for a customer, for a cart or a visit, for both, or for nobody in particular."""
    return await answer_soon(shop, pipeline.recommend, request)


@direct.post("/recommendations", openapi_extra=needs("public"))
async def post_recommendations(
    shop: CurrentShop, caller: CurrentCaller, request: RecommendationRequest
) -> ItemList:
    return await answer_soon(shop, pipeline.recommend, request)


@direct.get("/similar-items", openapi_extra=needs("public"))
async def get_similar_items(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[SimilarItemsQuery]
) -> ItemList:
    """The items most like one item; by its text if it has no history yet."""
    return await answer_soon(shop, pipeline.similar_items, request)


@direct.post("/similar-items", openapi_extra=needs("public"))
async def post_similar_items(
    shop: CurrentShop, caller: CurrentCaller, request: SimilarItemsRequest
) -> ItemList:
    return await answer_soon(shop, pipeline.similar_items, request)


@direct.get("/bought-together", openapi_extra=needs("public"))
async def get_bought_together(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[BoughtTogetherQuery]
) -> ItemList:
    """What shares a basket with these items more often than chance, with support, confidence and lift."""
    return await answer_soon(shop, pipeline.bought_together, request)


@direct.post("/bought-together", openapi_extra=needs("public"))
async def post_bought_together(
    shop: CurrentShop, caller: CurrentCaller, request: BoughtTogetherRequest
) -> ItemList:
    return await answer_soon(shop, pipeline.bought_together, request)


@direct.get("/popular", openapi_extra=needs("public"))
async def get_popular(shop: CurrentShop, caller: CurrentCaller, request: InQuery[PopularQuery]) -> ItemList:
    """Bestsellers, risers or the best rated, counted from live data."""
    return await answer_soon(shop, pipeline.popular, request)


@direct.post("/popular", openapi_extra=needs("public"))
async def post_popular(shop: CurrentShop, caller: CurrentCaller, request: PopularRequest) -> ItemList:
    return await answer_soon(shop, pipeline.popular, request)
