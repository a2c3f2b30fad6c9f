"""Compiles the kernels of training while a new shop still has nothing to train on."""

import numpy as np

from app.algorithms.context import Context, ThreadMap
from app.algorithms.table import algorithm_named, parse_params
from app.records import DAY, EVENT, Kind, now
from app.serving.registry import AUTO, rehearse
from app.state.live import LiveState
from app.state.replica import Replica
from app.storage import models
from app.storage.changes import Change

# The least on which `auto` takes every step.
CUSTOMERS, ITEMS, EVENTS = 300, 60, 3000


def rehearse_training(replica: Replica) -> None:
    if not replica.settings.auto_train or replica.state.data_revision:
        return
    with replica.database.read() as connection:
        if models.all_versions(connection, AUTO):
            return
    state = _made_up_shop()
    model = algorithm_named(AUTO).fit(state.dataset(), parse_params(AUTO, {}), Context(ThreadMap(1)))
    rehearse(model, state)


def _made_up_shop() -> LiveState:
    random, events, state = np.random.default_rng(0), np.zeros(EVENTS, EVENT), LiveState()
    events["time"] = now() - np.sort(random.integers(100 * DAY, size=EVENTS))[::-1]
    events["user"] = random.integers(CUSTOMERS, size=EVENTS)
    events["item"] = (events["user"] + random.integers(12, size=EVENTS)) % ITEMS
    events["kind"], events["value"] = Kind.PURCHASE, np.nan
    documents = [(item, {"title": f"aisle{item // 10} shelf{item // 3}"}) for item in range(ITEMS)]
    ids = [str(number) for number in range(CUSTOMERS)]
    state.apply(Change(1, new_users=ids, new_items=ids[:ITEMS], documents=documents, events=events))
    return state
