"""Files import as they are, with no option, through the command and through POST /v1/imports.

The public data sets are compared with what the standard library reads in them. If a folder `inputs` lies beside
the data folder, its files are checked against its `expected.json`; those that it leaves out are catalogues.
"""

import csv
import gzip
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.report import Options, Row
from benchmarks.server import scratch_shop
from tests.service import Client, nextpick, running

Record = dict[str, Any]
# Given the shop and the import's `result` and `error`, it says whether they are right.
Check = Callable[[Client, Record], bool]


def run(options: Options) -> Iterator[Row]:
    for path, kind, check in (*_public_files(options), *_made_up_files(options.data.parent / "inputs")):
        name = f"{path.parent.name}/{path.name}"
        if options.wants(name):
            verdicts = {way: _imports(options, way, path, kind, check) for way in ("command", "HTTP")}
            told = "; ".join(f"{way}: {'right' if right else 'wrong'}" for way, right in verdicts.items())
            yield Row(name, told, "", "", "as the file says", all(verdicts.values()))


def _imports(options: Options, way: str, path: Path, kind: str, check: Check) -> bool:
    with scratch_shop(options, auto_train=False) as settings:
        if way == "command":
            done = nextpick(settings, "import", kind, path, "--json")
            job = {"error": done.stderr} if done.returncode else {"result": json.loads(done.stdout)}
        with running(settings, worker=way == "HTTP") as client:
            if way == "HTTP":
                job = client.upload(kind, path.read_bytes())
            return check(client, job)


def _stored(client: Client, kind: str) -> list[Record]:
    answer = client.get("/v1/exports", params={"kind": kind, "format": "jsonl"}).raise_for_status()
    return [json.loads(line) for line in answer.content.splitlines()]


def _holds(kind: str, fields: str, expected: Callable[[], list[Any]], client: Client, _: Record) -> bool:
    def row(record: Record) -> tuple[Any, ...]:
        if record.get("timestamp"):
            record["timestamp"] = datetime.fromisoformat(record["timestamp"]).timestamp()
        if kind == "items":
            record["categories"] = tuple(record["categories"] or ())
        return tuple(record[field] for field in fields.split())

    return Counter(map(row, _stored(client, kind))) == Counter(expected())


def _table(path: Path, delimiter: str = ",") -> list[list[str]]:
    """Without its header, which only the files with commas have."""
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    if delimiter == ",":
        return list(csv.reader(text.splitlines()))[1:]
    return [line.split(delimiter) for line in text.splitlines()]


def _public_files(options: Options) -> Iterator[tuple[Path, str, Check]]:
    def case(path: Path, kind: str, fields: str, read: Callable[..., Any], delimiter: str = ",") -> Any:
        return (
            path,
            kind,
            partial(_holds, kind, fields, lambda: [read(*row) for row in _table(path, delimiter)]),
        )

    def rating(user: str, item: str, stars: str, time: str) -> tuple[Any, ...]:
        return user, item, float(stars), int(time)

    def film(item: str, title: str, genres: str) -> tuple[Any, ...]:
        return item, title.strip(), () if genres in ("", "(no genres listed)") else tuple(genres.split("|"))

    def grocery(label: str, narrow: str, wide: str) -> tuple[Any, ...]:
        return label.strip(), tuple(dict.fromkeys((wide, narrow)))

    data, rated, titled = options.data, "user_id item_id rating timestamp", "item_id title categories"
    orders = data / "online-retail/orders.csv.gz"
    yield orders, "events", partial(_holds_order_book, orders)
    yield case(data / "movietweetings/ratings.dat.gz", "ratings", rated, rating, "::")
    yield case(data / "movietweetings/movies.dat", "items", titled, film, "::")
    yield case(data / "ml-latest-small/ratings.csv", "ratings", rated, rating)
    yield case(data / "ml-latest-small/movies.csv", "items", titled, film)
    tagged = "user_id item_id timestamp"
    yield case(data / "ml-latest-small/tags.csv", "events", tagged, lambda u, i, _, t: (u, i, int(t)))
    yield case(data / "groceries/baskets.csv", "events", "basket_id item_id", lambda b, i: (b, i.strip()))
    yield case(data / "groceries/items.csv", "items", "item_id categories", grocery)
    for path in sorted(options.movielens.glob("ml-*.tsv")):
        yield case(path, "ratings", rated, rating, "\t")
    # A line of these is a customer with many items: reading it as one record would lose most of them.
    for name in ("gowalla/train.txt.gz", "gowalla/test.txt.gz", "beauty/sequences.txt.gz"):
        yield data / name, "events", partial(_is_refused, "--column")


