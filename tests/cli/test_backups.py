import json
import stat
import zipfile

import numpy as np
import pytest

from app.errors import ConflictError, InvalidInputError
from app.settings import Settings
from app.shop import items
from app.shop.backups import MANIFEST, back_up, restore
from app.shop.presence import announced
from app.shop.shop import Shop
from app.storage.tables import metadata
from tests import shops
from tests.service import KEY, Client, nextpick, running

ODD_EVENT = {"user_id": "Zoë 007", "item_id": 'a/b "c"', "type": "cart", "value": 0.1, "event_id": "e1"}


def quietly(_part, _rows):
    pass


def elsewhere(settings, name, **own):
    return Settings(data_dir=settings.data_dir.with_name(name), api_key=KEY, auto_train=False, **own)


def seen_by(client):
    exports = [
        client.get(f"/v1/exports?kind={kind}&format=jsonl").text for kind in ("events", "ratings", "items")
    ]
    near = client.read("recommendations", user_id="c1", model="near")
    valid = client.write("validity/cards/check", {"values": ["4111", "4112"]})
    stored = [client.read(path) for path in ("keys", "models", "scenarios", "scenario-reports/home")]
    return exports, near["version"], near["items"], valid, stored


def shop_with(settings, item_id):
    with Shop(settings) as shop:
        items.upsert(shop, [{"item_id": item_id}])
    return settings


def item_ids(settings):
    with Shop(settings) as shop:
        return shop.state.catalogue.ids


def rewritten(backup, change):
    """A copy in which `change(name, content)` has replaced each member."""
    with (
        zipfile.ZipFile(backup) as source,
        zipfile.ZipFile(copy := backup.with_name("copy.zip"), "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return copy


@pytest.fixture
def backup(settings, tmp_path):
    back_up(shop_with(settings, "mug"), tmp_path / "shop.zip", quietly)
    return tmp_path / "shop.zip"


def test_shop_moves_from_sqlite_to_postgresql_and_back_unchanged(settings, cluster, tmp_path):
    file = tmp_path / "shop.zip"
    with running(settings) as client:
        shops.stock(client).write("events", ODD_EVENT)
        client.write("ratings", {"user_id": "c1", "item_id": "kitchen-1", "rating": 4.5})
        client.write("user-merges", {"source_id": "c4", "target_id": "c1"})
        client.send_ok("DELETE", "users/c2")
        client.send_ok("PUT", "validity/cards", {"capacity": 10, "error_rate": 0.01})
        client.write("validity/cards/add", {"values": ["4111"]})
        key = client.write("keys", {"role": "read"})["key"]
        client.train("near", "item_knn")
        client.send_ok("PUT", "scenarios/home", {"options": {"n": 3}})
        client.read("recommendations", scenario="home", user_id="c1")
        expected, secret = seen_by(client), (settings.data_dir / "secret.key").read_text().strip()
        report = json.loads(nextpick(settings, "backup", file, "--json").stdout)
    assert report["rows"].keys() == metadata.tables.keys() - {"changes"}
    assert (report["rows"]["events"], report["model_versions"]) == (len(shops.orders()) - 6 + 1, 1)
    assert report["rows"]["impressions"] == 1
    assert "secret.key" in report["secret"]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with zipfile.ZipFile(file) as archive:
        assert not any(secret.encode() in archive.read(name) for name in archive.namelist())

    url = cluster.new_database()
    assert (
        "Set NEXTPICK_SECRET"
        in nextpick(elsewhere(settings, "moved", database_url=url), "restore", file).stdout
    )
    moved, back = (
        elsewhere(settings, "moved", database_url=url, secret=secret),
        elsewhere(settings, "back", secret=secret),
    )
    back_up(moved, file, quietly)
    assert "Nothing more is needed" in restore(back, file, quietly, replace=False)["secret"]
    for restored in (moved, back):
        with running(restored, worker=False) as client, Client(client.port, key) as reader:
            assert seen_by(client) == expected
            assert client.write("events", ODD_EVENT) == {"accepted": 0, "duplicates": 1}
            client.buy("newcomer", "novelty")
            assert "novelty" not in reader.listed(user_id="newcomer", n=100)


def test_backup_holds_one_moment_while_writes_go_on(either_settings, tmp_path):
    with running(either_settings, worker=False) as client:
        client.buy("ann", "mug")
        counts = iter(range(1000))
        report = back_up(
            either_settings, tmp_path / "shop.zip", lambda *_: client.buy(f"u{next(counts)}", "pot")
        )
        assert client.read("stats")["events"] > 3
    assert [report["rows"][table] for table in ("events", "users", "items")] == [1, 1, 1]


def test_shop_is_replaced_only_on_request_and_not_under_a_running_server(backup, either_settings):
    target = shop_with(elsewhere(either_settings, "target", database_url=either_settings.database_url), "pot")
    with pytest.raises(ConflictError, match="--replace"):
        restore(target, backup, quietly, replace=False)
    with announced(target, 8000), pytest.raises(ConflictError, match="Stop it first"):
        restore(target, backup, quietly, replace=True)
    damaged = rewritten(backup, lambda name, content: b"" if name == "tables/items.jsonl" else content)
    with pytest.raises(InvalidInputError, match="damaged"):
        restore(target, damaged, quietly, replace=True)
    assert item_ids(target) == ["pot"]
    restore(target, backup, quietly, replace=True)
    assert item_ids(target) == ["mug"]
    assert len(list(target.data_dir.glob("store/*"))) == 1


def test_backup_of_an_earlier_release_is_upgraded_and_that_of_a_later_one_refused(backup, settings):
    def with_schema(schema):
        def change(name, content):
            if name != MANIFEST:
                return content
            manifest = json.loads(content)
            rows = {table: manifest["rows"][table] for table in ("shop", "items", "models")}
            return json.dumps(manifest | {"schema": schema, "rows": rows})

        return rewritten(backup, change)

    target = elsewhere(settings, "target")
    with pytest.raises(ConflictError, match="backup has schema 9999"):
        restore(target, with_schema("9999"), quietly, replace=False)
    restore(target, with_schema("0001"), quietly, replace=False)
    assert item_ids(target) == ["mug"]


def test_file_that_is_no_backup_is_neither_read_nor_overwritten(backup, settings):
    backup.write_bytes(cut := backup.read_bytes()[:-30])
    with pytest.raises(InvalidInputError, match="cut short"):
        restore(elsewhere(settings, "target"), backup, quietly, replace=False)
    with pytest.raises(InvalidInputError, match="is not a backup"):
        back_up(settings, backup, quietly)
    assert backup.read_bytes() == cut


def test_backup_of_a_mistyped_data_folder_does_not_replace_a_good_one(settings, tmp_path):
    back_up(shop_with(settings, "mug"), path := tmp_path / "nightly.zip", quietly)
    good = path.read_bytes()
    with pytest.raises(ConflictError, match="NEXTPICK_DATA_DIR"):
        back_up(elsewhere(settings, "typo"), path, quietly)
    assert path.read_bytes() == good


def test_array_named_like_a_path_marks_a_backup_as_damaged(backup, settings):
    def with_model(name, content):
        return json.dumps(json.loads(content) | {"models": ["m"]}) if name == MANIFEST else content

    with zipfile.ZipFile(copy := rewritten(backup, with_model), "a") as archive:
        archive.writestr("models/m/model.json", json.dumps([{}, ["../stray"]]))
        with archive.open("models/m/../stray.npy", "w") as member:
            np.save(member, np.zeros(1))
    with pytest.raises(InvalidInputError, match="damaged"):
        restore(elsewhere(settings, "target"), copy, quietly, replace=False)
