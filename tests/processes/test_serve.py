import stat

from app.settings import Settings
from tests.service import Client, Process, nextpick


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
