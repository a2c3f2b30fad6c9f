"""Top-10 lists from `auto` over HTTP, and the training jobs behind them, on Online Retail and Gowalla."""

import random
import time
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix, save_npz
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.numbering import as_dataset, numbered
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import command, load, loads_in_turn, peer_server, scratch_shop
from benchmarks.suites.engines import CONFIDENCE, FACTORS, ITERATIONS, PENALTY
from tests.service import Process

REQUESTS = 50_000


def run(options: Options) -> Iterator[Row]:
    for source, rows in (("Online Retail", _online_retail), ("Gowalla", _gowalla)):
        if options.wants(source):
            yield from rows(options)


def _online_retail(options: Options) -> Iterator[Row]:
    requests = _top_tens(datasets.online_retail(options)["user"].drop_nulls().unique().sort())
    with scratch_shop(options, auto_train=False) as settings:
        command(settings, "import", "events", options.data / "online-retail/orders.csv.gz")
        with Process(settings) as server:
            yield _training_row(server, "Online Retail", limit=30)
            with peer_server(settings, "benchmarks.peers:empty") as peer:
                ours, empty = loads_in_turn((server, requests), (peer, ["/readyz"]))
            yield _while_training(server, "Online Retail", requests)
    share = ours.rate / empty.rate
    yield Row(
        "Top-10 over HTTP; Online Retail",
        str(ours),
        f"an empty FastAPI route: {empty}",
        f"{share:.0%}",
        "40%, p99 under 10 ms",
        share >= 0.4 and ours.p99_ms < 10 and not ours.failed,
    )


def _gowalla(options: Options) -> Iterator[Row]:
    frame = datasets.gowalla(options)
    requests = _top_tens(frame["user"].unique().sort())
    pairs = csr_matrix(as_dataset(numbered(frame)).interactions)
    with scratch_shop(options, auto_train=False) as settings:
        frame.write_csv(source := settings.data_dir.parent / "events.csv")
        command(settings, "import", "events", source)
        with threadpool_limits(1, "blas"):
            model, fit_seconds = _fitted_implicit(pairs)
        model.save(settings.data_dir / "model.npz")
        save_npz(settings.data_dir / "pairs.npz", pairs)
        users = random.Random(0).choices(range(pairs.shape[0]), k=REQUESTS)
        their_requests = [f"/recommendations?user={user}" for user in users]
        with Process(settings) as server:
            yield _als_job(server, fit_seconds)
            yield _training_row(server, "Gowalla", limit=120)
            with peer_server(settings, "benchmarks.peers:implicit_als") as peer:
                ours, theirs = loads_in_turn((server, requests), (peer, their_requests))
            yield _while_training(server, "Gowalla", requests)
    yield Row(
        "Top-10 over HTTP; Gowalla",
        str(ours),
        f"FastAPI and `implicit`: {theirs}",
        f"{ours.rate / theirs.rate:.1f}×",
        "2×",
        ours.rate >= 2 * theirs.rate and not ours.failed,
    )


def _fitted_implicit(pairs: csr_matrix) -> tuple[AlternatingLeastSquares, float]:
    models = [
        AlternatingLeastSquares(FACTORS, PENALTY, CONFIDENCE, iterations=ITERATIONS, random_state=0)
        for _ in range(2)
    ]
    unfitted = iter(models)
    return models[0], best_seconds(lambda: next(unfitted).fit(pairs, show_progress=False), len(models))


def _als_job(server: Process, peer_seconds: float) -> Row:
    def train_and_serve() -> None:
        sizes = {"factors": FACTORS, "iterations": ITERATIONS, "tolerance": 0}
        result = server.client.train(
            "als", "implicit_als", regularization=PENALTY, alpha=CONFIDENCE - 1, **sizes
        )
        assert server.client.read("recommendations", model="als", user_id="0")["version"] == result["version"]

    first, seconds = best_seconds(train_and_serve, 1), best_seconds(train_and_serve)
    return Row(
        "The whole ALS job, from the request to the model serving; Gowalla",
        f"{seconds:.2f} s; a worker's first {first:.2f} s",
        f"`implicit`, the fit alone: {peer_seconds:.2f} s",
        f"{seconds / peer_seconds:.0%} of its time",
        "under 50%",
        seconds < peer_seconds / 2,
    )


def _training_row(server: Process, source: str, *, limit: int) -> Row:
    seconds = best_seconds(server.client.train, 1)
    return Row(
        f"Training `auto` from nothing; {source}", f"{seconds:.1f} s", "", "", f"{limit} s", seconds < limit
    )


def _while_training(server: Process, source: str, requests: Sequence[str]) -> Row:
    job = server.client.write("models/auto/train", {})
    time.sleep(0.5)
    during = load(server, requests)
    overlapped = server.client.write(f"jobs/{job['job_id']}/cancel")["status"] == "cancelled"
    return Row(
        f"Top-10 over HTTP while `auto` trains; {source}",
        str(during),
        "",
        "" if overlapped else "the training ended first",
        "p99 under 25 ms",
        during.p99_ms < 25 and not during.failed,
    )


def _top_tens(users: Sequence[str]) -> list[str]:
    chosen = random.Random(0).choices(list(users), k=REQUESTS)
    return [f"/v1/recommendations?user_id={quote(user)}" for user in chosen]
