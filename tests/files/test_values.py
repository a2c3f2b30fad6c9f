import pytest

from app.errors import InvalidInputError
from app.records import UNKNOWN_TIME
from tests.files.stored import at, column


def times(spool, *texts, **options):
    lines = "".join(f'1,{number},"{text}"\n' for number, text in enumerate(texts))
    found = spool("user,item,time\n" + lines, **options)
    return [time for _, time in sorted(zip(column(found, "item_ids"), column(found, "times"), strict=True))]


def prices(spool, *texts, delimiter=";", **options):
    rows = [("user", "item", "price"), *(("1", "2", f'"{text}"') for text in texts)]
    return column(spool("\n".join(map(delimiter.join, rows)), **options), "prices")


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2025-03-14T21:30:00Z",
            "2025-03-14 21:30",
            "2025-03-14T22:30:00+01:00",
            "2025-03-14 16:00:00 -0530",
        ),
        *("2025-03-14 21:30:00+00", "2025-03-14 21:30:00 UTC", "2025-03-14T21:30:00.000Z", "2025/3/14 21:30"),
        *("14.03.2025 21:30", "14/03/25 21:30", "3/14/2025 9:30 PM", "March 14th, 2025 at 9:30 p.m."),
        *("14-Mar-25 21:30", "14. März 2025, 22:30 MEZ", "Fri, 14 Mar 2025 21:30:00 GMT", "20250314T213000Z"),
        *("Fri Mar 14 2025 22:30:00 GMT+0100 (Central European Time)", "Fri Mar 14 17:30:00 EDT 2025"),
        *("1741987800", "1741987800000", "1741987800000000000", "1741987800.0", "1,741,987,800"),
        *("20250314213000", "45730.8958333333"),
    ],
)
def test_spellings_of_one_moment_agree(spool, text):
    assert times(spool, text) == [at("2025-03-14T21:30")]


def test_spellings_agree_when_one_column_mixes_them(spool):
    simple = ("3/14/2025 9:30 PM", "2025-03-14 16:00:00 -0530", "3/14/2025 21:30:00")
    for texts in (simple, (*simple, "March 14, 2025 21:30")):
        assert times(spool, *texts) == [at("2025-03-14T21:30")] * len(texts)


def test_midnight_noon_fractions_and_gaps(spool):
    texts = ("3/14/2025 12:05 AM", "3/14/2025 12:05 PM", "1741987800.000001", "20250314", "", "0000-00-00")
    expected = ("2025-03-14T00:05", "2025-03-14T12:05", "2025-03-14T21:30:00.000001", "2025-03-14T00:00")
    assert times(spool, *texts) == [*map(at, expected), UNKNOWN_TIME, UNKNOWN_TIME]


def test_a_zone_option_applies_only_to_times_without_one(spool):
    found = times(
        spool, "2025-01-10 12:00:00", "2025-07-10 12:00", "2025-07-10T12:00Z", timezone="Europe/Berlin"
    )
    assert found == [at("2025-01-10T11:00"), at("2025-07-10T10:00"), at("2025-07-10T12:00")]


def test_an_ambiguous_date_is_refused_even_when_bad_rows_are_skipped(spool):
    message = 'upload, line 2: "03/04/2025" could be 3 April or 4 March. Pass --day-first or --month-first.'
    with pytest.raises(InvalidInputError) as refusal:
        times(spool, "03/04/2025", skip_bad_rows=True)
    assert (refusal.value.detail, refusal.value.row, refusal.value.field) == (message, 2, "timestamp")
    assert times(spool, "03/04/2025", day_first=True) == [at("2025-04-03T00:00")]
    assert times(spool, "03/04/2025", day_first=False) == [at("2025-03-04T00:00")]


def test_evidence_in_a_later_chunk_settles_earlier_cells(spool, monkeypatch):
    monkeypatch.setattr("app.files.delimited.CHUNK_BYTES", 40)
    assert times(spool, *["03/04/2025"] * 8, "25/04/2025")[0] == at("2025-04-03T00:00")
    assert prices(spool, *["1.250"] * 8, "0,5")[0] == 1250


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["25/03/2025", "03/25/2025"], 'line 3: "03/25/2025" is not a time with the day first'),
        (["25-03-04"], "may start or end with its year"),
        (["2025-02-30 10:00:00"], "is not a time"),
        (["2025-02-03 25:00"], "is not a time"),
        (["yesterday"], "is not a time"),
        (["9" * 30], "is not a time"),
        (["09:30"], "is not a time"),
        (["2999-01-01T00:00:00Z"], "more than a day in the future"),
    ],
)
def test_impossible_times_are_refused(spool, texts, message):
    with pytest.raises(InvalidInputError, match=message):
        times(spool, *texts)


def test_spellings_of_numbers(spool):
    texts = ("1.234,5", "1,234.5", "1\N{NO-BREAK SPACE}234,50 €", "CHF 1'234.50", "$1234.5", "1.2345E3")
    assert prices(spool, *texts) == [1234.5] * 6
    assert prices(spool, "(3)", "−3", "3-", "-$3.00", "n/a", "0,125") == [-3, -3, -3, -3, None, 0.125]


@pytest.mark.parametrize(("text", "delimiter"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_number_is_refused(spool, text, delimiter):
    with pytest.raises(InvalidInputError, match=r"line 2: .* Pass --decimal-comma or --decimal-point"):
        prices(spool, text, delimiter=delimiter)
    assert prices(spool, text, delimiter=delimiter, decimal_comma="," in text) == [1.234]
    assert prices(spool, text, delimiter=delimiter, decimal_comma="." in text) == [1234]


def test_a_point_between_commas_is_a_decimal_point(spool):
    assert prices(spool, "1.234", delimiter=",") == [1.234]


@pytest.mark.parametrize("text", ["inf", "1e13", "1e999", "1.2.3", "12 pcs", "#DIV/0!"])
def test_what_is_no_usable_number_is_refused(spool, text):
    with pytest.raises(InvalidInputError, match="line 3: the price"):
        prices(spool, "1", text)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["17850.0", "", "NaN", "10.0"], ["17850", None, None, "10"]),
        (["1.0", "1.1"], ["1.0", "1.1"]),
        (["1.0", "1"], ["1.0", "1"]),
        (["007.0"], ["007.0"]),
        (["2.0"] * 300 + ["v2"], ["2.0"] * 300 + ["v2"]),
    ],
)
def test_ids_lose_their_decimal_only_if_the_whole_column_was_written_as_floats(
    spool, monkeypatch, written, read
):
    monkeypatch.setattr("app.files.delimited.CHUNK_BYTES", 900)
    lines = "".join(f"{user},mug,order{n}\n" for n, user in enumerate(written))
    assert column(spool("user,item,order_id\n" + lines), "user_ids") == read
