"""Real processes meet real faults."""

import itertools
import json
import os
import random
import resource
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from app.settings import Settings
from tests import shops
from tests.postgres import Cluster
from tests.scraping import Scrape
from tests.service import Client, Process, eventually, running, working


class Traffic:
    """Clients that read, and write numbered events, sending each again until it is acknowledged."""

    def __init__(self, port):
        self.port = port
        self.acknowledged, self.reads, self.writes = [], Counter(), Counter()
        self._numbers, self._ended = itertools.count(), threading.Event()

    @contextmanager
    def flowing(self, **list_options):
        with ThreadPoolExecutor(3) as pool:
            clients = [
                pool.submit(self._write),
                pool.submit(self._write),
                pool.submit(self._read, list_options),
            ]
            try:
                yield self
            finally:
                self._ended.set()
        for client in clients:
            client.result()

    def await_more(self, count=10):
        goal = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= goal)

    def assert_stored_once(self, client, *, others):
        exported = client.get("/v1/exports?kind=events&format=jsonl").text.splitlines()
        stored = Counter(json.loads(line).get("event_id") for line in exported)
        assert len(exported) == client.read("stats")["events"]
        assert stored.pop(None, 0) == others
        assert set(stored.values()) == {1}
        # A write that was cut off at the very end may have been stored too.
        assert set(self.acknowledged) <= stored.keys()
        assert len(stored) <= len(self.acknowledged) + 2

    def _write(self):
        event = None
        with Client(0) as client:
            while not self._ended.wait(0.01):
                n = event["value"] if event else next(self._numbers)
                event = {"user_id": f"u{n % 9}", "item_id": "garden-1", "type": "dwell", "value": n}
                if self._send(client, self.writes, "POST", "events", json=event | {"event_id": f"e{n}"}):
                    self.acknowledged.append(f"e{n}")
                    event = None

    def _read(self, options):
        with Client(0) as client:
            while not self._ended.wait(0.01):
                if answer := self._send(client, self.reads, "GET", "recommendations", params=options):
                    assert len({item["item_id"] for item in answer["items"]}) == 10

    def _send(self, client, statuses, method, path, **request):
        try:
            response = client.request(method, f"http://127.0.0.1:{self.port}/v1/{path}", **request)
        except httpx.TransportError:
            statuses["unanswered"] += 1
            return None
        statuses[response.status_code] += 1
        return response.is_success and response.json()


def worker_of(server):
    def living():
        children = psutil.Process(server.process.pid).children()
        return [
            child
            for child in children
            if child.status() != psutil.STATUS_ZOMBIE and "worker" in child.cmdline()
        ]

    return eventually(living)[0]


def test_kill_9_of_worker_and_server_loses_and_doubles_nothing_and_jobs_finish_later(either_settings):
    settings = either_settings.model_copy(update={"job_lease_seconds": 1, "compact_after": 50})
    chance, rows = random.Random(), 40_000
    orders = "user_id,item_id,timestamp\n" + "".join(
        f"c{n % 900},garden-{n % 11},{shops.START + n}\n" for n in range(rows)
    )
    # Long enough to be cut off anywhere.
    slow = {"algorithm": "implicit_als", "params": {"iterations": 200}}

    def await_running(client, job):
        eventually(lambda: client.read(f"jobs/{job['job_id']}")["status"] != "queued")
        time.sleep(chance.random() * 0.3)

    with Process(settings) as first:
        shops.stock(first.client).train("taste", "popular")
        with Traffic(first.port).flowing(user_id="c1", model="taste") as traffic:
            imported = first.client.post("/v1/imports?kind=events", content=orders).json()
            # With a result and no end, it has committed some of its chunks.
            eventually(lambda: first.client.read(f"jobs/{imported['job_id']}")["result"])
            worker_of(first).kill()
            trained = first.client.write("models/taste/train", slow)
            await_running(first.client, trained)
            assert traffic.reads.keys() == traffic.writes.keys() == {200}
            first.kill()
            with Process(settings) as second:
                traffic.port = second.port
                assert second.client.finished(imported)["result"]["accepted"] == rows
                assert second.client.finished(trained)["result"]["version"] == 2
                assert second.client.read("recommendations", user_id="c1", model="taste")["version"] == 2
                # The last start must join a snapshot to the changes after it.
                eventually(lambda: second.client.read("jobs", kind="compact", status="succeeded")["jobs"])
                traffic.await_more(chance.randint(10, 40))
                second.kill()
    assert traffic.reads.keys() == traffic.writes.keys() == {200, "unanswered"}
    with running(settings, worker=False) as third:
        traffic.assert_stored_once(third, others=rows + len(shops.orders()))
        assert Scrape(third)("model_faults") == 0


