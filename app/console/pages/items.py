"""The catalogue: searching it, one item with its neighbours, and the map."""

from collections import Counter
from typing import Any

from starlette.responses import Response

from app.algorithms.maps import MOST_ITEMS, MapMethod
from app.console.charts import spread
from app.console.reasons import explained_list
from app.console.visit import Pages, Visit, attempt, go_to
from app.records import ItemFields
from app.serving import pipeline
from app.serving.options import BoughtTogetherRequest, SimilarItemsRequest
from app.serving.registry import AUTO
from app.shop import activity, items, maps, paging

pages = Pages()

PAGE_LENGTH = 25
# As many as parts.css has colours.
HUES = 12
# The first is the default, since it keeps a category together best.
METHODS: dict[MapMethod, str] = {
    "similarity_mds": "MDS of similarities",
    "mds": "MDS of vectors",
    "pca": "PCA",
    "lle": "LLE",
}


@pages.get("/items")
def list_items(visit: Visit) -> Response:
    if text := visit.text("q").strip():
        found, cursor = items.search(visit.shop, text, PAGE_LENGTH), None
    else:
        found, cursor = items.listing(visit.shop, paging.Page(**visit.paging(PAGE_LENGTH)))
    return visit.page("items.html", found=found, cursor=cursor)


@pages.get("/item")
def show_item(visit: Visit) -> Response:
    shop, model = visit.shop, visit.text("model", AUTO)
    item = items.get(shop, visit.text("id"))
    alike = SimilarItemsRequest(item_id=item["item_id"], model=model)
    together = BoughtTogetherRequest(item_ids=(item["item_id"],), model=model)
    return visit.page(
        "item.html",
        item=item,
        events=activity.item_events(shop, item["item_id"]),
        models=list(shop.registry.serving),
        similar=attempt(explained_list, shop, pipeline.similar_items, alike),
        together=attempt(explained_list, shop, pipeline.bought_together, together),
    )


@pages.post("/item/ignore")
def ignore_item(visit: Visit) -> Response:
    items.patch(visit.shop, visit.text("id"), ItemFields(ignored=visit.text("ignored") == "true"))
    return go_to("") if visit.text("back") else go_to("/item", id=visit.text("id"))


@pages.get("/map")
def show_map(visit: Visit) -> Response:
    """The drawing follows in a request of its own, since some methods take a while."""
    trained = [name for name, served in visit.shop.registry.serving.items() if served.model]
    return visit.page("map.html", models=trained, methods=METHODS, sizes=(100, 200, MOST_ITEMS))


@pages.post("/map/drawing")
def draw_map(visit: Visit) -> Response:
    return visit.page("map_drawing.html", **attempt(_drawing, visit))


def _drawing(visit: Visit) -> dict[str, Any]:
    request = maps.MapRequest.model_validate({"method": visit.text("method"), "n": visit.text("n")})
    placed = maps.item_map(visit.shop, visit.name("model"), request)["items"]
    commonest = Counter(item["category"] for item in placed if item["category"]).most_common(HUES)
    xs, ys = spread([item["x"] for item in placed]), spread([item["y"] for item in placed])
    return {
        "points": list(zip(placed, xs, ys, strict=True)),
        "hues": {category: hue for hue, (category, _) in enumerate(commonest)},
    }
