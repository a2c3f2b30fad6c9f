"""Judging rating predictors, and their settings, on ratings that they were not shown."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from app.algorithms.context import Context
from app.algorithms.contract import Model, Params, Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Doubles, Floats, Ints
from app.algorithms.popular import Popular, PopularParams
from app.algorithms.prediction import predict_for_each

MOST_HELD_OUT = 100_000
# Comparisons fold each judged customer in, as a request does, so they judge only some.
JUDGED_SHARE, JUDGED_CUSTOMERS = 0.1, 600


class HeldOut(NamedTuple):
    """Ratings in order of user, and the data without any action on their pairs."""

    rest: Dataset
    users: Ints
    items: Ints
    ratings: Floats


def hold_out(data: Dataset, share: float, seed: int, most_customers: int | None = None) -> HeldOut:
    """A random share of the ratings of some customers, or of all. Each keeps at least one."""
    random, ratings = np.random.default_rng(seed), data.ratings
    counts = np.diff(ratings.indptr)
    users = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    chosen = np.zeros(len(counts), np.bool_)
    chosen[random.permutation(np.flatnonzero(counts > 1))[:most_customers]] = True
    eligible = chosen[users]
    wanted = min(round(eligible.sum() * share), MOST_HELD_OUT)
    eligible[ratings.indptr[:-1][chosen] + random.integers(counts[chosen])] = False
    cells = np.sort(random.permutation(np.flatnonzero(eligible))[:wanted])
    held_pairs = users[cells].astype(np.int64) * data.item_count + ratings.indices[cells]
    pairs = data.actions["user"].astype(np.int64) * data.item_count + data.actions["item"]
    kept = np.append(held_pairs, -1)[np.searchsorted(held_pairs, pairs)] != pairs
    return HeldOut(data.subset(kept), users[cells], ratings.indices[cells], ratings.data[cells])


def judging_split(data: Dataset) -> HeldOut:
    return hold_out(data, JUDGED_SHARE, seed=0, most_customers=JUDGED_CUSTOMERS)


def predict_held_out(model: Model | None, held: HeldOut) -> Floats:
    """The ratings that a caller would be given, with each customer known by the rest of their history."""
    rest, baseline = held.rest, Popular.fit(held.rest, PopularParams())
    users, starts = np.unique(held.users, return_index=True)
    queries = [Query(rest.histories(user), rest.clock.end, user=int(user[0])) for user in users[:, None]]
    answers = predict_for_each(model, baseline, queries, rest, np.split(held.items, starts[1:]))
    return np.concatenate([answer.ratings for answer in answers])


def squared_errors(model: Model, held: HeldOut) -> Doubles:
    errors: Doubles = np.subtract(predict_held_out(model, held), held.ratings, dtype=np.float64) ** 2
    return errors


def settle[Settings: Params](
    method: type[Model],
    data: Dataset,
    params: Settings,
    choices: Mapping[str, Sequence[float]],
    context: Context,
) -> tuple[Settings, dict[str, Any]]:
    """Fills the parameters that are None with the choices that predict best, and reports the comparison.

    The first choice stands where no rating can be spared.
    """
    names = [name for name in choices if getattr(params, name) is None]
    trials = [dict(zip(names, values, strict=True)) for values in product(*(choices[name] for name in names))]
    if not names or not len((held := judging_split(data)).ratings):
        return params.model_copy(update=trials[0]), trials[0]
    errors = []
    for place, trial in enumerate(trials):
        stage = context.stage(place / len(trials), (place + 1) / len(trials))
        model = method.fit(held.rest, params.model_copy(update=trial), stage)
        errors.append(float(squared_errors(model, held).mean() ** 0.5))
    chosen = trials[int(np.argmin(errors))]
    compared = [trial | {"rmse": error} for trial, error in zip(trials, errors, strict=True)]
    return params.model_copy(update=chosen), chosen | {"compared": compared}
