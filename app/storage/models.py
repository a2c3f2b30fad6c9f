"""Named models and their versions. Callers write inside a logged change, so one at a time."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from app.storage.tables import models, versions


@dataclass(frozen=True)
class ModelRow:
    name: str
    algorithm: str
    params: dict[str, Any]
    last_version: int = 0
    active_version: int | None = None
    # Set by a roll-back, which automatic training must not undo.
    pinned: bool = False


@dataclass(frozen=True)
class VersionRow:
    name: str
    version: int
    algorithm: str
    params: dict[str, Any]
    report: dict[str, Any]
    artefact: str
    # The last change that it learned from.
    revision: int
    automatic: bool
    activated: bool
    seconds: float
    created_at: int


def all_models(connection: Connection) -> dict[str, ModelRow]:
    return {row.name: ModelRow(*row) for row in connection.execute(select(models).order_by(models.c.name))}


def all_versions(connection: Connection, name: str | None = None) -> list[VersionRow]:
    """Newest first."""
    query = select(versions).order_by(versions.c.version.desc())
    rows = connection.execute(query if name is None else query.where(versions.c.name == name))
    return [VersionRow(*row) for row in rows]


def active_versions(connection: Connection) -> list[VersionRow]:
    serving = (versions.c.name == models.c.name) & (versions.c.version == models.c.active_version)
    return [VersionRow(*row) for row in connection.execute(select(versions).join(models, serving))]


def put_model(connection: Connection, model: ModelRow) -> None:
    if not connection.execute(
        update(models).where(models.c.name == model.name).values(asdict(model))
    ).rowcount:
        connection.execute(insert(models).values(asdict(model)))


def add_version(connection: Connection, version: VersionRow) -> None:
    connection.execute(insert(versions).values(asdict(version)))


def remove_versions(connection: Connection, name: str, numbers: list[int]) -> None:
    connection.execute(delete(versions).where(versions.c.name == name, versions.c.version.in_(numbers)))


def remove_model(connection: Connection, name: str) -> None:
    connection.execute(delete(versions).where(versions.c.name == name))
    connection.execute(delete(models).where(models.c.name == name))
