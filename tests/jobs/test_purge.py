"""An erased customer leaves every file, which is checked by searching the bytes."""

import subprocess
from contextlib import closing

import numpy as np
import pytest

from app.algorithms.context import Context
from app.algorithms.packing import pack
from app.algorithms.table import ALGORITHMS, algorithm_named
from app.jobs import schedule
from app.jobs.compaction import renew_snapshot
from app.records import SECOND
from app.settings import Settings
from app.shop import jobs
from app.shop.shop import Shop
from app.storage.database import Database
from app.storage.impressions import of_customers, subject_of
from tests import shops
from tests.algorithms.datasets import tastes
from tests.postgres import Cluster
from tests.scraping import Scrape
from tests.service import eventually, running, working

CUSTOMER, VISITOR, BASKET, EVENT = "ann@example.org", "visitor-of-ann", "order-of-ann", "event-of-ann"
# Was shown a list, and did nothing.
ONLOOKER = "onlooker@example.org"
MOMENT = 1_690_123_456


@pytest.fixture(params=["sqlite", "postgresql"])
def shop_and_folders(request, settings):
    """On a cluster of its own, which holds no other test's bytes."""
    if request.param == "sqlite":
        yield settings, [settings.data_dir]
        return
    cluster = Cluster()
    url = cluster.new_database()
    yield (
        Settings(**settings.model_dump(exclude_unset=True), database_url=url),
        [settings.data_dir, cluster.folder],
    )
    cluster.remove()


def files_with_traces(folders):
    """In another process, since closing a file here would drop this one's SQLite locks on it."""
    numbers = [MOMENT * SECOND, *map(subject_of, (CUSTOMER, VISITOR, ONLOOKER))]
    spellings = [
        "".join(f"\\x{byte:02x}" for byte in number.to_bytes(8, order))
        for number in numbers
        for order in ("little", "big")
    ]
    # grep reads a line at a time, and could never find one of these.
    assert not any("\\x0a" in spelling for spelling in spellings)
    pattern = "|".join([CUSTOMER, VISITOR, ONLOOKER, BASKET, EVENT, *spellings])
    search = ["grep", "--recursive", "--files-with-matches", "--text", "--perl-regexp", pattern, *folders]
    return subprocess.run(search, capture_output=True, text=True, env={"LC_ALL": "C"}).stdout


def impressions_of(settings, *user_ids):
    with closing(Database(settings)) as database, database.read() as connection:
        return len(of_customers(connection, user_ids))


def test_erased_customer_is_unserved_at_once_and_then_leaves_every_file(shop_and_folders, monkeypatch):
    settings, folders = shop_and_folders
    upload = f"user_id,item_id,timestamp\n{CUSTOMER},garden-3,{MOMENT}\nbob,mug,{CUSTOMER}\n"
    with running(settings) as client:
        shops.stock(client)
        for n in range(3):
            client.buy(CUSTOMER, f"garden-{n}", basket_id=BASKET, event_id=f"{EVENT}-{n}", timestamp=MOMENT)
        client.buy(VISITOR, "garden-4")
        client.send_ok("PUT", "scenarios/home", {"options": {"n": 3}})
        for user_id in (CUSTOMER, VISITOR, ONLOOKER, "c1"):
            client.read("recommendations", scenario="home", user_id=user_id)
        client.write("user-merges", {"source_id": VISITOR, "target_id": CUSTOMER})
        client.write("ratings", {"user_id": CUSTOMER, "item_id": "garden-5", "rating": 5})
        assert client.upload("events", upload, skip_bad_rows=True)["status"] == "succeeded"
        assert client.upload("events", upload)["status"] == "failed"
        assert client.upload("events", upload.rpartition("bob")[0])["status"] == "succeeded"
        client.train("near", "item_knn")
        evaluation = client.finished(client.write("evaluations", {"models": ["near"]}))
        assert evaluation["status"] == "succeeded", evaluation["error"]
        with Shop(settings) as shop:
            renew_snapshot(shop.replica)
        personal = client.listed(user_id=CUSTOMER, model="near")

        client.send_ok("DELETE", f"users/{ONLOOKER}")
        assert Scrape(client)("erasure_pending_seconds") > 0
        assert impressions_of(settings, CUSTOMER, VISITOR, ONLOOKER, "c1") == 3
        client.send_ok("DELETE", f"users/{CUSTOMER}")
        assert impressions_of(settings, CUSTOMER, VISITOR, ONLOOKER, "c1") == 1
        client.train("near", "item_knn")
        client.write("models/near/activate", {"version": 1})
        for user_id in (CUSTOMER, VISITOR):
            assert client.get(f"/v1/users/{user_id}").status_code == 404
            assert client.listed(user_id=user_id, model="near") == client.listed(model="near") != personal
        assert "snapshot" in files_with_traces(folders)
        assert Scrape(client)("erasure_pending_seconds") > 0

        monkeypatch.setattr(schedule, "SHORTEST_PURGE_WAIT", 0)
        (purge,) = eventually(lambda: client.read("jobs", kind="purge")["jobs"])
        purge = client.finished(purge)
        assert purge["result"] == {"write_ahead_log_cleared": True}, purge["error"]
        assert files_with_traces(folders) == ""
        assert Scrape(client)("erasure_pending_seconds") == 0
        assert client.read("stats")["events"] == len(shops.orders())
    with running(settings, worker=False) as client:
        assert client.get(f"/v1/users/{CUSTOMER}").status_code == 404
        assert client.read("stats")["events"] == len(shops.orders())


def test_import_that_was_open_does_not_bring_an_erased_customer_back(settings):
    with running(settings, worker=False) as client:
        client.buy(CUSTOMER, "mug")
        job = client.post(
            "/v1/imports?kind=events", content=f"user_id,item_id\n{CUSTOMER},pot\nbob,pot\n"
        ).json()
        client.send_ok("DELETE", f"users/{CUSTOMER}")
        with Shop(settings) as shop:
            assert "still open" in jobs.run_here(shop, jobs.claim_purge(shop))["error"]
            with working(settings):
                assert client.finished(job)["result"]["accepted"] == 1
            assert jobs.run_here(shop, jobs.claim_purge(shop))["status"] == "succeeded"
        assert [user["user_id"] for user in client.read("users")["users"]] == ["bob"]
        assert files_with_traces([settings.data_dir]) == ""


def test_purge_that_a_long_reader_defeats_says_so_and_stays_due(settings):
    with running(settings, worker=False) as client, closing(Database(settings)) as other:
        client.buy(CUSTOMER, "mug")
        with other.read() as connection, Shop(settings) as shop:
            connection.exec_driver_sql("SELECT * FROM users").all()
            client.send_ok("DELETE", f"users/{CUSTOMER}")
            assert "export or backup" in jobs.run_here(shop, jobs.claim_purge(shop))["error"]
        assert Scrape(client)("erasure_pending_seconds") > 0


@pytest.mark.parametrize("name", ALGORITHMS)
def test_no_model_stores_a_row_per_customer_or_per_event(name):
    data, algorithm = tastes(customers=241), algorithm_named(name)
    _, arrays = pack(algorithm.fit(data, algorithm.params_type(), Context()))
    sizes = {size for array in arrays.values() for size in np.shape(array)}
    assert not sizes & {241, 242, 241 * 8, 241 * 14, len(data.actions)}
