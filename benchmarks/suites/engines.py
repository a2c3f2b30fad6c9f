"""Implicit ALS beside `implicit` and `irspack`, and cosine item neighbours beside `similaripy`.

nextpick is timed from its list of events, so it also pays for the matrix that the peers are handed. Each case
runs in a new process with an empty compile cache, with BLAS on one thread beside everyone's own threads, and
without the variables that would hold OpenBLAS to an older processor.
"""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import similaripy
from implicit.cpu.als import AlternatingLeastSquares
from irspack import IALSRecommender
from scipy.sparse import csr_array, csr_matrix

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.implicit_als import ImplicitAls, ImplicitAlsParams
from app.algorithms.implicit_fold_in import fold_in
from app.algorithms.item_knn import ItemKnn, ItemKnnParams
from benchmarks import datasets
from benchmarks.numbering import as_dataset, numbered
from benchmarks.report import Options, Row, best_seconds

FACTORS, ITERATIONS, PENALTY, CONFIDENCE, NEIGHBOURS = 64, 15, 30.0, 8.0, 100
# A peer may take fewer solver steps, and so less time, if its loss stays within this share of nextpick's.
SOLVER_STEPS, EQUAL_LOSS = (2, 3), 0.001
SOURCES = {
    "MovieLens 1M": lambda options: datasets.movielens(options, "1m").drop("rating"),
    "Gowalla": datasets.gowalla,
}


class Fit(NamedTuple):
    seconds: float
    loss: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, loss {self.loss:,.0f}"


def run(options: Options) -> Iterator[Row]:
    for work, compare in (("Implicit ALS", _compare_als), ("Item neighbours", _compare_neighbours)):
        if sources := [source for source in SOURCES if options.wants(f"{work}, {source}")]:
            yield from _in_new_process(compare, sources, options)


