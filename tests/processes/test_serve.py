import itertools
import json
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from app.settings import Settings
from tests.service import Client, Process, eventually, nextpick


def test_every_acknowledged_event_survives_kill_9(either_settings):
    acknowledged, numbers = [], itertools.count()

    def stream(port):
        with Client(port) as client, suppress(httpx.TransportError):
            for n in itertools.takewhile(lambda n: n < 100_000, numbers):
                client.buy(f"u{n % 50}", f"i{n}", event_id=f"e{n}")
                acknowledged.append(f"e{n}")

    settings = either_settings.model_copy(update={"compact_after": 100})
    with ThreadPoolExecutor(4) as pool, Process(settings) as server:
        writers = [pool.submit(stream, server.port) for _ in range(4)]
        eventually(lambda: len(acknowledged) > 300 and server.client.read("jobs", status="succeeded")["jobs"])
        server.kill()
    for writer in writers:
        writer.result()
    with Process(settings, "--no-jobs") as server:
        exported = server.client.get("/v1/exports?kind=events&format=jsonl").text.splitlines()
        stored = [json.loads(line)["event_id"] for line in exported]
        assert set(acknowledged) <= set(stored)
        assert len(stored) == len(set(stored)) == server.client.read("stats")["events"]
        assert len(server.client.listed(user_id="u1")) == 10


def test_first_start_makes_a_private_key_and_commands_are_seen_at_once(tmp_path):
    settings, orders = Settings(data_dir=tmp_path / "data", auto_train=False), tmp_path / "orders.csv"
    orders.write_text("user_id,item_id\nann,mug\nbob,mug\nbob,pot\n")
    with Process(settings) as server:
        key_file = settings.data_dir / "admin.key"
        key = key_file.read_text().strip()
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
        with Client(server.port, key) as client:
            assert nextpick(settings, "import", "events", orders).returncode == 0
            assert client.listed(user_id="ann") == ["pot"]
            assert nextpick(settings, "train", "popular").returncode == 0
            assert client.read("recommendations", model="popular")["version"] == 1
        server.process.terminate()
        assert server.process.wait() == 0
        assert str(key_file) in server.log.read_text()
        assert key not in server.log.read_text()
