import csv
import io
import json
import re

import fastexcel
import polars as pl
import pytest
from typer.testing import CliRunner

from app.cli.files import commands
from app.settings import Settings
from tests import shops
from tests.service import KEY, running

CHEAP = {"field": "price", "lt": 7}


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("exported-lists")


@pytest.fixture(scope="module")
def shop(data_dir):
    with running(Settings(data_dir=data_dir, api_key=KEY, auto_train=False)) as client:
        client.write("items", shops.items())
        client.write("events", shops.orders(9))
        client.buy("erased", "garden-1")
        client.send_ok("DELETE", "users/erased")
        client.write("items", {"item_id": "garden-0", "title": "=2+2", "attributes": {"rank": 3, "*": ["a"]}})
        client.train("taste", "popular")
        options = {"n": 2, "model": "taste", "filter": CHEAP, "fields": ["price"]}
        client.send_ok("PUT", "scenarios/mail", {"options": options})
        yield client


def exported(client, file_format="json", **params):
    return client.get("/v1/exports", params={"kind": "recommendations", "format": file_format, **params})


def one_by_one(client, **params):
    return [
        (f"c{customer}", rank, item["item_id"], item["source"])
        for customer in range(9)
        for rank, item in enumerate(
            client.read("recommendations", user_id=f"c{customer}", **params)["items"], 1
        )
    ]


def lines(records):
    return [(row["user_id"], int(row["rank"]), row["item_id"], row["source"]) for row in records]


@pytest.mark.parametrize(
    ("params", "length"),
    [
        ({}, 10),
        ({"model": "taste", "n": 3, "repeats": True, "pins": "kitchen-4", "category": "kitchen"}, 3),
        ({"filter": json.dumps(CHEAP), "exclude": ["garden-2", "cycling-1"], "n": 4}, 4),
        ({"scenario": "mail"}, 2),
        ({"scenario": "mail", "n": 5}, 5),
    ],
)
def test_every_customer_gets_the_list_that_a_request_would(shop, monkeypatch, params, length):
    monkeypatch.setattr("app.serving.batch.ROWS_PER_BLOCK", 8)
    found = lines(exported(shop, **params).json())
    assert found == one_by_one(shop, **params)
    assert len(found) == 9 * length


def test_item_fields_become_columns_in_every_format(shop):
    params = {"candidates": "garden-0", "repeats": True, "fields": "title,rank,categories,*"}
    names = ["user_id", "rank", "item_id", "score", "source", "title", "item.rank", "categories", "*"]
    first = exported(shop, **params).json()[0]
    assert (list(first), list(first.values())[5:]) == (names, ["=2+2", 3, ["garden"], ["a"]])
    texts = ["3", '["garden"]', '["a"]']
    table = pl.read_parquet(exported(shop, "parquet", **params).content)
    assert (table.columns, list(table.row(0)[5:])) == (names, ["=2+2", *texts])
    sheet = fastexcel.read_excel(exported(shop, "xlsx", **params).content).load_sheet(0).to_polars()
    for header, row in (
        list(csv.reader(io.StringIO(exported(shop, "csv", **params).text)))[:2],
        (sheet.columns, sheet.row(0)),
    ):
        assert (header, list(row[5:])) == (names, ["'=2+2", *texts])


@pytest.mark.parametrize(
    ("params", "status", "told"),
    [
        ({"n": 5000}, 422, "1,?000"),
        ({"model": "none"}, 404, "none"),
        ({"scenario": "none"}, 404, "none"),
        ({"filter": "{"}, 422, "JSON"),
        ({"user_id": "c1"}, 422, "user_id"),
        ({"kind": "events", "n": 3}, 422, "n shapes recommendations only"),
    ],
)
def test_faulty_options_are_refused_before_the_first_byte(shop, params, status, told):
    answer = exported(shop, "csv", **params)
    assert answer.status_code == status
    assert re.search(told, answer.text)


def test_command_writes_the_same_lists(shop, data_dir, tmp_path):
    file = tmp_path / "mail.csv"
    arguments = ["export", "recommendations", str(file), "--scenario", "mail", "--category", "garden"]
    done = CliRunner().invoke(commands, arguments, env={"NEXTPICK_DATA_DIR": str(data_dir)})
    assert done.exit_code == 0, done.exception
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert lines(rows) == one_by_one(shop, scenario="mail", category="garden")
    assert {float(row["price"]) for row in rows} <= {1, 2, 3, 4, 5, 6}
