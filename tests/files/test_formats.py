import csv
import gzip
import io
import json
import zipfile
from datetime import datetime, time
from decimal import Decimal
from itertools import product

import polars as pl
import pytest
import xlsxwriter

from app.errors import InvalidInputError, TooLargeError
from tests.files.stored import SAMPLES, at, column, events, items, workbook

TEXT = (SAMPLES / "orders.csv").read_text(encoding="utf-8")
HEADER, *CELLS = csv.reader(io.StringIO(TEXT))
TYPED = [[*row[:4], int(row[4]), float(row[5]), datetime.fromisoformat(row[6])] for row in CELLS]
RECORDS = [dict(zip(HEADER, [*row[:6], str(row[6])], strict=True)) for row in TYPED]
ORDERS = [
    ("0042", "00731", "purchase", at("2025-02-03T09:30"), 2, 12.5, "A-1"),
    ("0042", "MÜSLI-1", "purchase", at("2025-02-03T09:30"), 1, 1249.99, "A-1"),
    ("42", "731", "purchase", at("2025-02-17T17:05"), 1200, 0.85, "A-2"),
    (None, "00731", "purchase", at("2025-03-01T00:15"), 1, 12.5, "A-3"),
    ("42", "731", "return", at("2025-11-28T12:00"), 3, 0.85, "A-4"),
]


def saved(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


GERMAN = [
    [*row[:4], f"{row[4]:,}".replace(",", "."), f"{row[5]} €".replace(".", ","), f"{row[6]:%d.%m.%Y %H:%M}"]
    for row in TYPED
]
SAME_ORDERS = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped(orders=TEXT),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": saved([HEADER, *CELLS], delimiter="\t").encode("utf-16"),
    "utf-16 with no mark": TEXT.encode("utf-16-le"),
    "windows": saved([HEADER, *CELLS]).encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r"),
    "no last line feed": TEXT.rstrip(),
    "all quoted": saved([HEADER, *CELLS], quoting=csv.QUOTE_ALL),
    "bars": saved([HEADER, *CELLS], delimiter="|"),
    "german": "sep=;\r\n" + saved([HEADER, *GERMAN], delimiter=";"),
    "title, gaps and totals": saved([["Orders, by product"], [], HEADER, *CELLS[:2], [""] * 7, *CELLS[2:]])
    + "Total,,,,1201,1276.69,\n\n",
    "padded": saved([[f" {cell} " for cell in row] for row in [HEADER, *CELLS]]),
    "two exports joined": saved([HEADER, *CELLS[:2], HEADER, *CELLS[2:]]),
    "stray quotes": TEXT.replace("Tea towel", 'Tea towel 20"'),
    "json": json.dumps(RECORDS, indent=2),
    "json in a wrapper": json.dumps({"cursor": "", "orders": RECORDS, "count": 5}),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "parquet": parquet(pl.DataFrame(TYPED, schema=HEADER, orient="row")),
    "xlsx": workbook(Notes=[["Made by hand"]], Orders=[["Spring"], [], HEADER, *TYPED]),
}


@pytest.mark.parametrize("way", SAME_ORDERS)
def test_every_way_of_saving_a_file_gives_the_same_events(spool, way):
    assert events(spool(SAME_ORDERS[way])) == ORDERS


@pytest.mark.parametrize(
    ("title", "encoding"),
    [("Красная рубашка", "cp1251"), ("Żółta łódź świeża", "cp1250"), ("赤いシャツ", "cp932")],
)
def test_other_code_pages_are_read_on_request(spool, title, encoding):
    content = f"sku,title\n1,{title}\n".encode(encoding)
    assert items(spool(content, "items", encoding=encoding))[0]["title"] == title


