"""Rating prediction on MovieLens, beside Surprise.

nextpick's ratings are those that a caller gets: each customer is folded in from their training history, and
nothing about a held-out rating is known, not even its time.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import scipy.linalg  # noqa: F401 (kernels load its BLAS late, and only a loaded one can be held to one thread)
import surprise
from threadpoolctl import threadpool_limits

from app.algorithms.context import Context
from app.algorithms.contract import Model, Query
from app.algorithms.data import Dataset
from app.algorithms.feedback import Feedback
from app.algorithms.metrics import rmse
from app.algorithms.predictor import fit_best_predictor
from app.algorithms.rating_validation import HeldOut, predict_held_out
from app.algorithms.splits import k_fold
from app.algorithms.table import algorithm_named, parse_params
from app.records import EVENT, Kind
from benchmarks import datasets
from benchmarks.report import Options, Row, best_seconds

ALGORITHMS = ("mf_bayes", "mf_als", "mf_sgd", "svd", "naive_bayes", "clusters")
SGD = {"factors": 100, "iterations": 20}
# The best of a search on a part of the training ratings. Surprise's own defaults are about 0.025 worse.
SURPRISE_100K = {"n_factors": 100, "n_epochs": 50, "lr_all": 0.01, "reg_all": 0.1}
SURPRISE_1M = {"n_factors": 100, "n_epochs": 20, "lr_all": 0.015, "reg_all": 0.06, "init_std_dev": 0.03}
# RMSEs this close are within the spread between seeds.
EQUAL_RMSE = 0.002


def run(options: Options) -> Iterator[Row]:
    context = Context()
    million = cache(lambda: _folds(options, "1m", 10, wanted=1)[0])
    peer_on_million = cache(lambda: _surprise(million(), SURPRISE_1M))
    with threadpool_limits(1):
        if options.wants(case := "MovieLens 100K, 5-fold RMSE, auto"):
            folds = _folds(options, "100k", 5, wanted=5)
            ours = np.mean([_rmse(fit_best_predictor(fold.rest, context), fold) for fold in folds])
            theirs = np.mean([_surprise(fold, SURPRISE_100K)[0] for fold in folds])
            yield Row(
                case,
                f"{ours:.4f}",
                f"Surprise SVD {theirs:.4f}",
                f"{ours - theirs:+.4f}",
                ".895",
                ours <= 0.895,
            )

        if options.wants(case := "MovieLens 1M, random 90/10 RMSE, auto"):
            fit_best_predictor(_sample(million().rest), context)
            start = time.perf_counter()
            ours = _rmse(fit_best_predictor(replace(million().rest), context), million())
            seconds, (theirs, their_seconds) = time.perf_counter() - start, peer_on_million()
            yield Row(
                case,
                f"{ours:.4f}; fit and predictions in {seconds:.1f} s",
                f"Surprise SVD {theirs:.4f}; fit in {their_seconds:.1f} s",
                f"{ours - theirs:+.4f}",
                ".830 within 30 s",
                ours <= 0.830 and seconds <= 30,
            )

        if options.wants(case := "SGD, 100 factors, 20 epochs; MovieLens 1M"):
            ours = _rmse(_fit("mf_sgd", SGD, million().rest, context), million())
            seconds = best_seconds(lambda: _fit("mf_sgd", SGD, million().rest, context))
            theirs, their_seconds = peer_on_million()
            yield Row(
                case,
                f"{seconds:.2f} s, RMSE {ours:.4f}",
                f"Surprise {their_seconds:.2f} s, RMSE {theirs:.4f}",
                f"{their_seconds / seconds:.1f}×",
                "15× at equal RMSE",
                their_seconds >= 15 * seconds and ours <= theirs + EQUAL_RMSE,
            )

        for name in ALGORITHMS:
            if options.wants(case := f"`{name}` with defaults; MovieLens 1M"):
                yield _defaults(case, name, million(), context)


def _defaults(case: str, name: str, fold: HeldOut, context: Context) -> Row:
    data = fold.rest
    _fit(name, {}, _sample(data), context)
    start = time.perf_counter()
    model = _fit(name, {}, data, context)
    seconds, error = time.perf_counter() - start, _rmse(model, fold)
    allowed = np.ones(data.item_count, np.bool_)

    def milliseconds(user: int) -> float:
        query = Query(data.history(user), data.clock.end, user=user)
        return 1000 * best_seconds(lambda: model.top(query, data, allowed, 10))

    usual = np.median([milliseconds(user) for user in range(0, data.user_count, 100)])
    longest = milliseconds(int(np.diff(data.offsets).argmax()))
    figures = f"fit in {seconds:.1f} s; top-10 in {usual:.2f} ms, {longest:.1f} ms for the longest history"
    return Row(case, figures, "", f"RMSE {error:.4f}", "60 s, 20 ms", seconds < 60 and longest < 20)


def _fit(name: str, params: dict[str, int], data: Dataset, context: Context) -> Model:
    """From a copy of the data with nothing cached, so that building its matrix is timed too."""
    return algorithm_named(name).fit(replace(data), parse_params(name, params), context)


def _sample(data: Dataset) -> Dataset:
    """Enough to compile the kernels."""
    return data.subset(data.actions["user"] < 20)


def _rmse(model: Model | None, fold: HeldOut) -> float:
    return rmse(predict_held_out(model, fold), fold.ratings).value


def _folds(options: Options, size: str, folds: int, *, wanted: int) -> list[HeldOut]:
    frame = datasets.movielens(options, size)
    events = np.zeros(len(frame), EVENT)
    for column in ("user", "item"):
        events[column] = frame[column].rank("dense") - 1
    events["time"], events["value"], events["kind"] = frame["time"], frame["rating"], Kind.RATING
    events = events[np.lexsort((events["time"], events["user"]))]
    users, items = int(events["user"].max()) + 1, int(events["item"].max()) + 1
    actions = Feedback().interpret(events, np.arange(items, dtype=np.int32))
    return [
        HeldOut(
            Dataset(actions[~held], users, items),
            *(actions[part][held] for part in ("user", "item", "rating")),
        )
        for held in k_fold(actions, folds)[:wanted]
    ]


def _surprise(fold: HeldOut, settings: dict[str, float]) -> tuple[float, float]:
    """The RMSE, and the seconds of the fit alone."""
    rows = [(*row, None) for row in fold.rest.actions[["user", "item", "rating"]].tolist()]
    training = surprise.Dataset(surprise.Reader(rating_scale=(1, 5))).construct_trainset(rows)
    model = surprise.SVD(random_state=0, **settings)
    seconds = best_seconds(lambda: model.fit(training), repeats=1)
    pairs = zip(fold.users.tolist(), fold.items.tolist(), strict=True)
    return rmse([model.predict(user, item).est for user, item in pairs], fold.ratings).value, seconds