def _in_new_process(compare: Callable[..., Iterator[Row]], sources: list[str], options: Options) -> list[Row]:
    with tempfile.TemporaryDirectory() as cache:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        with (
            patch.dict(os.environ, kept, clear=True, OPENBLAS_NUM_THREADS="1", NUMBA_CACHE_DIR=cache),
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            return process.submit(_rows, compare, sources, options).result()


def _rows(compare: Callable[..., Iterator[Row]], sources: list[str], options: Options) -> list[Row]:
    return [
        row
        for source in sources
        for row in compare(source, as_dataset(numbered(SOURCES[source](options))), source == sources[0])
    ]


def _timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    results = []
    return best_seconds(lambda: results.append(work()), repeats), results[-1]


def _compile_row(work: str, first_seconds: float, seconds: float) -> Row:
    return Row(f"{work}: compiling, once", f"{first_seconds - seconds:.1f} s", "", "", "", None)


def als_loss(pairs: csr_matrix, users: np.ndarray, items: np.ndarray) -> float:
    """Σ c · (p − x · y)² over all users and items, plus the penalty."""
    x, y = users.astype(np.float64), items.astype(np.float64)
    wanted = np.concatenate(
        [y[row] @ user for user, row in zip(x, np.split(pairs.indices, pairs.indptr[1:-1]), strict=True)]
    )
    everything = np.sum((x.T @ x) * (y.T @ y))
    penalty = PENALTY * (np.sum(x * x) + np.sum(y * y))
    return float(everything + np.sum(CONFIDENCE * (1 - wanted) ** 2 - wanted**2) + penalty)


def _implicit(pairs: csr_matrix, steps: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    model = AlternatingLeastSquares(
        FACTORS, PENALTY, CONFIDENCE, iterations=ITERATIONS, num_threads=threads, random_state=0
    )
    model.cg_steps = steps
    model.fit(pairs, show_progress=False)
    return model.user_factors, model.item_factors


def _irspack(pairs: csr_matrix, steps: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    model = IALSRecommender(
        pairs * (CONFIDENCE - 1),
        n_components=FACTORS,
        alpha0=1,
        reg=PENALTY,
        nu=0,
        loss_type="ORIGINAL",
        max_cg_steps=steps,
        n_threads=threads,
        train_epochs=ITERATIONS,
    )
    # Its progress bar cannot be turned off.
    with redirect_stdout(io.StringIO()):
        model.learn()
    return model.get_user_embedding(), model.get_item_embedding()


def _compare_als(source: str, data: Dataset, first: bool) -> Iterator[Row]:
    context, pairs = Context(), csr_matrix(data.interactions)
    params = ImplicitAlsParams(
        factors=FACTORS, iterations=ITERATIONS, regularization=PENALTY, alpha=CONFIDENCE - 1, tolerance=0
    )

    def fit() -> ImplicitAls:
        return ImplicitAls.fit(replace(data), params, context)

    first_seconds, (seconds, model) = best_seconds(fit, 1), _timed(fit, 5)
    # The model holds no users: they are folded in, as in a request.
    rows = np.split(pairs.indices, pairs.indptr[1:-1])
    users = [fold_in(*model.members[0], row, np.full(len(row), params.alpha, np.float32)) for row in rows]
    # The loss at the end of the fit is a little higher, and is the fairer one to compare.
    loss = max(als_loss(pairs, np.array(users), model.item_vectors()), model.report["loss"][-1])
    for name, peer, target in (("implicit", _implicit, 5), ("irspack", _irspack, 2.5)):
        fits = {}
        for steps in SOLVER_STEPS:
            peer_seconds, factors = _timed(partial(peer, pairs, steps, context.map.width), 2)
            fits[steps] = Fit(peer_seconds, als_loss(pairs, *factors))
        steps = min((s for s in fits if fits[s].loss <= loss * (1 + EQUAL_LOSS)), default=max(fits))
        ratio = fits[steps].seconds / seconds
        yield Row(
            f"Implicit ALS, {FACTORS} factors, {ITERATIONS} iterations; {source}",
            str(Fit(seconds, loss)),
            f"`{name}`, {steps} solver steps: {fits[steps]}",
            f"{ratio:.1f}×",
            f"{target}× at equal or lower loss",
            ratio >= target and loss <= fits[steps].loss,
        )
    if first:
        yield _compile_row("Implicit ALS", first_seconds, seconds)


def _compare_neighbours(source: str, data: Dataset, first: bool) -> Iterator[Row]:
    context, by_item = Context(), data.interactions.T.tocsr()
    params = ItemKnnParams(similarity="cosine", k=NEIGHBOURS, shrinkage=0)

    def fit() -> ItemKnn:
        return ItemKnn.fit(replace(data), params, context)

    first_seconds, (seconds, model) = best_seconds(fit, 1), _timed(fit, 5)
    # The peer lists each item as its own neighbour.
    peer = partial(similaripy.cosine, by_item, k=NEIGHBOURS + 1, verbose=False, num_threads=context.map.width)
    peer_seconds, theirs = min(
        (_timed(partial(peer, block_size=size), 3) for size in (0, None)), key=lambda t: t[0]
    )
    offsets, neighbours, similarities = model.alike
    # Ties may be broken either way, but they leave each item's total the same.
    totals = csr_array((similarities, neighbours, offsets), theirs.shape).sum(axis=1)
    same = np.allclose(totals + 1, np.ravel(theirs.sum(axis=1)), rtol=1e-4)
    yield Row(
        f"Cosine top-{NEIGHBOURS} item neighbours; {source}",
        f"{seconds:.3f} s",
        f"`similaripy` {peer_seconds:.3f} s",
        f"{peer_seconds / seconds:.1f}×, {'the same' if same else 'different'} similarities",
        "2×",
        same and peer_seconds / seconds >= 2,
    )
    if first:
        yield _compile_row("Item neighbours", first_seconds, seconds)
