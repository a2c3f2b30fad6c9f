"""Neighbour rating predictions beside Surprise's: fit on 90% of MovieLens 1M, and predict the rest.

Both sides use Pearson over co-rated items, 40 neighbours and mean-adjusted weighting, which is Surprise's
`KNNWithMeans`. nextpick's limits are raised so that it considers every neighbour, as Surprise does.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import surprise

from app.algorithms.context import Context
from app.algorithms.contract import Params, Query
from app.algorithms.data import Dataset
from app.algorithms.item_knn import ItemKnnParams
from app.algorithms.neighbourhood import MOST_NEIGHBOURS
from app.algorithms.table import algorithm_named
from app.algorithms.user_knn import UserKnnParams
from benchmarks import datasets
from benchmarks.numbering import as_dataset, numbered
from benchmarks.report import Options, Row

K = 40
SHARED = {"similarity": "pearson", "k": K, "shrinkage": 0, "combine": "adjusted", "rank_by": "rating"}
CASES = {
    "item_knn": ItemKnnParams(**SHARED, candidates=10_000),
    "user_knn": UserKnnParams(**SHARED, history_items=10_000),
}
TARGET = 20
# Predictions this close agree. The others differ in which of several equally near neighbours comes 40th.
AGREEMENT, LEAST_AGREEING = 1e-3, 0.95
# On this many ratings every neighbour is let in, which leaves no tie to break and no excuse.
EXACT_RATINGS = 50_000


def run(options: Options) -> Iterator[Row]:
    ratings = datasets.movielens(options, "1m")
    train, test = _parted(ratings.head(options.scaled(len(ratings))))
    data, truth = as_dataset(train), test["rating"].to_numpy()
    for name, params in CASES.items():
        if not options.wants(name):
            continue
        # This also compiles the kernels.
        yield _with_every_neighbour(name, params, ratings.head(EXACT_RATINGS))
        seconds, ours = _nextpick(name, params, data, test)
        peer_seconds, theirs = _surprise(name, K, train, test)
        answered = ~np.isnan(ours)
        # Where no neighbour is found the service falls back; here both sides get the peer's fallback.
        error, peer_error = (_rmse(each, truth) for each in (np.where(answered, ours, theirs), theirs))
        yield Row(
            f"`{name}`, fit and {len(test):,} predictions; MovieLens 1M",
            f"{seconds:.2f} s, RMSE {error:.4f}",
            f"Surprise {peer_seconds:.1f} s, RMSE {peer_error:.4f}",
            f"{peer_seconds / seconds:.0f}×",
            f"{TARGET}×",
            peer_seconds / seconds >= TARGET,
        )
        agreeing = np.mean(np.abs(ours - theirs) < AGREEMENT)
        yield Row(
            f"`{name}`, predictions within {AGREEMENT} of Surprise's",
            f"{answered.mean():.2%} answered",
            "",
            f"{agreeing:.2%}",
            "the same but for ties",
            bool(agreeing >= LEAST_AGREEING),
        )


def _parted(ratings: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    ratings, held_out = numbered(ratings), np.random.default_rng(0).random(len(ratings)) < 0.1
    return ratings.filter(~held_out), ratings.filter(held_out).sort("user")


def _with_every_neighbour(name: str, params: Params, ratings: pl.DataFrame) -> Row:
    train, test = _parted(ratings)
    _, ours = _nextpick(name, params.model_copy(update={"k": MOST_NEIGHBOURS}), as_dataset(train), test)
    _, theirs = _surprise(name, MOST_NEIGHBOURS, train, test)
    gaps = np.abs(ours - theirs)[~np.isnan(ours)]
    return Row(
        f"`{name}` with every neighbour, the largest gap to Surprise; {len(ratings):,} ratings",
        f"{len(gaps):,} of {len(test):,} answered",
        "",
        f"{gaps.max():.1g}",
        str(AGREEMENT),
        bool(gaps.max() < AGREEMENT),
    )


def _rmse(predictions: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predictions - truth) ** 2)))


def _nextpick(name: str, params: Params, data: Dataset, test: pl.DataFrame) -> tuple[float, np.ndarray]:
    start, data, context = time.perf_counter(), replace(data), Context()
    model = algorithm_named(name).fit(data, params, context)
    users, starts = np.unique(test["user"], return_index=True)
    queries = [Query(data.history(user), 0, user=user) for user in users.tolist()]
    answers = model.predict_many(queries, data, np.split(test["item"].to_numpy(writable=True), starts[1:]))
    return time.perf_counter() - start, np.concatenate(answers).clip(1, 5)


def _surprise(name: str, k: int, train: pl.DataFrame, test: pl.DataFrame) -> tuple[float, np.ndarray]:
    columns = ["user", "item", "rating"]
    frame = pd.DataFrame({column: train[column].to_numpy() for column in columns})
    trainset = surprise.Dataset.load_from_df(
        frame, surprise.Reader(rating_scale=(1, 5))
    ).build_full_trainset()
    questions = test.select(columns).rows()
    start = time.perf_counter()
    similarity = {"name": "pearson", "user_based": name == "user_knn"}
    answers = surprise.KNNWithMeans(k, sim_options=similarity, verbose=False).fit(trainset).test(questions)
    return time.perf_counter() - start, np.array([answer.est for answer in answers])
