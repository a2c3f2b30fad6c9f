"""How long each page of the console takes on ten million events, on its first visit after a start and later."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from app.settings import Settings
from benchmarks.report import Options, Row
from benchmarks.server import generated_shop, scratch_shop
from tests.console.visitor import Visitor
from tests.service import Client, Process

LIMIT_SECONDS = 0.5
LATER_VISITS = 5
# How many customers have been shown the scenario's list.
TESTED_CUSTOMERS = 20_000


class Page(NamedTuple):
    name: str
    path: str
    query: dict[str, str] | None = None
    # The path and form of a part that the page's script fetches at once, which counts toward its time.
    part: tuple[str, dict[str, str]] | None = None


def run(options: Options) -> Iterator[Row]:
    events = options.scaled(10_000_000)
    sizes = {"customers": options.scaled(1_000_000), "items": options.scaled(100_000)}
    with scratch_shop(options, generated_shop(options, events=events, **sizes), auto_train=False) as settings:
        pages = _prepared(settings, options.scaled(TESTED_CUSTOMERS))
        with Process(settings, "--no-jobs") as server:
            yield _row(f"sign-in; {events:,} events", _sign_in_seconds(server.client))
            with Visitor(server.port) as visitor:
                for page in pages:
                    seconds = [_seconds(visitor, page) for _ in range(1 + LATER_VISITS)]
                    yield _row(f"{page.name}; {events:,} events", seconds)


def _prepared(settings: Settings, tested: int) -> list[Page]:
    """Gives every page something to show, on a server of its own so that the timed one starts cold."""
    with Process(settings) as server:
        client = server.client
        variants = [{"name": "control", "options": {"list": "popular"}}, {"name": "personal"}]
        client.send_ok("PUT", "scenarios/home", {"variants": variants})
        customers, cursor = [], {}
        while len(customers) < tested:
            found = client.read("users", limit=1000, **cursor)
            customers, cursor = customers + found["users"], {"cursor": found["next_cursor"]}
        for customer in customers[:tested]:
            client.read("recommendations", scenario="home", user_id=customer["user_id"])
        client.read("scenario-reports/home")
        client.finished(client.write("evaluations", {"models": ["popular"]}))
        busiest = max(customers, key=lambda customer: customer["events"])["user_id"]
        bestseller = client.listed("popular")[0]
        job = client.read("jobs", kind="train")["jobs"][0]["job_id"]
    drawing = "/map/drawing", {"model": "auto", "method": "similarity_mds", "n": "200"}
    return [
        Page("overview", ""),
        Page("customers", "/customers"),
        Page("customer search with no match", "/customers", {"q": "nobody"}),
        Page("a busy customer, two lists", "/customer", {"id": busiest, "versus": "the bestsellers"}),
        Page("items", "/items"),
        Page("item search with no match", "/items", {"q": "nothing"}),
        Page("the bestselling item", "/item", {"id": bestseller}),
        Page("map, drawn", "/map", part=drawing),
        Page("scenarios", "/scenarios"),
        Page(f"A/B results of {tested:,} customers", "/scenario", {"name": "home"}),
        Page(
            "scenario editor, with its preview",
            "/scenarios/edit",
            part=("/scenarios/preview", {"user_id": busiest}),
        ),
        Page("models", "/models"),
        Page("one model", "/model", {"name": "auto"}),
        Page("training form", "/models/train"),
        Page("evaluations", "/evaluations"),
        Page("import", "/import"),
        Page("jobs", "/jobs"),
        Page("one job", "/job", {"id": job}),
        Page("keys", "/keys"),
        Page("API reference", "/../docs"),
    ]


def _sign_in_seconds(client: Client) -> list[float]:
    answers = [client.get("/console/sign-in").raise_for_status() for _ in range(1 + LATER_VISITS)]
    return [answer.elapsed.total_seconds() for answer in answers]


def _seconds(visitor: Visitor, page: Page) -> float:
    start = time.perf_counter()
    answer = visitor.open(page.path, **page.query or {}).raise_for_status()
    if page.part:
        answer = visitor.submit(page.part[0], **page.part[1]).raise_for_status()
    seconds = time.perf_counter() - start
    if 'class="note warn"' in answer.text:
        raise RuntimeError(f"The page {page.name!r} shows an error in place of its content.")
    return seconds


def _row(name: str, seconds: list[float]) -> Row:
    first, *later = seconds
    measured = f"first {1000 * first:.0f} ms; then at most {1000 * max(later):.0f} ms"
    return Row(f"Console: {name}", measured, "", "", "500 ms", max(seconds) < LIMIT_SECONDS)
