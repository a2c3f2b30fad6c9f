"""/v1/algorithms and /v1/models"""

from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from app.api import routing
from app.api.routing import CurrentShop, InQuery
from app.api.schemas import Deleted
from app.records import Name
from app.shop import jobs, maps, models
from app.shop.jobs import JobReport
from app.shop.maps import ItemMap, MapRequest
from app.shop.models import Algorithm, NamedModel

router = routing.router("Models")


class Algorithms(TypedDict):
    algorithms: list[Algorithm]


class Models(TypedDict):
    models: list[NamedModel]


class Training(BaseModel):
    model_config = ConfigDict(extra="forbid")

    algorithm: Name | None = Field(None, description="As last time if left out.")
    params: dict[str, Any] | None = Field(None, description="As last time if left out; {} for the defaults.")


class Activation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, strict=True)


@router.get("/algorithms")
def list_algorithms() -> Algorithms:
    """Each algorithm with its parameter schema and what it can do."""
    return {"algorithms": models.algorithms()}


@router.get("/models")
def list_models(shop: CurrentShop) -> Models:
    return {"models": models.listing(shop)}


@router.get("/models/{name}")
def get_model(shop: CurrentShop, name: Name) -> NamedModel:
    """A model's versions, newest first, with what each chose and measured."""
    return models.get(shop, name)


@router.delete("/models/{name}")
def delete_model(shop: CurrentShop, name: Name) -> Deleted:
    models.delete(shop, name)
    return {"deleted": 1}


@router.post("/models/{name}/train", status_code=202)
def train_model(shop: CurrentShop, name: Name, training: Training | None = None) -> JobReport:
    """Trains a new version on every write acknowledged so far. It serves once the job has succeeded."""
    training = training or Training()
    return jobs.report(
        models.request_training(shop, name, algorithm=training.algorithm, params=training.params)
    )


@router.post("/models/{name}/activate")
def activate_version(shop: CurrentShop, name: Name, activation: Activation) -> NamedModel:
    """Rolls back or forward. Automatic training never undoes a roll-back."""
    return models.activate(shop, name, activation.version)


@router.get("/models/{name}/map")
def map_items(shop: CurrentShop, name: Name, request: InQuery[MapRequest]) -> ItemMap:
    """The most popular items as points in a plane, where those that the model finds alike lie close."""
    return maps.item_map(shop, name, request)
