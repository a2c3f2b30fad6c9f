"""The model versions that this process serves. A version is loaded whole, then swapped in at once."""

import logging
import threading
import time
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from app.algorithms.contract import Model, Query
from app.algorithms.feedback import ACTION
from app.algorithms.packing import unpack
from app.errors import NotFoundError
from app.records import Kind, now
from app.state.live import LiveState
from app.state.replica import Replica
from app.storage import models
from app.storage.artefacts import Artefacts, UnreadableError

log = logging.getLogger(__name__)

AUTO = "auto"
MODELS_TOPIC = "models"
# Announced as well when a person asked for the change: reads then wait for it, instead of it loading behind them.
AWAITED_TOPIC = "models awaited"
RETRY_SECONDS = 10


class Served(NamedTuple):
    name: str
    # All None until the model is trained.
    version: int | None = None
    model: Model | None = None
    artefact: str | None = None


class Registry:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._lock = threading.Lock()
        self._edition = self._awaited_edition = -1
        self._retry_at = 0.0
        self.serving = {AUTO: Served(AUTO)}
        # Why the active version of a model is not the one being served.
        self.faults: dict[str, str] = {}

    @property
    def is_awaited(self) -> bool:
        return self._replica.edition(AWAITED_TOPIC) != self._awaited_edition

    def named(self, name: str) -> Served:
        served = self.serving.get(name)
        if served is None:
            raise NotFoundError(
                f"There is no model {name!r}. Train it with POST /v1/models/{name}/train, "
                f"or use one of: {', '.join(self.serving)}.",
                field="model",
            )
        return served

    def refresh(self) -> None:
        with self._lock:
            edition, awaited = self._replica.edition(MODELS_TOPIC), self._replica.edition(AWAITED_TOPIC)
            try:
                if edition != self._edition or (self.faults and time.monotonic() > self._retry_at):
                    self._load_active()
                    self._edition = edition
            finally:
                self._awaited_edition = awaited

    def _load_active(self) -> None:
        with self._replica.database.read() as connection:
            names, active = models.all_models(connection), models.active_versions(connection)
        serving, faults = {name: Served(name) for name in names}, {}
        for version in active:
            name = version.name
            serving[name] = self.serving.get(name, serving[name])
            if serving[name].artefact != version.artefact:
                try:
                    model = load_model(self._replica.artefacts, version.artefact)
                except UnreadableError as error:
                    faults[name] = f"Version {version.version} of {name} is not served. {error.detail}"
                    log.error(faults[name])
                    continue
                rehearse(model, self._replica.state)
                # A request's small products would wait for BLAS's threads whenever another core is busy.
                # Only now has the model loaded all its libraries.
                threadpool_limits(1, "blas")
                serving[name] = Served(name, version.version, model, version.artefact)
        self.serving, self.faults, self._retry_at = serving, faults, time.monotonic() + RETRY_SECONDS


def load_model(artefacts: Artefacts, name: str) -> Model:
    description, arrays = artefacts.load(name)
    try:
        model: Model = unpack(description, arrays)
    except AttributeError, ImportError, TypeError, ValueError:
        raise UnreadableError(f"{name} was made by another release. Train the model again.") from None
    return model


def rehearse(model: Model, state: LiveState) -> None:
    """Asks what requests will ask, so that no request waits for a kernel to compile or load."""
    if not state.item_count:
        return
    history = np.zeros(min(2, state.item_count), ACTION)
    history["item"], history["time"], history["weight"] = np.arange(len(history)), now(), 1
    history["kind"], history["rating"] = Kind.RATING, state.feedback.highest_rating
    query, allowed = Query(history, now()), np.ones(state.item_count, np.bool_)
    listed = model.top(query, state, allowed, 2).items
    items = listed if len(listed) else np.zeros(1, np.int32)
    model.score(query, state, items)
    model.explainer(query, state)(int(items[0]))
    model.predict(query, state, items)
    model.similar(0, state, allowed, 2)
