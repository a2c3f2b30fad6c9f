"""Loads or compiles what jobs need while the worker is idle, so that its first job does not wait for that."""

import logging
import time
from contextlib import suppress
from importlib import import_module

import numpy as np

from app.algorithms.context import ThreadMap
from app.algorithms.table import algorithm_named, parse_params
from app.errors import NextpickError, UnavailableError
from app.jobs import memory
from app.jobs.execution import KINDS
from app.jobs.priority import lower_priority
from app.jobs.run import context_for
from app.jobs.worker import Worker
from app.records import DAY, EVENT, Kind, now
from app.serving.registry import rehearse
from app.serving.warmup import warm_up
from app.state.live import LiveState
from app.state.replica import Replica
from app.state.snapshots import capture
from app.storage.changes import Change

log = logging.getLogger(__name__)

# The least on which `auto` takes every step.
CUSTOMERS, ITEMS, EVENTS = 300, 60, 3000


def rehearse_jobs(replica: Replica, worker: Worker) -> None:
    """Trains each of the shop's models, with its own parameters, on a small made-up shop."""

    def give_way(_fraction: float = 0) -> None:
        while worker.is_busy:
            time.sleep(0.1)

    lower_priority(worker.niceness)
    started = time.monotonic()
    give_way()
    warm_up()
    capture(state := _made_up_shop())
    with suppress(UnavailableError):
        context = context_for(replica, ThreadMap(1), give_way)
        for recipe in context.recipes.values():
            give_way()
            with suppress(NextpickError):  # A model may ask for more than this shop has.
                params = parse_params(recipe.algorithm, recipe.params)
                rehearse(algorithm_named(recipe.algorithm).fit(state.dataset(), params, context), state)
    for _, module, _ in KINDS.values():
        import_module(f"app.jobs.{module}")
    memory.give_back()
    log.info("The worker is warm after %.1f s.", time.monotonic() - started)


def _made_up_shop() -> LiveState:
    random, events, state = np.random.default_rng(0), np.zeros(EVENTS, EVENT), LiveState()
    events["time"] = now() - np.sort(random.integers(100 * DAY, size=EVENTS))[::-1]
    events["user"] = random.integers(CUSTOMERS, size=EVENTS)
    events["item"] = (events["user"] + random.integers(12, size=EVENTS)) % ITEMS
    events["kind"], events["value"] = Kind.PURCHASE, np.nan
    ratings = events[::10]
    ratings["kind"], ratings["value"] = Kind.RATING, random.integers(1, 6, size=len(ratings))
    documents = [(item, {"title": f"aisle{item // 10} shelf{item // 3}"}) for item in range(ITEMS)]
    ids = [str(number) for number in range(CUSTOMERS)]
    state.apply(Change(1, new_users=ids, new_items=ids[:ITEMS], documents=documents, events=events))
    return state
