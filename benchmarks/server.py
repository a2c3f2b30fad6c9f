"""Real shops and real servers for benchmarks, and `wrk` to load them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from app.settings import Settings
from benchmarks.report import Options
from tests.service import COMMAND, KEY, Process, environment, nextpick

CONNECTIONS, ROUNDS, GIGABYTE, IDLE_PERCENT = 16, 5, 1024, 15
SCRIPT = Path(__file__).with_name("requests.lua")


class Load(NamedTuple):
    rate: float
    p50_ms: float
    p99_ms: float
    failed: int

    def __str__(self) -> str:
        failures = f", {self.failed:,} failed" if self.failed else ""
        return f"{self.rate:,.0f} requests/s, p99 {self.p99_ms:.1f} ms{failures}"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.peak_mb / GIGABYTE:.1f} GB"


def cost_of(settings: Settings, *arguments: str) -> Cost:
    """Of a `nextpick` command. `getrusage` would count the peak of this process too, which a child inherits."""
    started, peak_kb = time.perf_counter(), 0
    with subprocess.Popen(
        [*COMMAND, *arguments], env=environment(settings), stdout=subprocess.DEVNULL
    ) as child:
        while child.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                peak_kb = int(found[1])
            time.sleep(0.05)
    if child.returncode:
        raise RuntimeError(f"nextpick {arguments[0]} failed.")
    return Cost(time.perf_counter() - started, peak_kb / 1024)


def command(settings: Settings, *arguments: object) -> str:
    """Runs `nextpick` to its end, and returns what it printed."""
    done = nextpick(settings, *arguments, timeout=None)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


@contextmanager
def scratch_shop(options: Options, copy_of: Path | None = None, **settings: Any) -> Iterator[Settings]:
    """The settings of a shop that is deleted afterwards: an empty one, or a copy of a data folder."""
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        data_dir = Path(folder).resolve() / "data"
        if copy_of:
            shutil.copytree(copy_of, data_dir)
        yield Settings(data_dir=data_dir, api_key=KEY, **settings)


def generated_shop(options: Options, *, events: int, customers: int, items: int) -> Path:
    """The data folder of a generated and trained shop. It is kept for later runs, so work on a copy."""
    folder = options.work.resolve() / f"generated-{events}-{customers}-{items}"
    if not folder.exists():
        with scratch_shop(options) as settings:
            sizes = "--events", events, "--customers", customers, "--items", items
            command(settings, "demo", "--no-serve", "--folder", settings.data_dir, *sizes)
            settings.data_dir.rename(folder)
    return folder


def peer_server(settings: Settings, factory: str) -> Process:
    """Another application, such as `benchmarks.peers:empty`, under the same uvicorn. It needs a /readyz."""
    uvicorn = [sys.executable, "-m", "uvicorn", factory, "--factory", "--no-access-log", "--no-server-header"]
    return Process(settings, "--no-proxy-headers", command=uvicorn)


def memory_mb(server: Process) -> float:
    """The resident memory of the serving process, without its worker."""
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def settle(server: Process) -> None:
    """Waits until a new server's worker has loaded or compiled its kernels, which happens once."""
    workers = psutil.Process(server.process.pid).children()
    while any(worker.cpu_percent(interval=1) > IDLE_PERCENT for worker in workers):
        pass


def load(server: Process, requests: Sequence[str], seconds: int = 5) -> Load:
    """Sends these in turn, with `wrk` on one core and the server on another.

    A request is a path to GET, or a path, a tab and the JSON to POST.
    """
    *_, server_core, wrk_core = sorted(os.sched_getaffinity(0))
    with tempfile.NamedTemporaryFile("w") as file, _pinned(server.process.pid, server_core):
        file.writelines(f"{request}\n" for request in requests)
        file.flush()
        wrk = f"taskset -c {wrk_core} wrk -t1 -c{CONNECTIONS} -d{seconds}s --timeout 30s".split()
        target = ["-H", f"Authorization: Bearer {KEY}", "-s", SCRIPT, f"http://127.0.0.1:{server.port}"]
        printed = subprocess.run([*wrk, *target, "--", file.name], check=True, capture_output=True).stdout
    return Load(*json.loads(printed.splitlines()[-1]))


def loads_in_turn(*sides: tuple[Process, Sequence[str]]) -> list[Load]:
    """Each warmed server's median round. They take turns, so that a change in the machine's speed meets all."""
    _, *rounds = ([load(*side, seconds=1 + bool(turn)) for side in sides] for turn in range(1 + ROUNDS))
    return [
        sorted(own)[ROUNDS // 2]._replace(failed=sum(each.failed for each in own))
        for own in zip(*rounds, strict=True)
    ]


@contextmanager
def _pinned(pid: int, core: int) -> Iterator[None]:
    def allow(cores: set[int]) -> None:
        listed = ",".join(map(str, cores))
        subprocess.run(["taskset", "--all-tasks", "-cp", listed, str(pid)], capture_output=True, check=False)

    allow({core})
    try:
        yield
    finally:
        allow(os.sched_getaffinity(0))
