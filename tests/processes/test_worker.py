import os
import platform
import socket
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from app.algorithms.context import ThreadMap
from app.jobs import importing, training
from app.jobs.run import Run
from app.jobs.worker import Worker
from app.state.replica import Replica
from tests import shops
from tests.service import COMMAND, environment, eventually, running, working

# In a process of its own, which has loaded no kernel yet.
FIRST_JOB = """
from numba.core.event import install_recorder
from app.algorithms.context import ThreadMap
from app.jobs.rehearsal import rehearse_jobs
from app.jobs.worker import Worker
from app.settings import Settings
from app.shop import jobs, models
from app.shop.shop import Shop

shop = Shop(Settings())
with install_recorder("numba:compiler_lock") as warming:
    rehearse_jobs(shop.replica, Worker(shop.replica, ThreadMap()))
with install_recorder("numba:compiler_lock") as training:
    job = jobs.run_here(shop, models.request_training(shop, "taste", claimed=True))
print(job["result"]["version"], bool(warming.buffer), len(training.buffer))
"""


def test_warm_worker_loads_no_kernel_for_its_first_job(settings):
    with running(settings) as client:
        shops.stock(client).train("taste", "implicit_als", factors=16)
    done = subprocess.run(
        [sys.executable, "-c", FIRST_JOB], env=environment(settings), capture_output=True, text=True
    )
    assert done.stdout.split() == ["2", "True", "0"], done.stderr


def test_worker_that_is_told_to_stop_puts_its_job_back_at_once(settings):
    def status():
        return client.read(f"jobs/{job['job_id']}")["status"]

    # Waiting for a scheduler keeps the job open, and its lease outlasts the test.
    with socket.socket() as deaf, running(settings, worker=False) as client:
        deaf.bind(("127.0.0.1", 0))
        stalled = {"dask_scheduler": f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "job_lease_seconds": 3600}
        job = shops.stock(client).write("models/popular/train", {})
        with subprocess.Popen(
            [*COMMAND, "worker"], env=environment(settings.model_copy(update=stalled))
        ) as worker:
            try:
                eventually(lambda: status() == "running")
            finally:
                worker.terminate()
        assert (worker.returncode, status()) == (0, "queued")
        with working(settings):
            assert client.finished(job)["status"] == "succeeded"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators keep memory in other ways")
def test_worker_gives_back_the_memory_of_a_finished_job(settings, monkeypatch):
    def resident_mb():
        return psutil.Process().memory_info().rss >> 20

    def hungry(_run):
        blocks = [np.ones(4000) for _ in range(10_000)]
        # As a cache would, these keep the heap from shrinking from its end.
        survivors.extend(blocks[::200])
        return {"peak_mb": resident_mb()}

    survivors = []
    monkeypatch.setattr(training, "train", hungry)
    with running(settings) as client:
        peak_mb = shops.stock(client).train("popular")["peak_mb"]
        eventually(lambda: resident_mb() < peak_mb - 200, 30)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process has one priority")
def test_only_learning_runs_at_low_priority(settings, monkeypatch):
    def niceness(_part=None):
        return os.getpriority(os.PRIO_PROCESS, 0)

    def job(run):
        eventually(lambda: renewals)
        return {"own": niceness()}

    def learn(run):
        return job(run) | {"kernels": run.map(niceness, [0])}

    usual, renewals = niceness(), set()
    monkeypatch.setattr(Run, "renew", lambda _run: renewals.add(niceness()))
    monkeypatch.setattr(training, "train", learn)
    monkeypatch.setattr(importing, "import_file", job)
    with (
        running(settings, worker=False) as client,
        closing(Replica(settings)) as replica,
        Worker(replica, ThreadMap(1), 19).working(),
    ):
        assert shops.stock(client).train("popular") == {"own": 19, "kernels": [19]}
        upload = client.post("/v1/imports?kind=events", content="user,item\n1,a\n").json()
        assert client.finished(upload)["result"] == {"own": usual}
    assert renewals == {usual}