def _holds_order_book(path: Path, client: Client, job: Record) -> bool:
    """Guests keep their baskets, negative quantities are returns, and guests' lines with no price are left out."""
    lines: list[Any] = []
    titles: defaultdict[str, Counter[str]] = defaultdict(Counter)
    prices: defaultdict[str, list[float]] = defaultdict(list)
    for invoice, item, title, quantity, time, price, customer, _ in _table(path):
        if customer or float(price) > 0:
            kind = "return" if int(quantity) < 0 else "purchase"
            moment = datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()
            lines.append((customer or None, item, kind, abs(int(quantity)), float(price), invoice, moment))
            titles[item][title.strip()] += 1
            prices[item] += [float(price)] * (float(price) > 0)

    def has_facts(item: Record) -> bool:
        named, priced = titles[item["item_id"]], prices[item["item_id"]]
        median = round(statistics.median(priced), 6) if priced else None
        return (
            named[item["title"]] == max(named.values()) and (item["attributes"] or {}).get("price") == median
        )

    fields, items = "user_id item_id type value price basket_id timestamp", _stored(client, "items")
    has_lines = _holds("events", fields, lambda: lines, client, job)
    return has_lines and len(items) == len(titles) and all(map(has_facts, items))


def _made_up_files(folder: Path) -> Iterator[tuple[Path, str, Check]]:
    if not (folder / "expected.json").exists():
        return
    expectations = json.loads((folder / "expected.json").read_bytes())
    for path in sorted(folder.iterdir()):
        if expected := expectations.get(path.name):
            yield path, expected["kind"], partial(_is_as_expected, path, expected)
        elif path.name not in ("README.md", "expected.json"):
            yield path, "items", _holds_shirts


def _is_refused(cause: str, client: Client, job: Record) -> bool:
    stats = client.read("stats")
    is_empty = not any(stats[name] for name in ("users", "items", "events", "ratings"))
    return is_empty and cause in (job.get("error") or "")


def _is_as_expected(path: Path, expected: Record, client: Client, job: Record) -> bool:
    """Also, rows with no type are purchases, and each shop system's file has one cancelled order line."""
    if "refused" in expected:
        return _is_refused(expected["refused"], client, job)
    rows = [(user, item, datetime.fromisoformat(time).timestamp()) for user, item, time in expected["rows"]]
    if not _holds(expected["kind"], "user_id item_id timestamp", lambda: rows, client, job):
        return False
    result, types = job["result"], {event["type"] for event in _stored(client, "events")}
    cancelled = int(path.name.startswith(("shopify", "woocommerce")))
    is_typed_right = "type" in result["columns"] or types <= {"purchase"}
    return is_typed_right and result["skipped"].get("cancelled orders", 0) == cancelled


def _holds_shirts(client: Client, _: Record) -> bool:
    items = {item["item_id"]: item for item in _stored(client, "items")}
    offers = {name: (i["attributes"]["price"], i["available"], i["group_id"]) for name, i in items.items()}
    shirts = {"SHIRT-M": (30, True, "linen-shirt"), "SHIRT-L": (30, False, "linen-shirt")}
    return offers == {**shirts, "TOTE": (15, True, None)} and all(
        (shirt["title"], shirt["description"], shirt["categories"][-1])
        == ("Linen shirt", "Light & airy", "Shirts")
        for shirt in map(items.__getitem__, shirts)
    )
