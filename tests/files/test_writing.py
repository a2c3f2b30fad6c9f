import csv
import gzip
import io
import json
import re
import zipfile
from itertools import product

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from app.errors import InvalidInputError, TooLargeError
from app.files.writing import format_of, gzipped, write_records
from app.records import UNKNOWN_TIME, EventBatch
from tests.files.stored import CONTROLS, PRINTABLE, at, events, items

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
FIELDS = "user_ids item_ids types times values prices basket_ids event_ids recommendation_ids"
ids = st.lists(st.sampled_from(PRINTABLE), min_size=1, max_size=4).map("".join)
texts = st.lists(st.sampled_from(PRINTABLE + CONTROLS), max_size=5).map("".join)
numbers = st.floats(-1e12, 1e12) | st.sampled_from([0.0, -1.0, 1.234, 0.1 + 0.2])
times = st.just(UNKNOWN_TIME) | st.integers(at("0001-01-01T00:00"), at("2025-01-01T00:00"))
event_rows = st.tuples(
    *(st.none() | ids, ids, st.sampled_from(["purchase", "return", "buy", "view"]), times),
    *(st.none() | numbers, st.none() | numbers, st.none() | ids, st.none() | ids, st.none() | ids),
).filter(lambda row: row[0] or row[6])
rating_rows = st.tuples(ids, ids, st.just("rating"), times, numbers, *[st.none()] * 4)
attributes = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    texts,
    st.lists(texts, max_size=2),
)
item_rows = st.fixed_dictionaries(
    {"item_id": ids},
    optional={
        **dict.fromkeys(("title", "description", "url", "image_url"), texts),
        **dict.fromkeys(("available", "ignored"), st.booleans()),
        "categories": st.lists(texts, max_size=2),
        "attributes": st.dictionaries(ids, attributes, max_size=3),
        "group_id": ids,
    },
)
seeded = settings(
    max_examples=10, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def export(kind, format, chunks):
    return b"".join(write_records(kind, format, chunks))


def batch(rows):
    return EventBatch(*map(list, zip(*rows, strict=True)))


def assert_nothing_can_run(content, format):
    if format == "xlsx":
        assert b"<f>" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
    if format in ("csv", "tsv"):
        rows = csv.reader(
            io.StringIO(content.decode(), newline=""), delimiter="," if format == "csv" else "\t"
        )
        for cell in (cell for row in rows for cell in row):
            assert not re.match(r"[ \t\r\n=+\-@＝]", cell) or re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", cell)


@pytest.mark.parametrize("format", FORMATS)
@seeded
@given(
    rows=st.lists(event_rows, min_size=1, max_size=12, unique_by=lambda row: row[7] or row)
    | st.lists(rating_rows, min_size=1, max_size=12)
)
@example(rows=[(None, "=1+1", "purchase", UNKNOWN_TIME, -2.0, 0.0, " b ", None, None)] * 2)
@example(rows=[("Total", "7", "rating", UNKNOWN_TIME, 1.234, None, None, None, None)])
def test_events_and_ratings_come_back_unchanged(spool, format, rows):
    rows = sorted(rows, key=lambda row: row[3])
    kind = "ratings" if rows[0][2] == "rating" else "events"
    first = export(kind, format, [batch(rows)])
    found = spool(first, kind)
    assert events(found, FIELDS) == rows
    assert export(kind, format, found.batches(0, 5)) == first
    assert not list(found.item_facts())
    assert_nothing_can_run(first, format)


@pytest.mark.parametrize("format", FORMATS)
@seeded
@given(rows=st.lists(item_rows, min_size=1, max_size=8))
@example(rows=[{"item_id": "a", "title": "", "categories": [], "attributes": {}}, {"item_id": "'"}])
def test_items_come_back_unchanged(spool, format, rows):
    first = export("items", format, [rows])
    found = spool(first, "items")
    # As JSON, 1 is neither 1.0 nor true.
    assert json.dumps(items(found), sort_keys=True) == json.dumps(rows, sort_keys=True)
    assert export("items", format, found.batches(0, 3)) == first
    assert_nothing_can_run(first, format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", ["events", "items"])
def test_an_empty_export_imports(spool, format, kind):
    assert spool(export(kind, format, []), kind, name=f"empty.{format}").rows == 0


def test_recommendations_are_one_row_each():
    rows = [{"user_id": "@ann", "rank": 1, "item_id": "a;=1", "score": -0.5, "source": "auto"}]
    assert (
        export("recommendations", "csv", [rows])
        == b'user_id,rank,item_id,score,source\n\'@ann,1,"a;=1",-0.5,auto\n'
    )
    assert json.loads(export("recommendations", "json", [rows, [], rows])) == rows * 2


def test_text_too_long_for_a_workbook_is_refused_not_cut():
    with pytest.raises(TooLargeError, match="description in row 2"):
        export("items", "xlsx", [[{"item_id": "a", "description": "x" * 40_000}]])


def test_the_ending_names_format_and_packing():
    assert (format_of("a.b.CSV.gz"), format_of("a.ndjson")) == (("csv", True), ("jsonl", False))
    assert gzip.decompress(b"".join(gzipped([b"a", b"b"]))) == b"ab"
    with pytest.raises(InvalidInputError, match=r"end the name in \.csv"):
        format_of("a.pdf")


@pytest.mark.parametrize("format", FORMATS)
def test_every_pair_of_awkward_pieces_comes_back_unchanged(spool, format):
    pieces = [*PRINTABLE, *CONTROLS, ""]
    titles = [*map("".join, product(pieces, pieces)), *map("".join, product("' =a", repeat=4))]
    rows = [{"item_id": title if title.isprintable() and title else "a", "title": title} for title in titles]
    first = export("items", format, [rows])
    found = [item for batch in spool(first, "items").batches(0, 1000) for item in batch]
    assert [pair for pair in zip(found, rows, strict=True) if pair[0] != pair[1]] == []
    assert_nothing_can_run(first, format)
