"""Validity checks over HTTP, half of them for values in the set, and a restart with a large set.

The peer is the same server and route, with the Bloom filter replaced by one prepared, indexed look-up for each
value, on the bare SQLite driver and the same table. It makes its digests in the same fast way.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache

import numpy as np
import orjson
from starlette.types import ASGIApp

from app.algorithms.kernel import Mask
from app.main import create_app
from app.settings import Settings
from app.shop.shop import Shop
from app.shop.validity import ValiditySets
from app.storage import validity
from app.validity.digests import digests_of
from benchmarks.report import Options, Row, best_seconds
from benchmarks.server import peer_server, scratch_shop
from tests.service import Client, Process

STORED, PER_REQUEST, REQUESTS, PER_ADDITION = 2_000_000, 10_000, 30, 200_000
NAME = "coupons"
LOOK_UP = "SELECT 1 FROM validity_digests WHERE number = ? AND high = ? AND low = ?"


def run(options: Options) -> Iterator[Row]:
    stored = options.scaled(STORED)
    asked = np.random.default_rng(0).integers(2 * stored, size=(REQUESTS, PER_REQUEST))
    with scratch_shop(options, auto_train=False) as settings:
        with Shop(settings) as shop:
            shop.validity.put(NAME, {"capacity": stored, "error_rate": 0.001})
            for start in range(0, stored, PER_ADDITION):
                shop.validity.add(NAME, _codes(range(start, min(start + PER_ADDITION, stored))))
        with Process(settings, "--no-jobs") as server:
            ours = _rate(server.client, asked, stored, confirm=False, most_wrong=0.002)
            exact = _rate(server.client, asked, stored, confirm=True, most_wrong=0)
        with peer_server(settings, f"{__name__}:by_look_ups") as server:
            theirs = _rate(server.client, asked, stored, confirm=False, most_wrong=0)
        with Shop(settings) as shop:
            shop.validity.check("users", ["compiles the kernels"], confirm=False)
            start = time.perf_counter()
            shop.validity.follow()
            loading = time.perf_counter() - start
    work, peer = f"{PER_REQUEST:,} a request, {stored:,} stored", f"a look-up each: {theirs:,.0f} values/s"
    yield Row(
        f"Bloom checks, {work}",
        f"{ours:,.0f} values/s",
        peer,
        f"{ours / theirs:.1f}×",
        "3×",
        ours >= 3 * theirs,
    )
    yield Row(f"Exact checks, {work}", f"{exact:,.0f} values/s", peer, f"{exact / theirs:.1f}×", "", None)
    yield Row(f"Loading {stored:,} values at a restart", f"{loading:.2f} s", "", "", "", None)


def by_look_ups() -> ASGIApp:
    @cache
    def connected() -> sqlite3.Connection:
        connection = sqlite3.connect(Settings().data_dir / "nextpick.db", check_same_thread=False)
        connection.execute("PRAGMA mmap_size = 1073741824")
        return connection

    def check(self: ValiditySets, name: str, values: Sequence[str], *, confirm: bool) -> Mask:
        with self._database.read() as connection:
            head = validity.head(connection, name)
            key, number = self._filter(connection, head).key, head.number
        digests = digests_of(values, key).view(np.int64).tolist()
        with closing(connected().cursor()) as cursor, cursor.connection:
            cursor.execute("BEGIN")
            return np.array([bool(cursor.execute(LOOK_UP, (number, *pair)).fetchone()) for pair in digests])

    ValiditySets.check = check
    return create_app()


def _codes(numbers: Sequence[int]) -> list[str]:
    return [f"SAVE-{number:011}" for number in numbers]


def _rate(client: Client, asked: np.ndarray, stored: int, *, confirm: bool, most_wrong: float) -> float:
    """One request at a time. The answers are checked after the clock has stopped."""
    bodies = [orjson.dumps({"values": _codes(numbers.tolist()), "confirm": confirm}) for numbers in asked]
    answers = []

    def send() -> None:
        answers[:] = [client.post(f"/v1/validity/{NAME}/check", content=body) for body in bodies]

    seconds = best_seconds(send)
    valid, held = np.array([answer.json()["valid"] for answer in answers]), asked < stored
    if not valid[held].all() or valid[~held].mean() > most_wrong:
        raise RuntimeError("The answers are wrong.")
    return asked.size / seconds
