"""Training models, and choosing which version serves."""

import inspect
from dataclasses import replace
from typing import Any, TypedDict

from pydantic import BaseModel

from app.algorithms.context import Recipe
from app.algorithms.table import ALGORITHMS, algorithm_named, parse_params
from app.errors import ConflictError, InvalidInputError, NotFoundError
from app.jobs.queue import submit
from app.records import Name, format_time
from app.serving.registry import AUTO, AWAITED_TOPIC, MODELS_TOPIC, load_model
from app.shop.shop import Shop
from app.storage import jobs, models
from app.storage.artefacts import UnreadableError
from app.storage.database import Connection
from app.storage.jobs import Job
from app.storage.models import ModelRow, VersionRow

MOST_MODELS = 100


class ModelName(BaseModel):
    name: Name


class Algorithm(TypedDict):
    name: str
    description: str
    abilities: list[str]
    params: dict[str, Any]


class Version(TypedDict):
    version: int
    algorithm: str
    params: dict[str, Any]
    serving: bool
    # Whether training put it into service, which automatic training does not do with a worse one.
    activated: bool
    automatic: bool
    seconds: float
    created_at: str | None
    report: dict[str, Any]


class NamedModel(TypedDict):
    name: str
    algorithm: str
    params: dict[str, Any]
    active_version: int | None
    # True after a roll-back: automatic versions are kept aside until the newest is activated or one is requested.
    pinned: bool
    versions: list[Version]


def algorithms() -> list[Algorithm]:
    return [
        {
            "name": model.name,
            "description": (inspect.getdoc(model) or "").partition("\n")[0],
            # A map can be drawn from similarities alone.
            "abilities": sorted(model.abilities | ({"map"} if "similar_items" in model.abilities else set())),
            "params": model.params_type.model_json_schema(),
        }
        for model in map(algorithm_named, ALGORITHMS)
    ]


def recipe_for(
    name: str, last: ModelRow | None, algorithm: str | None, params: dict[str, Any] | None
) -> Recipe:
    """What is left out is as last time. A new model that is named after an algorithm uses that one."""
    algorithm = algorithm or (last.algorithm if last else name if name in ALGORITHMS else None)
    if algorithm is None:
        raise InvalidInputError(
            f"There is no model {name!r} yet, so it needs an algorithm, one of: {', '.join(ALGORITHMS)}.",
            field="algorithm",
        )
    if params is None:
        params = last.params if last and last.algorithm == algorithm else {}
    return Recipe(algorithm, parse_params(algorithm, params).model_dump(mode="json", exclude_unset=True))


def request_training(
    shop: Shop,
    name: str,
    *,
    algorithm: str | None = None,
    params: dict[str, Any] | None = None,
    claimed: bool = False,
) -> Job:
    with shop.database.read() as connection:
        last = models.all_models(connection).get(name)
    algorithm, params = recipe_for(name, last, algorithm, params)
    if name == AUTO and algorithm != AUTO:
        raise InvalidInputError(
            "The model auto keeps its algorithm. Train this under another name.", field="algorithm"
        )
    with shop.replica.write() as draft:
        known = models.all_models(draft.connection)
        if name not in known and len(known) >= MOST_MODELS:
            raise ConflictError(f"There are {MOST_MODELS} models already. Delete one first.")
        model = known.get(name, ModelRow(name, algorithm, params))
        models.put_model(draft.connection, replace(model, algorithm=algorithm, params=params))
        draft.change.topics.extend([MODELS_TOPIC, AWAITED_TOPIC])
        request = {"name": name, "algorithm": algorithm, "params": params, "automatic": False}
        return submit(draft, shop.settings, "train", request, claimed=claimed)


def listing(shop: Shop) -> list[NamedModel]:
    with shop.database.read() as connection:
        named, versions = models.all_models(connection), models.all_versions(connection)
    shop.serve_latest()
    return [_described(model, [v for v in versions if v.name == name]) for name, model in named.items()]


def get(shop: Shop, name: str) -> NamedModel:
    with shop.database.read() as connection:
        described = _described(_existing(connection, name), models.all_versions(connection, name))
    shop.serve_latest()
    return described


def activate(shop: Shop, name: str, version: int) -> NamedModel:
    with shop.database.read() as connection:
        artefact = _version(connection, name, version).artefact
    try:
        load_model(shop.replica.artefacts, artefact)
    except UnreadableError as error:
        raise ConflictError(
            f"{error.detail} Choose another version, or train again.", field="version"
        ) from None
    with shop.replica.write() as draft:
        _version(draft.connection, name, version)
        model = _existing(draft.connection, name)
        models.put_model(
            draft.connection, replace(model, active_version=version, pinned=version < model.last_version)
        )
        draft.change.topics.extend([MODELS_TOPIC, AWAITED_TOPIC])
    return get(shop, name)


def delete(shop: Shop, name: str) -> None:
    if name == AUTO:
        raise ConflictError("The model auto always exists. Activate an older version, or train it again.")
    with shop.replica.write() as draft:
        _existing(draft.connection, name)
        versions = models.all_versions(draft.connection, name)
        models.remove_model(draft.connection, name)
        for job in jobs.unfinished(draft.connection):
            if job.kind == "train" and job.request["name"] == name:
                jobs.cancel(draft.connection, job.job_id)
        draft.change.topics.extend([MODELS_TOPIC, AWAITED_TOPIC])
    for version in versions:
        shop.replica.artefacts.delete(version.artefact)


def _existing(connection: Connection, name: str) -> ModelRow:
    model = models.all_models(connection).get(name)
    if model is None:
        raise NotFoundError(f"There is no model {name!r}. GET /v1/models lists them.")
    return model


def _version(connection: Connection, name: str, number: int) -> VersionRow:
    kept = {
        version.version: version
        for version in models.all_versions(connection, _existing(connection, name).name)
    }
    if number not in kept:
        choices = ", ".join(map(str, sorted(kept))) or "none yet"
        raise NotFoundError(f"{name} has no version {number}. Its versions: {choices}.", field="version")
    return kept[number]


def _described(model: ModelRow, versions: list[VersionRow]) -> NamedModel:
    return {
        "name": model.name,
        "algorithm": model.algorithm,
        "params": model.params,
        "active_version": model.active_version,
        "pinned": model.pinned,
        "versions": [
            {
                "version": version.version,
                "algorithm": version.algorithm,
                "params": version.params,
                "serving": version.version == model.active_version,
                "activated": version.activated,
                "automatic": version.automatic,
                "seconds": version.seconds,
                "created_at": format_time(version.created_at),
                "report": version.report,
            }
            for version in versions
        ],
    }
