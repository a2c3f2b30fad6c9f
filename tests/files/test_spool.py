import json
import random
from collections import Counter
from dataclasses import asdict

import pytest

from app.errors import InvalidInputError
from app.files.options import ImportOptions
from app.files.preview import preview_file
from app.files.spool import Spool, spool_file
from app.records import SECOND, UNKNOWN_TIME
from tests.files.stored import BUILT_IN_TYPES, SAMPLES, column, events


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("app.files.delimited.CHUNK_BYTES", 900)
    for name, value in {"MERGED_ROWS": 60, "SAMPLE_STEP": 7, "HASHES_HELD": 150}.items():
        monkeypatch.setattr(f"app.files.runs.{name}", value)


@pytest.mark.usefixtures("small_parts")
def test_rows_are_stably_sorted_and_counted_across_many_runs(spool):
    choose = random.Random(1).choice
    moments = [None, None, *range(10**9, 10**9 + 5)]
    rows = [(choose("ab"), choose("xyz"), choose(moments), choose([1] * 80 + [-1])) for _ in range(500)]
    found = spool("user,item,time,quantity\n" + "".join(f"{u},{i},{t or ''},{q}\n" for u, i, t, q in rows))

    seen, expected = Counter(), []
    for row in sorted(rows, key=lambda row: row[2] or 0):
        user, item, time, quantity = row
        kind = "purchase" if quantity > 0 else "return"
        expected.append((user, item, kind, time * SECOND if time else UNKNOWN_TIME, seen[row]))
        seen[row] += 1
    assert len(found.cuts) > 5 < len(found.cuts[0])
    stored = events(found, "user_ids item_ids types times occurrences")
    assert [(*row[:4], row[4] or 0) for row in stored] == expected

    reopened = Spool.open(found.folder)
    assert reopened == found
    for start in (0, 59, 123, 499, 500):
        assert column(reopened, "item_ids", start, size=64) == [row[1] for row in expected[start:]]
    assert [len(batch) for batch in reopened.batches(10, 200)] == [200, 200, 90]


@pytest.mark.usefixtures("small_parts")
def test_a_code_stands_for_one_id_throughout_a_file(spool):
    choose = random.Random(2).choice
    lines = (
        f"{choose(['', *'abcde'])},{choose('vwxyz')},order{n},{10**9 + choose(range(50))}\n"
        for n in range(500)
    )
    batches = list(spool("user,item,order_id,time\n" + "".join(lines)).batches(7, 45))
    for side, name in enumerate(("user_ids", "item_ids")):
        pairs = {pair for b in batches for pair in zip(b.codes[side].tolist(), getattr(b, name), strict=True)}
        assert len(dict(pairs)) == len(pairs) < 100


def test_rows_with_an_event_id_are_not_occurrences(spool):
    found = spool("user,item,event_id\n1,2,a\n1,2,a\n1,2,\n1,2,\n")
    assert next(found.batches(0, 10)).occurrences == [0, 0, 0, 1]


@pytest.mark.usefixtures("small_parts")
def test_one_event_id_on_rows_that_differ_is_refused(spool):
    text = "user,item,event_id\n" + "".join(f"1,2,e{n}\n" for n in range(400))
    assert spool(text + "1,2,e7\n").rows == 401
    with pytest.raises(InvalidInputError, match='upload: the event_id "e7" is on rows that differ'):
        spool(text + "1,3,e7\n")


@pytest.mark.usefixtures("small_parts")
def test_items_resume_in_file_order(spool):
    found = spool("sku,title\n" + "".join(f"{n},Thing\n" for n in range(400, 0, -1)), "items")
    assert [item["item_id"] for batch in found.batches(150, 64) for item in batch] == list(
        map(str, range(250, 0, -1))
    )


def test_a_failed_or_cancelled_attempt_leaves_no_spool(tmp_path):
    def attempt(text, progress):
        (tmp_path / "source").write_text(text)
        return spool_file(
            tmp_path / "source",
            name="source",
            kind="events",
            options=ImportOptions(),
            folder=tmp_path,
            event_types=BUILT_IN_TYPES,
            max_bytes=1000,
            progress=progress,
        )

    shares = []
    assert attempt("user,item\n1,2\n", shares.append).rows == 1
    assert shares == [0.95, 1]
    with pytest.raises(InvalidInputError):
        attempt("user,item\n1,2\n1,\n", shares.append)
    with pytest.raises(ZeroDivisionError):
        attempt("user,item\n1,2\n", lambda _: 1 / 0)
    assert Spool.open(tmp_path) is None
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_preview_shows_columns_and_first_rows_as_json():
    preview = preview_file(
        SAMPLES / "orders.csv",
        name="orders.csv",
        kind="events",
        options=ImportOptions(columns={"title": ""}),
        event_types=BUILT_IN_TYPES,
        max_bytes=1000,
    )
    shown = json.loads(json.dumps(asdict(preview)))
    assert shown["columns"][2:4] == [
        {"header": "sku", "field": "item_id"},
        {"header": "product_name", "field": None},
    ]
    assert shown["summary"]["rows"] == 5
    assert shown["rows"][4] == {
        "user_id": "42",
        "item_id": "731",
        "type": "return",
        "timestamp": "2025-11-28T12:00:00Z",
        "value": 3,
        "price": 0.85,
        "basket_id": "A-4",
    }
