"""The job that compares models with the bestsellers, on events that none of them was trained on."""

import time
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles
from app.algorithms.table import algorithm_named, parse_params
from app.errors import TrainingError
from app.jobs.run import Result, Run
from app.jobs.scorecards import Scorecard, cases_of
from app.jobs.trials import Contender, EvaluationRequest, split_events
from app.records import UNKNOWN_TIME, Events, format_time, now
from app.serving.bestsellers import Bestsellers
from app.serving.registry import Served
from app.serving.view import View
from app.state.catalogue import Catalogue
from app.state.customers import Customers
from app.state.live import LiveState

BASELINE = Contender(name="bestsellers", algorithm="popular", params={})
# The share of a model's progress that its fit stands for.
FITTING = 0.7


def evaluate(run: Run) -> Result:
    with run.replica.lock:
        state = run.replica.catch_up()
        events, state = state.events(), _detached(state)
    return compare(state, events, EvaluationRequest(**run.job.request), run.context())


def compare(state: LiveState, events: Events, request: EvaluationRequest, context: Context) -> Result:
    """Every contender has its name, algorithm and params filled in."""
    split = split_events(state, events, request)
    contenders = [*request.models, BASELINE]
    cards = [Scorecard(request) for _ in contenders]
    steps, users = len(split.rounds) * len(cards), set()
    for turn, held in enumerate(split.rounds):
        context.progress(turn / len(split.rounds))
        past = state.with_events(events[~held])
        if not (cases := cases_of(past, events[held], request)):
            continue
        users |= {case.user for case in cases}
        data, bestsellers = past.dataset(), Bestsellers()
        moment = split.cut or (now() if data.clock.end == UNKNOWN_TIME else data.clock.end)
        popularity = _customer_shares(data)
        for step, (contender, card) in enumerate(zip(contenders, cards, strict=True), turn * len(cards)):
            stage, started = context.stage(step / steps, (step + 1) / steps), time.monotonic()
            served = _fitted(contender, data, stage.stage(0, FITTING))
            card.seconds += time.monotonic() - started
            view = View(past, served, bestsellers, moment)
            card.ask(view, cases, popularity, stage.stage(FITTING, 1).progress)
    if not users:
        raise TrainingError(
            "There is nobody to score: that takes customers who chose or rated something new after an earlier "
            "event. Import more history, or set repeats."
        )
    held_out = round(sum(map(np.count_nonzero, split.rounds)) / len(split.rounds))
    return {
        "split": split.name,
        "cut": None if split.cut is None else format_time(split.cut),
        "folds": len(split.rounds),
        "n": request.n,
        "repeats": request.repeats,
        "training_events": len(events) - held_out,
        "held_out_events": held_out,
        "customers": len(users),
        "ratings": len(cards[-1].actual),
        "models": [
            _named(contender) | card.summary(cards[-1])
            for contender, card in zip(contenders, cards, strict=True)
        ],
    }


def _detached(state: LiveState) -> LiveState:
    """A worker goes on following the shop, and every model must meet the same one."""
    catalogue = Catalogue(state.catalogue.arrays(), deepcopy(state.catalogue.groups))
    customers = Customers(list(state.customers.ids), state.customers.merged)
    return replace(state, catalogue=catalogue, customers=customers, tally=deepcopy(state.tally))


def _named(contender: Contender) -> dict[str, Any]:
    return {"model": contender.name, "algorithm": contender.algorithm, "params": contender.params}


def _fitted(contender: Contender, data: Dataset, context: Context) -> Served:
    algorithm = str(contender.algorithm)
    try:
        model = algorithm_named(algorithm).fit(data, parse_params(algorithm, contender.params or {}), context)
    except TrainingError as error:
        raise TrainingError(f"{contender.name}: {error.detail}") from None
    # The name that lists give as their source must not be taken for a fallback's.
    return Served(f"model {contender.name}", None, model)


def _customer_shares(data: Dataset) -> Doubles:
    """For each product, the share of the customers with any interest who had one in it."""
    interests = data.interactions[: data.customer_count]
    customers = max(int(np.count_nonzero(np.diff(interests.indptr))), 1)
    shares: Doubles = np.bincount(interests.indices, minlength=data.item_count) / customers
    return shares
