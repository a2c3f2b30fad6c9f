"""The item lists."""

from pydantic import Field

from app.api import routing
from app.api.routing import CurrentCaller, CurrentShop, InQuery, needs
from app.records import Id
from app.serving import pipeline
from app.serving.options import MOST_NAMED_ITEMS, PopularRequest, RecommendationRequest, SimilarItemsRequest
from app.shop.lists import ItemList, answer_soon

direct = routing.router("Recommendations", direct=True)


class RecommendationQuery(RecommendationRequest):
    item_ids: tuple[Id, ...] = Field(
        (),
        alias="item_id",
        max_length=MOST_NAMED_ITEMS,
        description="Repeatable: a cart or a visit, oldest first.",
    )


@direct.get("/recommendations", openapi_extra=needs("read"))
async def get_recommendations(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[RecommendationQuery]
) -> ItemList:
    """The best items for a customer, for a cart or a visit, for both, or for nobody in particular."""
    return await answer_soon(shop, pipeline.recommend, request)


@direct.post("/recommendations", openapi_extra=needs("read"))
async def post_recommendations(
    shop: CurrentShop, caller: CurrentCaller, request: RecommendationRequest
) -> ItemList:
    """The same as GET, for options that are too long for a URL."""
    return await answer_soon(shop, pipeline.recommend, request)


@direct.get("/similar-items", openapi_extra=needs("read"))
async def similar_items(
    shop: CurrentShop, caller: CurrentCaller, request: InQuery[SimilarItemsRequest]
) -> ItemList:
    """The items most like one item; by its text if it has no history yet."""
    return await answer_soon(shop, pipeline.similar_items, request)


@direct.get("/popular", openapi_extra=needs("read"))
async def popular(shop: CurrentShop, caller: CurrentCaller, request: InQuery[PopularRequest]) -> ItemList:
    """Bestsellers, risers or the best rated, counted from live data."""
    return await answer_soon(shop, pipeline.popular, request)