def test_reads_outlast_a_stopped_postgresql_and_all_recovers_without_a_restart(settings, cluster):
    url = cluster.new_database().replace("nextpick@", "nextpick:hunter2@")
    with Process(Settings(**settings.model_dump(exclude_unset=True), database_url=url)) as server:
        client = shops.stock(server.client)
        client.train("taste", "popular")
        worker = worker_of(server)
        with Traffic(server.port).flowing(user_id="c1", model="taste") as traffic:
            traffic.await_more()
            cluster.stop()
            try:
                reads = traffic.reads[200]
                eventually(lambda: traffic.writes[503] > 10 and traffic.reads[200] > reads + 30)
                refusal = client.post("/v1/items", json={"item_id": "mug"})
                assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
                assert client.get("/readyz").is_success
                assert Scrape(client)("database_up") == 0
                eventually(lambda: Scrape(client)("replica_lag_seconds") > 1)
            finally:
                cluster.start()
            traffic.await_more()
        assert (traffic.reads.keys(), traffic.writes.keys()) == ({200}, {200, 503})
        traffic.assert_stored_once(client, others=len(shops.orders()))
        assert client.train("taste", "popular")["version"] == 2
        assert worker_of(server) == worker
        assert "The database cannot be used just now" in server.log.read_text()
        assert "hunter2" not in server.log.read_text() + refusal.text


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the disk is filled by a limit that Linux sets")
def test_full_disk_and_damaged_model_give_clear_errors_and_lose_nothing(settings, caplog):
    @contextmanager
    def no_room(pid, size):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    with Process(settings) as server:
        client = shops.stock(server.client)
        client.train("near", "item_knn")
        with Traffic(server.port).flowing(user_id="c1", model="near") as traffic:
            traffic.await_more()
            with no_room(server.process.pid, 65_536):
                eventually(lambda: traffic.writes[503] > 10)
                write = client.post("/v1/items", json={"item_id": "mug"})
                upload = client.post(
                    "/v1/imports?kind=events", content="user_id,item_id\n" + "a,b\n" * 20_000
                )
                assert (write.status_code, upload.status_code) == (503, 503)
                assert "room" in write.json()["detail"]
                assert "room" in upload.json()["detail"]
                assert not list(settings.data_dir.glob("store/*/upload-*"))
            traffic.await_more()
            # What a process has loaded outlasts its files.
            for array in settings.data_dir.glob("store/*/model-*/*.npy"):
                os.truncate(array, 0)
            traffic.await_more()
        assert (traffic.reads.keys(), traffic.writes.keys()) == ({200}, {200, 503})

    with running(settings, worker=False) as client:
        answer = client.read("recommendations", user_id="c1", model="near")
        assert (answer["version"], len(answer["items"])) == (None, 10)
        assert Scrape(client)("model_faults") == 1
        assert "Version 1 of near is not served" in caplog.text
        assert "is damaged" in client.post("/v1/models/near/activate", json={"version": 1}).text
        traffic.assert_stored_once(client, others=len(shops.orders()))
        with working(settings):
            eventually(lambda: client.read("recommendations", model="near")["version"] == 2)
        assert set(map(shops.aisle_of, client.listed(user_id="c1", model="near", n=3))) == {"kitchen"}


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="nextpick-disk-") as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", folder]).returncode:
            pytest.skip("a small disk cannot be mounted without privileges")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_full_disk_under_postgresql_and_the_store_gives_clear_errors_and_loses_nothing(settings, small_disk):
    visits = [{"user_id": f"u{n}", "item_id": "garden-1", "type": "view"} for n in range(2000)]
    with ExitStack() as stack:
        stack.callback((cluster := Cluster(small_disk)).remove)
        own = {"database_url": cluster.new_database(), "model_store": str(small_disk / "store")}
        client = stack.enter_context(running(Settings(**settings.model_dump(exclude_unset=True), **own)))
        shops.stock(client).train("taste", "popular")
        with pytest.raises(OSError, match="No space"), (small_disk / "filler").open("wb") as filler:
            filler.writelines(itertools.repeat(bytes(1 << 20)))

        assert "room" in client.finished(client.write("models/taste/train", {}))["error"]
        refusal = client.post("/v1/events", json=visits)
        assert (refusal.status_code, "room" in refusal.json()["detail"]) == (503, True)
        assert client.read("recommendations", user_id="c1", model="taste")["version"] == 1
        assert client.read("stats")["events"] == len(shops.orders())

        (small_disk / "filler").unlink()
        assert client.write("events", visits) == {"accepted": len(visits), "duplicates": 0}
        assert client.train("taste", "popular")["data"]["events"] == len(shops.orders()) + len(visits)
