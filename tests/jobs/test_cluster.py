"""A real Dask scheduler with two worker processes, all on this machine."""

import itertools
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from app.algorithms.context import Context, ThreadMap
from app.algorithms.packing import pack
from app.algorithms.table import ALGORITHMS, algorithm_named
from app.jobs import cluster as cluster_module
from app.jobs.cluster import DaskMap
from app.serving import batch
from tests import shops
from tests.algorithms.datasets import tastes
from tests.postgres import free_port
from tests.service import eventually, running

LOCAL_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder):
        self._folder, self._processes, port = folder, [], free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("dask_scheduler", "--port", str(port))
        self.workers = [self.start_worker(), self.start_worker()]

    def start_worker(self):
        return self._start("dask_worker", self.address, "--nthreads", "1", "--no-nanny")

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, module, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *arguments, *LOCAL_ONLY]
        variables = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        self._processes.append(subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL))
        return self._processes[-1]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    dask = Dask(tmp_path_factory.mktemp("dask"))

    def width():
        with DaskMap(dask.address) as parallel:
            return parallel.width

    try:
        eventually(lambda: width() == 2)
        yield dask
    finally:
        dask.stop()


def arrays_of(name, **context):
    algorithm = algorithm_named(name)
    # As in a job.
    with threadpool_limits(1, "blas"):
        return pack(algorithm.fit(tastes(), algorithm.params_type(), Context(**context)))[1]


def assert_alike(arrays, expected):
    assert arrays.keys() == expected.keys()
    for key, array in arrays.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, expected[key], rtol=1e-4, atol=1e-5)
        else:
            assert array.tobytes() == expected[key].tobytes()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_cluster_fits_the_same_model_as_threads(dask, name):
    with DaskMap(dask.address) as parallel:
        assert_alike(arrays_of(name, map=parallel), arrays_of(name, map=ThreadMap(2)))


def test_error_on_a_worker_reaches_the_caller(dask):
    with DaskMap(dask.address) as parallel, pytest.raises(ZeroDivisionError):
        parallel(divmod, [1, 2], 0)


def test_service_trains_and_scores_on_the_cluster(dask, settings, monkeypatch):
    def export(client):
        return client.get("/v1/exports?kind=recommendations&format=csv&model=near&n=20").text

    def counted(self, function, *arguments, call=DaskMap.__call__):
        mapped.append(function.__module__)
        return call(self, function, *arguments)

    mapped = []
    monkeypatch.setattr(batch, "ROWS_PER_BLOCK", 200)
    monkeypatch.setattr(DaskMap, "__call__", counted)
    with running(settings) as client:
        shops.stock(client).send_ok("DELETE", "users/c7")
        client.train("near", "item_knn")
        client.write("items", {"item_id": "garden-2", "available": False})
        expected = export(client)
    assert not mapped
    with running(settings.model_copy(update={"dask_scheduler": dask.address})) as client:
        client.train("near", "item_knn")
        assert export(client) == expected
    assert len(expected.splitlines()) == 1 + 89 * 20
    assert {"app.algorithms.nearest_items", "app.jobs.scoring"} <= set(mapped)


def test_absent_scheduler_fails_jobs_and_exports_and_names_the_setting(settings, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with running(settings.model_copy(update={"dask_scheduler": address})) as client:
            job = client.finished(client.write("models/popular/train", {}))
            export = client.get("/v1/exports?kind=recommendations&format=csv")
    assert "NEXTPICK_DASK_SCHEDULER" in job["error"]
    assert export.status_code == 503
    assert "NEXTPICK_DASK_SCHEDULER" in export.json()["detail"]


def test_export_from_the_cluster_leaves_out_a_customer_who_is_erased_meanwhile(dask, settings, monkeypatch):
    def erasing(self, *arguments, call=DaskMap.__call__):
        client.send_ok("DELETE", "users/ann")
        return call(self, *arguments)

    monkeypatch.setattr(DaskMap, "__call__", erasing)
    with running(settings.model_copy(update={"dask_scheduler": dask.address}), worker=False) as client:
        client.buy("ann", "mug")
        client.buy("bob", "pot")
        _, *lines = client.get("/v1/exports?kind=recommendations&format=csv").text.splitlines()
    assert [line.split(",")[:3] for line in lines] == [["bob", "1", "mug"]]


def test_fit_outlives_a_worker_that_is_killed_midway(dask):
    waits = itertools.count()

    def kill_while_tasks_are_out():
        if next(waits) == 4:
            dask.workers[0].kill()

    with DaskMap(dask.address, kill_while_tasks_are_out) as parallel:
        survived = arrays_of("implicit_als", map=parallel)
    assert dask.workers[0].poll() == -9
    assert_alike(survived, arrays_of("implicit_als", map=ThreadMap(2)))


def test_shared_data_that_dies_with_its_worker_is_sent_again(dask):
    with DaskMap(dask.address) as parallel:
        assert parallel(divmod, [7, 9], 2) == [(3, 1), (4, 1)]
        for worker in dask.workers:
            worker.kill()
        dask.start_worker()
        assert parallel(divmod, [7, 9], 2) == [(3, 1), (4, 1)]
