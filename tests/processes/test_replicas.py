import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from app.settings import Settings
from app.shop.presence import announced
from app.storage.database import Database
from tests import shops
from tests.scraping import Scrape
from tests.service import KEY, Client, Process, eventually, nextpick

USERS = [f"c{n}" for n in range(6)]
ITEMS = [item["item_id"] for item in shops.items()]


@pytest.fixture
def replica(tmp_path, cluster):
    """Makes the settings of one more host."""
    shared = {
        "database_url": cluster.new_database(),
        "model_store": str(tmp_path / "store"),
        "auto_train": False,
    }
    shared |= {"api_key": KEY, "secret": "the-shared-secret"}
    return lambda name, **own: Settings(**shared | own, data_dir=tmp_path / name)


def write_at_random(port, seed):
    chance = random.Random(seed)
    with Client(port) as client:
        for step in range(40):
            pair = {"user_id": chance.choice([*USERS, f"new{step}"]), "item_id": chance.choice(ITEMS)}
            match chance.randrange(6):
                case 0:
                    client.write("ratings", pair | {"rating": chance.randint(1, 5), "timestamp": shops.START})
                case 1:
                    client.send_ok("DELETE", "events", **pair)
                case 2:
                    client.write("items", {"item_id": pair["item_id"], "available": chance.random() < 0.8})
                case _:
                    client.write("events", pair | {"type": chance.choice(["view", "purchase"])})


def test_replicas_start_together_and_agree_a_second_after_concurrent_writes(replica):
    def seen_by(client):
        return [
            [client.read("users")["users"], client.listed("popular")],
            [client.read(history, user_id=user) for user in USERS for history in ("events", "ratings")],
            [client.read("recommendations", user_id=user, model="near")["items"] for user in USERS],
        ]

    with ExitStack() as stack:
        servers = [Process(replica("east")), Process(replica("west"), "--no-jobs")]
        for server in servers:
            stack.push(server)
        east, west = (server.__enter__().client for server in servers)
        shops.stock(west).train("near", "item_knn")
        eventually(lambda: east.read("recommendations", model="near")["version"])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write_at_random, [east.port, west.port] * 2, range(4)))
        time.sleep(1)  # The promise under test.
        assert seen_by(east) == seen_by(west)
        assert east.read("stats")["events"] > len(shops.orders())
        assert Scrape(east)("replica_lag_commits") == Scrape(west)("replica_lag_commits") == 0
        assert not any('"level":"error"' in server.log.read_text() for server in servers)


@pytest.mark.parametrize(
    ("own", "named"),
    [
        ({"api_key": "another"}, "admin key"),
        ({"secret": "another"}, "secret"),
        ({"model_store": None}, "model store"),
    ],
)
def test_replica_that_disagrees_says_so_at_start(replica, caplog, own, named):
    with announced(replica("east"), 8000):
        with announced(replica("west"), 8000):
            assert not caplog.messages
        with announced(replica("north", **own), 8000):
            (message,) = caplog.messages
    assert f"the {named} here differs from that of the server 8000" in message
    # Once the others have stopped, it is a change and no disagreement.
    with announced(replica("north", **own), 8000):
        assert len(caplog.messages) == 1


def test_serve_refuses_a_newer_database_in_one_line(replica):
    settings = replica("east")
    Database(settings).close()
    with psycopg.connect(settings.database_url.get_secret_value(), autocommit=True) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
        refusal = nextpick(settings, "serve")
        assert (refusal.returncode, len(refusal.stderr.splitlines())) == (1, 1)
        assert "newer release" in refusal.stderr
        assert connection.execute("SELECT count(*) FROM documents").fetchone() == (0,)


def test_workers_share_their_metrics_log_nothing_private_and_finish_requests_on_shutdown(settings):
    card, customer = "4111111111111111", "ann@example.org"
    body = json.dumps({"user_id": customer, "item_id": "mug", "type": "view"}).encode()
    head = f"POST /v1/events HTTP/1.1\r\nHost: shop\r\nX-API-Key: {KEY}\r\nContent-Length: {len(body)}\r\n"
    with Process(settings, "--workers", "2", "--no-jobs") as server:
        client = server.client
        client.headers["Connection"] = "close"
        eventually(lambda: Scrape(client)("serving_processes") == 2)
        client.send_ok("PUT", "validity/cards", {"capacity": 10, "error_rate": 0.01})
        client.write("validity/cards/add", {"values": [card]})
        client.post("/v1/validity/cards/check", json={"values": card})
        client.get(f"/v1/users/{customer}", headers={"X-Request-ID": "trace-1"})
        client.get(f"/v1/popular?key={KEY}", headers={"Upgrade": "websocket", "Connection": "upgrade"})
        # A request id begins with the mark of the process that made it.
        marks, asked = set(), 0
        while len(marks) < 2:
            answer = client.get("/v1/recommendations", params={"user_id": customer})
            marks.add(answer.headers["x-request-id"].partition("-")[0])
            asked += 1
        eventually(lambda: Scrape(client)("requests_total", route="/v1/recommendations") == asked)
        assert all(Scrape(client)("requests_total", route="/v1/recommendations") == asked for _ in range(8))

        with closing(socket.create_connection(("127.0.0.1", server.port))) as unfinished:
            unfinished.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert unfinished.recv(1000).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            eventually(lambda: "Waiting for connections to close" in server.log.read_text())
            unfinished.sendall(body)
            assert unfinished.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait() == 0
    log = server.log.read_text()
    assert not any(private in log for private in (KEY, card, customer, "example.org"))
    lines = [json.loads(line) for line in log.splitlines() if not line.startswith("Once it is ready")]
    (traced,) = [line for line in lines if line.get("request_id") == "trace-1"]
    assert (traced["method"], traced["status"]) == ("GET", 404)
