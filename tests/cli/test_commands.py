import gzip
import json
import sys

import pytest

from app.cli import main
from tests.service import environment

ORDERS = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
1,MUG,BLUE MUG,2,2026-01-05 10:00:00,4.00,100
1,POT,TEA POT,1,2026-01-05 10:00:00,9.00,100
2,MUG,BLUE MUG,1,2026-01-06 10:00:00,5.00,200
3,MUG,BLUE MUG,1,2026-01-07 10:00:00,30.00,
C4,POT,smashed,-1,2026-01-08 10:00:00,9.00,100
5,POT,TEA POT,1,2026-01-09 10:00:00,9.00,
6,POT,lost,-5,2026-01-10 10:00:00,0,
"""


@pytest.fixture
def run(settings, monkeypatch, capsys):
    """Runs the command in this process, and returns what it printed or the message that it failed with."""
    monkeypatch.setattr("os.environ", environment(settings))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nextpick", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr().out
        return ending.value.code or (json.loads(printed) if "--json" in arguments else printed)

    return run


@pytest.fixture
def orders(tmp_path):
    path = tmp_path / "orders.csv.gz"
    path.write_bytes(gzip.compress(ORDERS.encode()))
    return path


def test_order_file_gives_events_titles_and_prices(run, orders, client):
    client.write("items", {"item_id": "POT", "attributes": {"price": 12}})
    first = run("import", "events", orders, "--json")
    assert (first["accepted"], first["guests"], first["returns"], sum(first["skipped"].values())) == (
        6,
        2,
        1,
        1,
    )
    assert client.read("stats")["events_by_type"] == {"purchase": 5, "return": 1}
    facts = [(item["title"], item["attributes"]["price"]) for item in client.read("items")["items"]]
    assert facts == [("TEA POT", 12), ("BLUE MUG", 5)]
    again = run("import", "events", orders, "--json")
    assert (again["accepted"], again["duplicates"]) == (0, 6)


def test_import_train_recommend_without_a_server(run, orders):
    run("import", "events", orders)
    assert run("train", "mine", "--algorithm", "item_knn", "--param", "k=5", "--json")["version"] == 1
    answer = run("recommend", "200", "--model", "mine", "--json")
    assert (answer["version"], [item["item_id"] for item in answer["items"]]) == (1, ["POT"])
    assert "TEA POT" in run("recommend", "200", "--explain")


def test_dry_run_shows_the_reading_and_stores_nothing(run, orders):
    assert "CustomerID" in run("import", "events", orders, "--dry-run")
    assert run("recommend", "--json")["items"] == []


def test_export_writes_what_was_imported(run, orders, tmp_path):
    run("import", "events", orders)
    run("export", "events", tmp_path / "out.jsonl.gz")
    assert run("import", "events", tmp_path / "out.jsonl.gz", "--json")["duplicates"] == 6
    run("export", "recommendations", tmp_path / "mail.csv", "-n", "1")
    assert "200,1,POT," in (tmp_path / "mail.csv").read_text()


def test_failure_is_one_line_that_names_the_cause(run, tmp_path, monkeypatch):
    assert run("import", "events", tmp_path / "none.csv").endswith("none.csv is not a file.")
    assert "params.factors" in run("train", "implicit_als", "--param", "factors=many")
    monkeypatch.setenv("NEXTPICK_MAX_ROWS", "lots")
    assert run("recommend").startswith("nextpick: NEXTPICK_MAX_ROWS: ")


def test_demo_generates_a_shop_in_its_own_folder(run, settings, tmp_path):
    printed = run("demo", "--folder", tmp_path / "demo", "--events", 2000, "--items", 60, "--no-serve")
    assert "made-up shop" in printed
    assert not settings.data_dir.exists()
    answer = run("recommend", printed.split()[-1].rstrip("."), "--json")
    assert (answer["version"], len(answer["items"])) == (1, 10)
