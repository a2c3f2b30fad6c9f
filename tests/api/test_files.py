import json
import random
from typing import get_args

from app.files.options import ExportFormat, ImportOptions
from app.shop import imports, jobs
from app.shop.shop import Shop
from tests.files.stored import CONTROLS, PRINTABLE
from tests.service import running

AWKWARD = ["=1+1", " padded ", "007", 'a,b;c"d', "Größe 😀", "'quoted", "-", "NULL"]


def test_bad_row_fails_the_import_with_nothing_stored(either_client):
    job = either_client.upload("ratings", b"user_id,item_id,rating\na,x,4\nb,y,great\n", name="stars.csv")
    assert job["status"] == "failed"
    assert "stars.csv" in job["error"]
    assert "line 3" in job["error"]
    assert either_client.read("stats")["users"] == 0


def test_row_that_stored_data_refuses_fails_the_import_with_nothing_stored(client):
    client.buy("ann", "mug", event_id="taken")
    rows = [f"u{n},i{n},{1e9 + n:.0f},e{n}" for n in range(17_000)] + ["bob,pot,1700000000,taken"]
    job = client.upload("events", "\n".join(["user_id,item_id,timestamp,event_id", *rows]))
    assert (job["status"], "'taken'" in job["error"]) == ("failed", True)
    assert client.read("stats")["events"] == 1


def test_options_map_columns_and_a_dry_run_stores_nothing(client, settings):
    content, columns = b"wer,was\nann,mug\n", ["user_id=wer", "item_id=was"]
    preview = client.post(
        "/v1/imports", params={"kind": "events", "column": columns, "dry_run": True}, content=content
    )
    assert (preview.status_code, preview.json()["rows"][0]["item_id"]) == (200, "mug")
    assert client.read("stats")["events"] == 0
    assert not list(settings.data_dir.glob("store/*/upload-*"))
    assert client.upload("events", content, column=columns)["result"]["accepted"] == 1
    assert client.read("events")["events"][0]["timestamp"] is None


def test_catalogue_import_can_mark_what_it_lacks_as_unavailable(client):
    client.write("items", [{"item_id": "mug"}, {"item_id": "pot"}])
    job = client.upload("items", b"item_id,title\npot,Pot\npan,Pan\n", mark_missing_unavailable=True)
    assert job["result"]["marked_unavailable"] == 1
    assert set(client.listed()) == {"pot", "pan"}


def test_exported_catalogue_makes_an_item_available_again(client):
    client.write("items", {"item_id": "mug"})
    file = exported(client, "items", "csv")
    client.write("items", {"item_id": "mug", "available": False, "ignored": True})
    client.upload("items", file)
    assert client.listed() == ["mug"]


def exported(client, kind, file_format):
    return client.get("/v1/exports", params={"kind": kind, "format": file_format}).raise_for_status().content


def listed(client, kind):
    """Listings go by the order of arrival, which an export does not keep."""
    records = client.read(kind, limit=1000)[kind]
    return sorted(json.dumps(record, sort_keys=True) for record in records)


def stock_awkwardly(client, seed):
    chance = random.Random(seed)

    def text(pieces=PRINTABLE + CONTROLS):
        return "".join(chance.choices(pieces, k=chance.randint(1, 4)))

    def some(**fields):
        return {name: value for name, value in fields.items() if chance.random() < 0.7}

    def moment():
        return chance.choice([1_700_000_000, round(chance.uniform(0, 1.7e9), 6), "1955-11-05T06:15:00+02:00"])

    def number():
        return chance.choice([0, 1.234, 1234, 0.1 + 0.2, 1e-9, chance.uniform(0, 1e12)])

    ids = [*AWKWARD, *(text(PRINTABLE) for _ in range(40))]
    client.send_ok("PATCH", "config", {"event_types": {"share": 0.5, "buy": 0.5}})
    items = [
        {"item_id": item_id}
        | some(title=text(), description=text(), url=text(), image_url="", group_id=chance.choice(ids))
        | some(categories=[text(), text()], available=False, ignored=True)
        | some(attributes={chance.choice(ids): chance.choice([text(), [text()], 1, 1.0, True, -number()])})
        for item_id in dict.fromkeys(ids[5:])
    ]
    events = [
        {"item_id": chance.choice(ids), "type": chance.choice(["purchase", "return", "share", "buy"])}
        | {chance.choice(["user_id", "basket_id"]): chance.choice(ids)}
        | some(user_id=chance.choice(ids), timestamp=moment(), value=number(), price=-number())
        | some(event_id=f"{text(PRINTABLE)}{row}", recommendation_id=chance.choice(ids))
        for row in range(150)
    ]
    ratings = [
        {"user_id": chance.choice(ids), "item_id": chance.choice(ids), "rating": number()}
        | some(timestamp=moment())
        for _ in range(100)
    ]
    for kind, records in (("items", items), ("events", events + events[:30]), ("ratings", ratings)):
        client.write(kind, records)
    assert client.upload("events", b"user_id,item_id\nz,007\nNULL,-\nz,007\n")["result"]["accepted"] == 3


def test_export_imports_into_an_empty_service_and_exports_the_same(
    either_client, settings, tmp_path, request
):
    source = either_client
    stock_awkwardly(source, seed=request.node.name)
    for file_format in get_args(ExportFormat):
        with running(settings.model_copy(update={"data_dir": tmp_path / file_format})) as target:
            files = {kind: exported(source, kind, file_format) for kind in ("events", "ratings", "items")}
            for kind, file in files.items():
                assert target.upload(kind, file)["error"] is None
            for kind, file in files.items():
                assert exported(target, kind, file_format) == file, (kind, file_format)
                assert listed(target, kind) == listed(source, kind)
    for kind in ("events", "ratings"):
        assert source.upload(kind, files[kind])["result"]["accepted"] == 0


def test_rating_outside_the_scale_is_a_bad_row_with_a_line(client):
    client.send_ok("PATCH", "config", {"rating_scale": [1, 5]})
    content = b"user_id,item_id,rating\na,x,5\nb,y,45\n"
    assert 'line 3: the rating "45" is outside' in client.upload("ratings", content)["error"]
    assert "line 3" in client.post("/v1/imports?kind=ratings&dry_run=true", content=content).text
    result = client.upload("ratings", content, skip_bad_rows=True)["result"]
    assert (result["accepted"], result["skipped"]) == (1, {"bad rows": 1})


def test_file_that_changed_since_its_import_began_is_refused(settings, tmp_path):
    (file := tmp_path / "orders.csv").write_text("user,item\nann,mug\n")
    with Shop(settings) as shop:
        job = imports.claim_file(shop, "events", file, ImportOptions())
        file.write_text("user,item\nbob,teapot\n")
        assert "has changed" in jobs.run_here(shop, job)["error"]
