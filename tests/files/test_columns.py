import pytest

from app.errors import InvalidInputError
from app.records import UNKNOWN_TIME
from tests.files.stored import SAMPLES, at, column, events, items, workbook

WHO_WHAT = "user_ids item_ids"


@pytest.mark.parametrize(
    "header", ["CustomerID,StockCode", "userId,movieId", "USER_ID,ITEM_ID", "Kunde,SKU (new)"]
)
def test_usual_names_are_known_in_any_spelling(spool, header):
    assert events(spool(f"{header}\n007,7\n"), WHO_WHAT) == [("007", "7")]


@pytest.mark.parametrize("delimiter", ["::", "\t", ",", ";", " "])
def test_a_file_with_no_header_is_read_in_the_usual_order(spool, delimiter):
    text = (SAMPLES / "ratings.dat").read_text(encoding="utf-8").replace("::", delimiter)
    found = events(
        spool(text, "ratings", delimiter=" " if delimiter == " " else None),
        "user_ids item_ids types values times",
    )
    assert (len(found), found[0]) == (3, ("0042", "00731", "rating", 4.5, at("2025-02-03T09:30")))


def test_types_and_times_are_found_without_a_header(spool):
    found = events(spool("view,ann,mug,2025-01-02\n"), "user_ids item_ids types times")
    assert found == [("ann", "mug", "view", at("2025-01-02T00:00"))]


def test_films_without_a_header_get_titles_and_genres(spool):
    found = items(spool('01::"Quoted", The (1999)::Crime|Drama\n02::Plain (2001)::\n', "items"))
    assert found == [
        {"item_id": "01", "title": '"Quoted", The (1999)', "categories": ["Crime", "Drama"]},
        {"item_id": "02", "title": "Plain (2001)"},
    ]


def test_unknown_names_are_asked_about_and_never_stored_as_a_row(spool):
    text = "Wer,Was,Wann\n1,2,2025-01-02\n"
    with pytest.raises(InvalidInputError, match=r"columns are: Wer, Was, Wann\. Pass --column item_id=NAME"):
        spool(text)
    found = spool(text, columns={"user_id": "wer", "item_id": "2"})
    assert events(found, "user_ids item_ids times") == [("1", "2", UNKNOWN_TIME)]
    assert found.summary.ignored_columns == ["Wann"]


def test_a_column_can_be_left_unread(spool):
    assert column(spool("user,item,type\n1,2,Shoes\n", columns={"type": ""}), "types") == ["purchase"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"colour": "user"}}, 'events have no field "colour"'),
        ({"columns": {"user_id": "Kunde"}}, 'no column "Kunde"'),
        ({"encoding": "morse"}, "cannot be read as morse"),
        ({"default_type": "rating"}, "is no event type"),
    ],
)
def test_wrong_options_are_explained(spool, options, message):
    with pytest.raises(InvalidInputError, match=message):
        spool("user,item\n1,2\n", **options)


def test_synonyms_are_mapped_unless_the_shop_has_that_type(spool):
    text = "user,item,event\n1,a,Add To Cart\n1,b,like\n1,c,Tried On\n1,d,\n"
    found = spool(text, types=["cart", "like", "view"], default_type="view")
    assert column(found, "types") == ["cart", "like", "tried_on", "view"]
    assert found.summary.new_types == ["tried_on"]


def test_a_column_of_countless_types_is_refused(spool):
    with pytest.raises(InvalidInputError, match="--column type="):
        spool("user,item,type\n" + "".join(f"1,2,kind{n}\n" for n in range(60)))


BAD_ROWS = (
    "Orders\n\nuser,item,quantity,note\n"
    '1,a,1,"two\nlines"\n'
    "1,,1,\n"
    "\n"
    "1,b,many,\n"
    "1,c,1,one,too many\n"
    ",d,1,\n"
    "1,4.00638E+12,1,\n"
    f"1,{'x' * 257},1,\n"
    "1,e,1,\n"
)


@pytest.mark.parametrize("stray_quote", ["", '1,f,1,5" wide\n'])
@pytest.mark.parametrize("chunk_bytes", [300, 10**6])
def test_bad_rows_are_skipped_on_request_and_named_by_their_real_lines(
    spool, monkeypatch, stray_quote, chunk_bytes
):
    monkeypatch.setattr("app.files.delimited.CHUNK_BYTES", chunk_bytes)
    found = spool(BAD_ROWS + stray_quote, skip_bad_rows=True)
    assert column(found, "item_ids") == ["a", "e", *["f"] * bool(stray_quote)]
    assert found.summary.skipped == {"bad rows": 6, "empty rows": 1}
    assert [text.split(":")[0] for text in found.summary.bad_rows] == [f"line {n}" for n in (6, 8, 9, 10, 11)]


def test_bad_rows_refuse_the_file(spool):
    message = r'^a\.csv, line 6: the item_id is empty; line 8: the value "many" is not .* --skip-bad-rows\.$'
    with pytest.raises(InvalidInputError, match=message) as refusal:
        spool(BAD_ROWS, name="a.csv")
    assert (refusal.value.row, refusal.value.field) == (6, "item_id")


def test_an_open_quote_costs_only_its_own_line(spool):
    found = spool('user,item\n1,"a\n2,b\n3,"c"\n4,d\n', skip_bad_rows=True)
    assert (column(found, "item_ids"), found.summary.skipped) == (["b", "c", "d"], {"bad rows": 1})


def test_a_broken_json_line_is_one_bad_row(spool):
    found = spool(
        '{"user": 1, "item"\n{"user": 1, "item": 2}\n{"user": 1, "item": "\\ud800"}\n', skip_bad_rows=True
    )
    assert (found.rows, found.summary.skipped) == (1, {"bad rows": 2})


def test_a_workbook_names_the_row_that_its_user_sees(spool):
    with pytest.raises(InvalidInputError, match="row 5: the rating"):
        spool(workbook(Sheet=[[], [], ["user", "item", "rating"], [], [1, 2, "good"]]), "ratings")


def test_skipping_every_row_is_a_failure(spool):
    with pytest.raises(InvalidInputError, match="No row is good"):
        spool("user,item,rating\n1,2,good\n", "ratings", skip_bad_rows=True)
