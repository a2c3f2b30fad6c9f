import json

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


def test_export_imports_into_an_empty_service_and_exports_the_same(either_client, settings, tmp_path):
    source = either_client
    source.send_ok("PATCH", "config", {"event_types": {"share": 0.5}})
    source.write(
        "items",
        [{"item_id": t, "title": t, "categories": [t], "attributes": {t: t, "n": 1}} for t in AWKWARD],
    )
    for text in AWKWARD:
        source.buy(text, text, text, basket_id=text, price=0.1)
        source.buy(None, text, basket_id="guest", type="share", event_id=text, price=0)
        source.write("ratings", {"user_id": text, "item_id": AWKWARD[0], "rating": 4.1})
    source.upload("events", b"user_id,item_id\nz,007\nNULL,-\nz,007\n")

    def exported(client, kind, file_format):
        response = client.get("/v1/exports", params={"kind": kind, "format": file_format})
        assert response.status_code == 200
        return response.content

    def listed(client, kind):
        """Listings go by the order of arrival, which an export does not keep."""
        return sorted(json.dumps(record, sort_keys=True) for record in client.read(kind)[kind])

    for file_format in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx"):
        with running(settings.model_copy(update={"data_dir": tmp_path / file_format})) as target:
            for kind in ("items", "events", "ratings"):
                file = exported(source, kind, file_format)
                assert target.upload(kind, file)["error"] is None
                assert exported(target, kind, file_format) == file
                assert listed(target, kind) == listed(source, kind)
