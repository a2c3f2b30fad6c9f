import polars as pl
import pytest

from app.errors import InvalidInputError
from app.files.generated_shop import write_shop
from app.records import DAY
from tests.files.stored import at, column

END = at("2025-06-01T00:00")


@pytest.mark.parametrize(("events", "customers", "items"), [(1, 1, 1), (50, 3, 7), (2500, 100, 200)])
def test_a_shop_of_any_size_imports_whole(spool, tmp_path, monkeypatch, events, customers, items):
    monkeypatch.setattr("app.files.generated_shop.EVENTS_AT_A_TIME", 1000)
    paths = write_shop(tmp_path, events=events, customers=customers, items=items, seed=1, end=END)
    found = {kind: spool(path.read_bytes(), kind) for kind, path in paths.items()}
    assert (found["events"].rows, found["items"].rows) == (events, items)
    assert not any(each.summary.skipped or each.summary.ignored_columns for each in found.values())
    times = column(found["events"], "times", size=1000)
    assert END - 366 * DAY < times[0] <= times[-1] <= END


def test_the_seed_alone_decides_the_shop(tmp_path):
    def content(seed):
        paths = write_shop(tmp_path, events=500, customers=20, items=60, seed=seed, end=END)
        return [path.read_bytes() for path in paths.values()]

    assert content(1) == content(1) != content(2)


def test_customers_have_tastes_habits_and_seasons(tmp_path):
    paths = write_shop(tmp_path, events=100_000, customers=1500, items=960, seed=1, end=END)
    events = pl.read_csv(paths["events"], try_parse_dates=True, infer_schema_length=None)
    bought = events.filter(type="purchase").join(pl.read_csv(paths["items"]), on="item_id")
    assert 0.03 < bought["user_id"].null_count() / bought.height < 0.25
    known = bought.drop_nulls("user_id")
    # By chance, two purchases would share one of the eight styles once in eight times.
    assert known.select((pl.col("style") == pl.col("style").shift().over("user_id")).mean()).item() > 0.3
    assert known.select("user_id", "item_id").is_duplicated().mean() > 0.1

    def baskets(word):
        return set(bought.filter(pl.col("categories").str.ends_with(word))["basket_id"])

    assert len(baskets("Tent") & baskets("Sleeping Bag")) > 1.5 * len(baskets("Tent") & baskets("Backpack"))
    months = bought.filter(pl.col("categories").str.starts_with("Garden"))["timestamp"].dt.month()
    assert (months == 5).sum() > 2 * (months == 10).sum()
    assert set(pl.read_csv(paths["ratings"])["rating"]) == {1, 2, 3, 4, 5}


def test_an_impossible_size_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="1 to 100,000,000 events"):
        write_shop(tmp_path, events=10**9, customers=1, items=1, seed=1, end=END)
