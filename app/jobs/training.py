"""The job that fits a model, checks it, and makes it a version."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numba.core.event import install_timer

from app.algorithms.contract import Model
from app.algorithms.packing import pack
from app.algorithms.table import algorithm_named, parse_params
from app.errors import JobCancelledError, NotFoundError, TrainingError
from app.jobs.run import Run
from app.records import now
from app.serving.registry import AUTO, AWAITED_TOPIC, MODELS_TOPIC, load_model, rehearse
from app.state.replica import Draft, Replica
from app.storage import models
from app.storage.artefacts import UnreadableError
from app.storage.models import VersionRow


def train(run: Run) -> None:
    replica, request = run.replica, run.job.request
    algorithm, params = request["algorithm"], parse_params(request["algorithm"], request["params"])
    with _working_seconds() as seconds:
        with replica.lock:
            state = replica.catch_up()
            data, revision, events = state.dataset(), state.revision, state.tally.total
        rival = {"incumbent": _incumbent(replica)} if request["automatic"] and algorithm == AUTO else {}
        model = algorithm_named(algorithm).fit(data, params, run.context().stage(0.02, 0.97), **rival)
        description, arrays = pack(model)
        # Minus infinity is how a model says that it knows nothing of an item.
        if not all((array < np.inf).all() for array in arrays.values() if array.dtype.kind == "f"):
            raise TrainingError(
                "Training diverged: the model has numbers that are not finite. Regularize more."
            )
        rehearse(model, state)
        artefact = replica.artefacts.save("model", description, arrays)
    report = model.report | {
        "data": {"events": events, "users": data.customer_count, "items": data.item_count}
    }
    version = VersionRow(
        request["name"], 0, algorithm, request["params"], report, artefact, revision,
        automatic=request["automatic"], activated=False, seconds=seconds[0], created_at=now(),
    )  # fmt: skip
    try:
        with replica.write() as draft:
            version, retired = _publish(draft, version, replica.settings.keep_versions)
            run.succeed(draft.connection, _result(version))
    except JobCancelledError, NotFoundError:
        replica.artefacts.delete(artefact)
        raise
    for old in retired:
        replica.artefacts.delete(old.artefact)


def _publish(draft: Draft, version: VersionRow, keep: int) -> tuple[VersionRow, list[VersionRow]]:
    """Returns the version as stored, and the old ones that it pushed out."""
    model = models.all_models(draft.connection).get(version.name)
    if model is None:
        raise NotFoundError(f"The model {version.name!r} was deleted while it trained.")
    others = models.all_versions(draft.connection, model.name)
    is_outdated = (version.algorithm, version.params) != (model.algorithm, model.params) or any(
        other.version == model.active_version and other.revision > version.revision for other in others
    )
    held_back = version.automatic and (
        model.pinned or is_outdated or version.report.get("clearly_worse", False)
    )
    version = replace(version, version=model.last_version + 1, activated=not held_back)
    model = replace(model, last_version=version.version)
    if version.activated:
        model = replace(model, active_version=version.version, pinned=False)
    retired = [other for other in others if other.automatic == version.automatic][keep - 1 :]
    retired = [other for other in retired if other.version != model.active_version]
    models.put_model(draft.connection, model)
    models.add_version(draft.connection, version)
    models.remove_versions(draft.connection, model.name, [other.version for other in retired])
    draft.change.topics.extend([MODELS_TOPIC] if version.automatic else [MODELS_TOPIC, AWAITED_TOPIC])
    return version, retired


def _result(version: VersionRow) -> dict[str, Any]:
    named = {name: getattr(version, name) for name in ("version", "algorithm", "activated", "seconds")}
    return version.report | {"model": version.name} | named


def _incumbent(replica: Replica) -> Model | None:
    with replica.database.read() as connection:
        active = models.active_versions(connection)
    serving = next((version for version in active if version.name == version.algorithm == AUTO), None)
    try:
        return load_model(replica.artefacts, serving.artefact) if serving else None
    except UnreadableError:
        return None


@contextmanager
def _working_seconds() -> Iterator[list[float]]:
    """The block's time without compiling, which happens once and says nothing about the next training."""
    seconds, compiling, started = [0.0], [0.0], time.monotonic()
    with install_timer("numba:compiler_lock", compiling.append):
        yield seconds
    seconds[0] = max(time.monotonic() - started - sum(compiling), 0)