@pytest.mark.parametrize("title", ["Niño", "£5", "Caffè", "Men’s", "Größe", "½ pint", "ÄÖÜ", "Þór"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_one_accent_at_the_very_end_is_decoded(spool, title, encoding):
    assert items(spool(f"sku,title\n1,{title}".encode(encoding), "items"))[0]["title"] == title


def test_quotes_that_enclose_nothing_are_read_on_request(spool):
    text = 'sku\ttitle\n1\t"Big" bowl\n'
    with pytest.raises(InvalidInputError, match=r"line 2: quotes do not pair up.*--no-quotes"):
        spool(text, "items")
    assert items(spool(text, "items", quotes=False))[0]["title"] == '"Big" bowl'


def test_an_accent_far_down_decides_the_encoding(spool):
    text = "user,item\n" + "1,plain\n" * 200_000 + "2,Größe\n"
    assert column(spool(text.encode("cp1252")), "item_ids", start=200_000) == ["Größe"]


@pytest.mark.parametrize(
    "content",
    [
        workbook(Sheet=[["user", "item"], [17850, 4006381333931]]),
        parquet(pl.DataFrame({"user": [17850.0], "item": [4006381333931]})),
        '{"user": 17850.0, "item": 4006381333931}',
    ],
    ids=["xlsx", "parquet", "json"],
)
def test_numeric_cells_become_ids_without_a_fraction(spool, content):
    assert events(spool(content), "user_ids item_ids") == [("17850", "4006381333931")]


def test_a_json_id_beyond_64_bits_is_not_rounded(spool):
    assert column(spool(f'{{"user": 1, "item": {10**25 + 1}}}'), "item_ids") == [str(10**25 + 1)]


def test_a_json_key_that_first_appears_late_is_read(spool):
    found = spool((SAMPLES / "events.jsonl").read_bytes())
    assert events(found, "user_ids types values") == [
        ("0042", "view", None),
        ("42", "purchase", 2),
        ("42", "cart", None),
    ]


def test_a_json_list_is_read_across_blocks(spool, monkeypatch):
    monkeypatch.setattr("app.files.documents.BLOCK", 37)
    assert events(spool(json.dumps(RECORDS, indent=2))) == ORDERS


def test_a_workbook_with_date_and_time_apart_is_joined(spool):
    book = workbook(Sheet=[["User", "Item", "Date", "Time"], [1, 2, datetime(2025, 2, 3), time(9, 30)]])
    assert column(spool(book), "times") == [at("2025-02-03T09:30")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#REF!", "mug", 2, "A"], 'the user_id is the spreadsheet error "#REF!"'),
        (["ann", "#N/A", 2, "A"], 'the item_id is the spreadsheet error "#N/A"'),
        (["ann", "mug", "#DIV/0!", "A"], 'the price "#DIV/0!" is not a number'),
    ],
)
def test_error_cells_are_bad_rows_in_a_workbook_as_in_text(spool, row, message):
    rows, file = [["user", "item", "price", "order"], ["#N/A", "pot", "#N/A", "B"], row], io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet().write_formula(0, 0, "=1/0", None, "#DIV/0!")
        sheet = book.add_worksheet()
        for (number, cells), place in product(enumerate(rows), range(4)):
            cell = cells[place]
            sheet.write(number, place + 1, *(("=A1", None, cell) if str(cell).startswith("#") else (cell,)))
    for content in (file.getvalue(), saved(rows)):
        with pytest.raises(InvalidInputError, match=f" 3: {message}"):
            spool(content)
        assert events(spool(content, skip_bad_rows=True), "user_ids item_ids prices") == [(None, "pot", None)]


def test_json_lines_keep_their_numbers_across_blocks_and_gaps(spool, monkeypatch):
    monkeypatch.setattr("app.files.documents.STRETCH", 100)
    monkeypatch.setattr("app.files.documents.RECORDS_AT_ONCE", 2)
    good = ['{"user": 1, "item": 2}'] * 20
    text = "\n".join(["oops", *good, "", *good, '{"user": 1}', *good, '{"item": 3, "user": 1, "price": 4}'])
    found = spool(text, name="a.jsonl", skip_bad_rows=True)
    assert [fault.partition(":")[0] for fault in found.summary.bad_rows] == ["line 1", "line 43"]
    assert column(found, "prices") == [None] * 60 + [4]


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("stretch", [10, 150, 10_000])
@pytest.mark.parametrize("note", ["é", "}, {", {"gift": True}, 10**25])
def test_a_json_list_names_the_line_of_a_bad_record(spool, monkeypatch, indent, stretch, note):
    monkeypatch.setattr("app.files.documents.STRETCH", stretch)
    records = [{"user": number, "item": "mug", "note": note if number % 9 else 1} for number in range(40)]
    del records[30]["item"]
    text = json.dumps(records, indent=indent, ensure_ascii=False)
    found = spool(text, name="a.json", skip_bad_rows=True)
    line = 1 + text.count("\n", 0, text.rindex("{", 0, text.index('"user": 30')))
    assert [fault.partition(":")[0] for fault in found.summary.bad_rows] == [f"line {line}"]
    assert column(found, "user_ids") == [str(number) for number in range(40) if number != 30]


def test_an_empty_file_is_no_json_list(spool):
    with pytest.raises(InvalidInputError, match="holds no table"):
        spool("", name="orders.json")


def test_several_fitting_sheets_need_a_choice(spool):
    book = workbook(May=[["user", "item"], [1, "a"]], June=[["user", "item"], [2, "b"]])
    with pytest.raises(InvalidInputError, match="--sheet with one of: May, June"):
        spool(book)
    assert (
        column(spool(book, sheet="June"), "item_ids") == column(spool(book, sheet="2"), "item_ids") == ["b"]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no table"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be unpacked"),
        (SAME_ORDERS["xlsx"][:900], "cannot be unpacked"),
        (SAME_ORDERS["parquet"][:900], "cannot be read as Parquet"),
        (SAME_ORDERS["json"][:-30], "not valid JSON"),
        (zipped(a="1", b="2"), "archive of 2 files"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not Parquet or xlsx"),
        (TEXT.encode() + "A-5,1,Größe\n".encode("cp1252"), "cannot be read as utf-8 text"),
        ("[1, 2]", "no column is known|must be an object"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_refused_by_name(spool, content, message):
    with pytest.raises(InvalidInputError, match=f"^upload.*({message})"):
        spool(content)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"user,item\n" + b"1,2\n" * 10**6),
        zipped(orders="user,item\n" + "1,2\n" * 10**6),
        workbook(Sheet=[["user", "item"], *[[1, "x" * 30_000]] * 100]),
        workbook(Sheet=[["user", "item", *[None] * 16_000, "far"], *[[]] * 5000, [1, 2]]),
        parquet(pl.DataFrame({"user": [1] * 10**6, "item": 2})),
        parquet(pl.DataFrame({"user": [1] * 1000, "item": 2, "note": "x" * 10_000})),
        parquet(pl.select(user=1, item=2, notes=pl.repeat(7, 10**6).implode())),
    ],
    ids=["gzip", "zip", "shared text", "far corner", "parquet rows", "parquet text", "parquet list"],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(spool, content):
    assert len(content) < 100_000
    with pytest.raises(TooLargeError, match=r"^upload: "):
        spool(content, max_bytes=10**6)


def nested_parquet(depth):
    note = pl.lit(1)
    for _ in range(depth):
        note = pl.struct(inner=note)
    return parquet(pl.select(user=1, item=2, note=note))


@pytest.mark.parametrize(
    "content",
    [
        "[" * 100_000,
        '{"user": 1, "item": ' + "[" * 100_000,
        '[{"user": 1, "item": ' + '{"a": ' * 100_000 + "1" + "}" * 100_001 + "]",
        '{"user": 1, "item": ' + "[" * 1020 + "]" * 1020 + "}",
        nested_parquet(40),
    ],
    ids=range(5),
)
def test_deep_nesting_is_refused(spool, content):
    with pytest.raises(InvalidInputError, match=r"too deep|over 256 characters"):
        spool(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"user,item\n" + b"\n" * 10**7), "unpacks to more than"),
        ("user,item" + ",x" * 1900 + "\n" + "1,2\n" * 20_000, "nearly all its cells are missing"),
        ('{"user": 1, "item": 2}\n' * 2 + "x\n" * 10**6, "not valid JSON"),
        ('[{"user": 1, "item": 2}' + ",1" * 10**6 + "]", "must be an object"),
    ],
    ids=range(4),
)
def test_a_file_of_next_to_nothing_is_refused_even_when_bad_rows_are_skipped(spool, content, message):
    with pytest.raises((InvalidInputError, TooLargeError), match=message):
        spool(content, skip_bad_rows=True)


@pytest.mark.parametrize("shift", range(9))
def test_a_character_cut_by_the_sample_is_still_utf_8(spool, monkeypatch, shift):
    monkeypatch.setattr("app.files.text.BLOCK", 16)
    title = "x" * shift + "赤い😀シャツ"
    assert items(spool(f"sku,title\n1,{title}\n", "items"))[0]["title"] == title


def test_parquet_ids_may_be_decimals_or_bytes(spool):
    ids = {"user": [Decimal("17850.00"), Decimal("100.00")], "item": [b"mug", b"\xff\x01"]}
    pl.DataFrame(ids).write_parquet(file := io.BytesIO())
    assert events(spool(file.getvalue()), "user_ids item_ids") == [("17850", "mug"), ("100", "ff01")]
