"""What an evaluation is asked, and how it parts a shop's events into a past and what followed."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from app.algorithms.kernel import Mask
from app.algorithms.splits import k_fold, leave_last_out, time_cut
from app.errors import TrainingError
from app.records import GUEST, Events, Kind, Name
from app.state.catalogue import IGNORED
from app.state.live import LiveState

SplitName = Literal["time", "leave_last_out", "k_fold"]
MOST_CONTENDERS = 20


class Contender(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name | None = Field(None, description="A model of this shop, an algorithm, or a label.")
    algorithm: Name | None = Field(None, description="By default that of the named model.")
    params: dict[str, Any] | None = Field(None, description="By default those of the named model.")


def _from_name(given: object) -> object:
    return {"name": given} if isinstance(given, str) else given


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    models: list[
        Annotated[Contender, BeforeValidator(_from_name, json_schema_input_type=Contender | str)]
    ] = Field(
        [Contender(name="auto")],
        min_length=1,
        max_length=MOST_CONTENDERS,
        description="What to compare with the bestsellers. Each is trained anew, without the held-out events.",
    )
    split: SplitName | None = Field(
        None, description="By default `time`, or `leave_last_out` if no customer is on both sides of the cut."
    )
    test_share: float = Field(0.1, ge=0.001, le=0.9, description="The newest share that `time` holds out.")
    folds: int = Field(5, ge=2, le=20, description="How many parts `k_fold` makes.")
    n: int = Field(10, ge=1, description="The length of the lists that are scored.")
    repeats: bool = Field(False, description="Whether buying an item again counts, and lists may offer it.")
    event_types: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="The held-out types that count as hits; `rating` stands for likes. By default all positive.",
    )
    max_customers: int = Field(
        5000, ge=1, le=1_000_000, description="More customers than this are sampled. All are learned from."
    )
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Chooses the folds and the sample.")


class Split(NamedTuple):
    name: SplitName
    # For each round, which events it holds out.
    rounds: list[Mask]
    cut: int | None = None


def split_events(state: LiveState, events: Events, request: EvaluationRequest) -> Split:
    """`events` are sorted by customer and then by time."""
    if request.split == "k_fold":
        return Split("k_fold", list(_folds(state, events, request)))
    if request.split != "leave_last_out":
        cut = time_cut(events, request.test_share)
        if cut is not None and _has_customer_on_both_sides(events, held := events["time"] >= cut):
            return Split("time", [held], cut)
        if request.split == "time":
            raise TrainingError(
                "No customer has events both before and after the cut, so a time split has nobody to score. "
                "Raise test_share, or use the split leave_last_out."
            )
    return Split("leave_last_out", [_from_last_choice(state, events, request)])


def counts_as_hit(state: LiveState, request: EvaluationRequest) -> list[int]:
    """The kinds of event that a list is asked to foresee."""
    config = state.config
    positive = [name for name, weight in config.event_types.items() if weight > 0]
    return [config.kinds[name] for name in request.event_types or [*positive, Kind.RATING.name.lower()]]


def _has_customer_on_both_sides(events: Events, held: Mask) -> bool:
    users = events["user"]
    return bool((held[1:] & ~held[:-1] & (users[1:] == users[:-1]) & (users[1:] != GUEST)).any())


def _from_last_choice(state: LiveState, events: Events, request: EvaluationRequest) -> Mask:
    """What follows a customer's last choice goes with it: a return would give the purchase away."""
    is_choice = np.isin(events["kind"], counts_as_hit(state, request))
    choices = np.flatnonzero(is_choice & (state.catalogue.products[events["item"]] != IGNORED))
    lasts = choices[leave_last_out(events[choices])]
    first_held = np.full(len(state.customers.ids) + 1, len(events))
    first_held[events["user"][lasts]] = lasts
    held: Mask = np.arange(len(events)) >= first_held[events["user"]]
    return held


def _folds(state: LiveState, events: Events, request: EvaluationRequest) -> Iterator[Mask]:
    """All that a customer did with one product shares a fold: a view would give the purchase away."""
    products = state.catalogue.products[events["item"]]
    pairs, pair_of = np.unique(events["user"].astype(np.int64) << 32 | products + 1, return_inverse=True)
    for fold in k_fold(pairs, request.folds, request.seed):
        yield fold[pair_of] & (events["user"] != GUEST)
