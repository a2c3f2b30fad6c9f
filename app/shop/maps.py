"""A model's view of the most popular items, in two dimensions."""

from typing import Any, NotRequired, TypedDict

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.algorithms import maps
from app.algorithms.maps import LLE_NEIGHBOURS, MOST_ITEMS, MapMethod
from app.algorithms.selection import NO_SCORE, best
from app.errors import ConflictError
from app.shop.shop import Shop


class MapRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    method: MapMethod = Field(
        "pca", description="`mds` keeps the distances between vectors, and `similarity_mds` the similarities."
    )
    n: int = Field(200, ge=1, le=MOST_ITEMS, description="How many of the most popular items to place.")
    neighbours: int = Field(LLE_NEIGHBOURS, ge=1, le=100, description="How many describe an item in `lle`.")


class MappedItem(TypedDict):
    item_id: str
    title: str | None
    category: str | None
    x: float
    y: float


class ItemMap(TypedDict):
    model: str
    version: int | None
    method: str
    items: list[MappedItem]
    # What the model offered: "vectors" or "similarities".
    basis: str
    explained_variance: NotRequired[list[float]]
    stress: NotRequired[float]
    reconstruction_error: NotRequired[float]


def item_map(shop: Shop, name: str, request: MapRequest) -> ItemMap:
    shop.refresh()
    state, served = shop.state, shop.registry.named(name)
    if served.model is None:
        raise ConflictError(
            f"The model {name!r} has no version yet. Train it with POST /v1/models/{name}/train."
        )
    catalogue, products = state.catalogue, state.catalogue.offered()
    sales = shop.bestsellers.of(state).measure("bestselling")
    # Items that nobody wants come last, but do come: a content model can place them.
    sales = np.pad(np.where(sales > NO_SCORE, sales, 0), (0, max(len(products) - len(sales), 0)))
    leaders = best(sales, products, request.n).items
    items, points, figures = maps.item_map(served.model, state, leaders, request.method, request.neighbours)
    placed: list[MappedItem] = []
    for item, (x, y) in zip(items.tolist(), points.tolist(), strict=True):
        text = catalogue.text(item)
        category = next(iter(text.categories), None)
        placed.append(
            {
                "item_id": catalogue.ids[item],
                "title": text.title or None,
                "category": category,
                "x": x,
                "y": y,
            }
        )
    answer: Any = {"model": name, "version": served.version, "method": request.method, "items": placed}
    described: ItemMap = answer | figures
    return described
