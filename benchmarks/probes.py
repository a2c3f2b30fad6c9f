"""Every feature through every interface, each with the seconds that its work should take."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from app.algorithms.table import ALGORITHMS, algorithm_named
from app.settings import Settings
from benchmarks.server import command
from tests.service import KEY, Client

# What a shopper, an admin, the console's visitor and a command's user should wait at most.
LIST, ADMIN, PAGE, COMMAND, JOB = 0.02, 0.1, 0.5, 3.0, 2.0
# And for each row that the work has to touch.
ROW, WORKBOOK_ROW, TRAINED_ROW, SCORED_CUSTOMER = 10e-6, 100e-6, 60e-6, 1e-3
FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
LARGEST_WORKBOOK = 1_000_000
OPTIONS = {
    "nothing": {},
    "n=1000": {"n": 1000},
    "repeats": {"repeats": True},
    "category": {"category": "Kitchen"},
    "filter": {"filter": {"and": [{"field": "price", "lt": 20}, {"field": "colour", "ne": "Red"}]}},
    "boosts": {"boosts": [{"filter": {"field": "price", "gt": 30}, "factor": 2}]},
    "pins": {"pins": ["SKU-00007"]},
    "diversity": {"diversity": {"strength": 0.5, "max_per": {"brand": 2}}},
    "popularity": {"popularity": -0.5},
    "fields": {"fields": ["title", "price"]},
    "exclude": {"exclude": [f"SKU-{number:05}" for number in range(20, 1020)]},
    "candidates": {"candidates": [f"SKU-{number:05}" for number in range(1, 1001)]},
    "explain": {"explain": True},
    "scenario": {"scenario": "sweep"},
}


class Probe(NamedTuple):
    work: str
    call: Callable[[], object]
    allowance: float
    # Whether a second call is the same work.
    repeats: bool = True


class Subject(NamedTuple):
    """Whom and what the requests are about."""

    name: str
    user: str
    items: list[str]


def trainings(client: Client, stats: dict[str, Any]) -> Iterator[Probe]:
    allowance = JOB + TRAINED_ROW * (stats["events"] + stats["items"])
    for name in ALGORITHMS:
        yield Probe(f"train {name}", partial(client.train, name, name), allowance, repeats=False)
    evaluate = partial(_job, client, "evaluations", {})
    yield Probe("evaluate auto", evaluate, 2 * allowance, repeats=False)


def lists(client: Client, subject: Subject) -> Iterator[Probe]:
    user, cart, item = {"user_id": subject.user}, {"item_ids": subject.items}, {"item_id": subject.items[0]}
    pairs = [user | {"item_id": item_id} for item_id in subject.items[:10]]
    asked = {
        "recommend": [("recommendations", user), ("recommendations", cart)],
        "similar_items": [("similar-items", item)],
        "bought_together": [("bought-together", cart)],
        "predict": [("predictions", {"pairs": pairs})],
    }

    def post(path: str, body: dict[str, Any], variant: str) -> Probe:
        work = f"{path} by {next(iter(body))}, {variant}; {subject.name}"
        return Probe(work, partial(client.write, path, body), LIST)

    for name in ALGORITHMS:
        for ability in algorithm_named(name).abilities & asked.keys():
            for path, body in asked[ability]:
                yield post(path, body | {"model": name}, name)
                yield post(path, body | {"model": name, "explain": True}, f"{name}, explained")
    client.send_ok("PUT", "scenarios/sweep", {"options": {"n": 8}})
    routes = [*asked["recommend"], *asked["similar_items"], *asked["bought_together"]]
    for path, body in [*routes, *(("popular", {"by": by}) for by in ("bestselling", "trending", "rating"))]:
        for option, given in OPTIONS.items():
            yield post(path, body | given, f"with {option} {body.get('by', '')}".strip())
    yield Probe(f"similar-users; {subject.name}", partial(client.read, "similar-users", **user), LIST)
    for path, query in (
        ("events", user),
        ("events", item),
        ("ratings", item),
        ("users", user),
        ("items", item),
    ):
        yield Probe(
            f"GET {path} by {next(iter(query))}; {subject.name}", partial(client.read, path, **query), ADMIN
        )
    yield Probe(f"user-exports; {subject.name}", partial(client.read, "user-exports", **user), PAGE)


def administration(client: Client) -> Iterator[Probe]:
    listings = (
        "events",
        "ratings",
        "items",
        "users",
        "models",
        "jobs",
        "algorithms",
        "scenarios",
        "validity",
        "keys",
    )
    for path in (*listings, "stats", "config", "scenario-reports/sweep"):
        yield Probe(f"GET {path}", partial(client.read, path), ADMIN)
    for path in ("/metrics", "/readyz", "/openapi.json"):
        yield Probe(f"GET {path}", partial(_fetch, client, path), ADMIN)
    for method in ("pca", "mds", "similarity_mds", "lle"):
        yield Probe(f"map by {method}", partial(client.read, "models/auto/map", method=method), COMMAND)
    values = {"values": [f"coupon-{number}" for number in range(10_000)]}
    client.send_ok("PUT", "validity/sweep", {"capacity": 100_000, "error_rate": 0.01})
    for path in ("sweep/add", "sweep/check", "users/check", "items/check", "sweep/remove"):
        yield Probe(
            f"validity {path}", partial(client.write, f"validity/{path}", values), ADMIN + ROW * 10_000
        )


def pages(client: Client, subject: Subject) -> Iterator[Probe]:
    client.post("/console/sign-in", data={"key": KEY}, headers={"Origin": str(client.base_url)})
    plain = (
        "",
        "/import",
        "/customers",
        "/items",
        "/map",
        "/models",
        "/jobs",
        "/evaluations",
        "/scenarios",
        "/keys",
    )
    named = (
        f"/customer?id={subject.user}",
        f"/item?id={subject.items[0]}",
        "/model?name=auto",
        "/scenario?name=sweep",
    )
    for page in (*plain, *named):
        yield Probe(f"/console{page}", partial(_fetch, client, f"/console{page}"), PAGE)


def files(client: Client, stats: dict[str, Any]) -> Iterator[Probe]:
    for kind in ("events", "ratings", "items"):
        for form in FORMATS if stats[kind] <= LARGEST_WORKBOOK else FORMATS[:-1]:
            # An item has some ten fields, and they are long.
            rows = stats[kind] * (5 if kind == "items" else 1)
            allowance, exported = JOB + rows * (WORKBOOK_ROW if form == "xlsx" else ROW), []
            export = partial(_fetch, client, f"/v1/exports?kind={kind}&format={form}")
            yield Probe(
                f"export {kind}.{form}", lambda e=export, to=exported: to.append(e()), allowance, False
            )
            again = partial(_import, client, kind, exported, form)
            yield Probe(f"import {kind}.{form}, all duplicates", again, allowance, repeats=False)
    export = partial(_fetch, client, "/v1/exports?kind=recommendations")
    yield Probe("export recommendations", export, JOB + SCORED_CUSTOMER * stats["users"], repeats=False)


def commands(settings: Settings, subject: Subject, stats: dict[str, Any], folder: Path) -> Iterator[Probe]:
    user, item = subject.user, subject.items[0]
    quick = [
        ["algorithms"],
        ["keys", "list"],
        ["recommend", user],
        ["recommend", "--item", item, "--explain"],
    ]
    quick += [["similar-items", item], ["similar-users", user], ["predict", user, item], ["map"]]
    for arguments in quick:
        yield Probe(f"nextpick {' '.join(arguments)}", partial(command, settings, *arguments), COMMAND, False)
    whole = [["export", "events", folder / "events.csv.gz"], ["import", "events", folder / "events.csv.gz"]]
    for arguments in [*whole, ["backup", folder / "shop.zip"], ["train", "popular"]]:
        allowance = COMMAND + ROW * (stats["events"] + 5 * stats["items"])
        yield Probe(f"nextpick {arguments[0]}", partial(command, settings, *arguments), allowance, False)


def writes(client: Client, subject: Subject) -> Iterator[Probe]:
    """Each is followed by a list, which pays for whatever the write left to do. The last ones delete."""
    user, item, numbers = subject.user, subject.items[0], count()
    changes = {
        "an event": lambda: client.buy(user, item),
        "a rating": lambda: client.write("ratings", {"user_id": user, "item_id": item, "rating": 4}),
        "a new item": lambda: client.write(
            "items", {"item_id": f"new-{next(numbers)}", "title": "Blue kettle"}
        ),
        "a price": lambda: client.send_ok("PATCH", f"items/{item}", {"attributes": {"price": next(numbers)}}),
        "a merge": lambda: client.write(
            "user-merges", {"source_id": f"visit-{next(numbers)}", "target_id": user}
        ),
    }
    deletions = {
        "deleting a pair's events": partial(client.send_ok, "DELETE", "events", user_id=user, item_id=item),
        "erasing the customer": partial(client.send_ok, "DELETE", f"users/{user}"),
        "deleting the item": partial(client.send_ok, "DELETE", f"items/{item}"),
    }
    for work, change in (changes | deletions).items():
        call = partial(_then_list, client, change, user)
        yield Probe(
            f"{work}, then a list; {subject.name}", call, ADMIN if work in changes else PAGE, work in changes
        )


def _fetch(client: Client, path: str) -> bytes:
    return client.get(path).raise_for_status().content


def _job(client: Client, path: str, body: dict[str, Any]) -> None:
    job = client.finished(client.write(path, body))
    assert job["status"] == "succeeded", job["error"]


def _import(client: Client, kind: str, exported: list[bytes], form: str) -> None:
    job = client.upload(kind, exported.pop(), name=f"{kind}.{form}")
    assert job["status"] == "succeeded", job["error"]


def _then_list(client: Client, change: Callable[[], object], user: str) -> None:
    change()
    client.read("recommendations", user_id=user)
