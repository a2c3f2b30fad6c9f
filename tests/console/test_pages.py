import subprocess
import sys
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from app.algorithms.table import ALGORITHMS
from app.console.sections import router
from app.settings import Settings
from tests import shops
from tests.console.visitor import Document, Visitor
from tests.service import KEY, running

MARKUP = """"'></title></textarea><blink onclick=x>{{7*7}}&amp;"""
ITEM, CUSTOMER = f"item/..?#{MARKUP}", f"customer+%{MARKUP}"
PROBLEM = {"Accept": "application/problem+json"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Every text that comes from outside has markup in it."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("console") / "data", api_key=KEY, auto_train=False)
    with running(settings) as client:
        texts = {"title": MARKUP, "description": MARKUP, "categories": [MARKUP]}
        client.write("events", shops.orders())
        marked = [*shops.items(), {"item_id": ITEM, "attributes": {"note": MARKUP, "price": MARKUP}}]
        client.write("items", [item | texts for item in marked])
        client.buy(CUSTOMER, ITEM, "garden-1", timestamp=shops.START)
        client.upload("events", b"nothing,known\n1,2\n")
        client.write("keys", {"role": "read", "name": MARKUP})
        client.train("als", "implicit_als", factors=4)
        variants = [
            {"name": "a", "options": {"category": [MARKUP]}},
            {"name": "b", "options": {"list": "popular"}},
        ]
        scenario = {"description": MARKUP, "options": {"pins": [ITEM]}, "variants": variants}
        client.send_ok("PUT", "scenarios/home", scenario)
        for customer in range(8):
            client.read("recommendations", scenario="home", user_id=f"c{customer}")
        client.finished(client.write("evaluations", {"models": ["als"]}))
        yield client


@pytest.fixture(scope="module")
def visitor(shop):
    with Visitor(shop.port) as visitor:
        yield visitor


def crawl(visitor, *starts):
    """Every page that links lead to, with three of each kind at most."""
    pages, waiting = {}, list(starts)
    for address in waiting:
        if address in pages or sum(urlsplit(seen).path == urlsplit(address).path for seen in pages) >= 3:
            continue
        response = visitor.get(address, follow_redirects=True)
        assert response.status_code == 200, address
        pages[address] = Document(response)
        links = [link.partition("#")[0] for link in pages[address].values("href", "src")]
        assert all(link.startswith("/") and not link.startswith("//") for link in links if link), address
        waiting += filter(None, links)
    return pages


def assert_only_text(document):
    assert not [tag for tag, attributes in document.elements if tag == "blink" or "onclick" in attributes]


def test_every_link_of_an_empty_service_works_and_stays_on_it(settings):
    with running(settings, worker=False) as client, Visitor(client.port) as visitor:
        pages = crawl(visitor, "/console")
    assert "Import a file" in pages["/console"].text
    anchors = [link[6:] for link in pages["/console"].values("href") if link.startswith("/docs#")]
    assert anchors and set(anchors) <= set(pages["/docs"].values("id"))


def test_every_page_shows_titles_and_ids_as_text(visitor):
    starts = [
        visitor.open("/customer", id=CUSTOMER, model="als", versus="auto"),
        visitor.open("/item", id=ITEM),
        visitor.open("/customers", q=MARKUP),
        visitor.open("/items", q=MARKUP),
        visitor.open("/sign-in", next=MARKUP),
        visitor.open("/models/train", name=MARKUP),
    ]
    pages = crawl(visitor, *(start.url.raw_path.decode() for start in starts))
    for document in pages.values():
        assert_only_text(document)
    showing = {urlsplit(address).path for address, document in pages.items() if MARKUP in document.text}
    sections = ("customer", "customers", "item", "items", "keys", "scenario", "scenarios", "scenarios/edit")
    assert showing >= {f"/console/{section}" for section in sections}
    unvisited = {route.path for route in router.routes if "GET" in getattr(route, "methods", ())}
    unvisited -= {urlsplit(address).path for address in pages}
    assert unvisited == {"/console/", "/console/import/check", "/console/{page:path}"}


def test_previews_maps_and_errors_show_them_as_text_too(shop, visitor):
    quoted = MARKUP.replace('"', '""')
    file = f'user_id,item_id,"{quoted}"\n1,"{quoted}",x\n'
    check = visitor.upload(file, MARKUP.replace("/", ""))
    started = visitor.submit("/import/reading", **check.url.params)
    for response in (
        check,
        started,
        visitor.submit("/map/drawing", model="als", method="pca", n=100),
        visitor.submit("/scenarios/preview", user_id=CUSTOMER),
        visitor.open("/item", id=f"no {MARKUP}"),
        visitor.get(visitor.submit("/import/start", **check.url.params).headers["location"]),
    ):
        assert "<blink onclick=x>{{7*7}}&amp;" in Document(response).text, response.url
        assert_only_text(Document(response))


def test_a_customers_page_lists_what_the_api_recommends(shop, visitor):
    links = Document(visitor.open("/customer", id="c0", model="als")).values("href")
    shown = [visitor.base_url.join(link).params["id"] for link in links if link.startswith("/console/item?")]
    bought = [event["item_id"] for event in shops.orders() if event["user_id"] == "c0"]
    assert sorted(shown[:6]) == sorted(bought)
    assert shown[6:] == shop.listed(user_id="c0", model="als")


def test_the_chart_counts_each_days_events(visitor):
    days = [datetime.fromtimestamp(event["timestamp"], UTC).date() for event in shops.orders()]
    text = Document(visitor.open("", span="All")).text
    for day in sorted(set(days))[1:]:
        assert f"{day.day} {day:%b %Y}: {days.count(day)} events" in text


def test_each_algorithms_form_has_a_field_for_each_parameter(shop, visitor):
    described = {algorithm["name"]: algorithm for algorithm in shop.read("algorithms")["algorithms"]}
    for name in ALGORITHMS:
        fields = Document(visitor.open("/models/train", algorithm=name)).values("name")
        assert {field[6:] for field in fields if field.startswith("param.")} == set(
            described[name]["params"]["properties"]
        )


def test_a_new_key_is_shown_once_and_works_until_revoked(shop, visitor):
    page = Document(visitor.submit("/keys", role="write", name="till"))
    (key,) = [value for value in page.values("value") if value.startswith("np_write_")]
    assert key not in visitor.open("/keys").text
    assert shop.get("/v1/popular", headers={"Authorization": f"Bearer {key}"}).status_code == 200
    visitor.submit("/keys/revoke", key_id=shop.read("keys")["keys"][-1]["key_id"])
    assert shop.get("/v1/popular", headers={"Authorization": f"Bearer {key}"}).status_code == 401


def test_an_ignored_item_leaves_the_lists_until_that_is_undone(shop, visitor):
    best = shop.listed("popular")[0]
    visitor.submit("/item/ignore", id=best, ignored="true")
    assert best not in shop.listed("popular")
    visitor.submit("/item/ignore", id=best, ignored="false")
    assert best in shop.listed("popular")


def test_the_overview_offers_to_ignore_postage_and_still_charts_old_orders_after_a_new_one(settings):
    with running(settings, worker=False) as client, Visitor(client.port) as visitor:
        shops.stock(client).buy("c0", "postage")
        text = Document(visitor.open("")).text
        assert text.count("may not be products") == 1 and "2023" in text
        visitor.submit("/item/ignore", id="postage", ignored="true", back="overview")
        assert "may not be products" not in visitor.open("").text


def test_a_file_that_cannot_be_read_names_the_control_that_cures_it(visitor):
    check = visitor.upload("user_id,item_id,timestamp\n1,a,03/04/2023\n")
    refusal = Document(visitor.submit("/import/reading", **check.url.params)).text
    assert "“Day first”" in refusal and "--" not in refusal
    assert "2023-04-03" in visitor.submit("/import/reading", **check.url.params, day_first="true").text
    visitor.submit("/import/discard", **check.url.params)
    assert visitor.get(check.url).status_code == 404


def test_an_upload_opens_only_with_its_own_ticket(visitor):
    check = visitor.upload("user_id,item_id\n1,a\n")
    upload, _, signature = check.url.params["ticket"].rpartition(".")
    altered = check.url.copy_set_param("ticket", f"{upload}.{signature[::-1]}")
    assert [visitor.get(url).status_code for url in (check.url, altered)] == [200, 404]


def test_lists_seen_in_the_console_are_not_counted_as_served(shop, visitor):
    def served():
        return [line for line in shop.get("/metrics").text.splitlines() if line.startswith("nextpick_list")]

    before = served()
    assert visitor.open("/customer", id="c0").is_success
    assert served() == before != []


def test_an_upload_past_the_limit_is_refused(settings):
    small = settings.model_copy(update={"max_upload_bytes": 10})
    with running(small, worker=False) as client, Visitor(client.port) as visitor:
        assert visitor.upload("x" * 11).status_code == 413


@pytest.mark.parametrize(
    ("method", "path", "sound", "others"),
    [
        ("GET", "", {}, "span cursor"),
        ("GET", "/customers", {}, "q cursor"),
        ("GET", "/customer", {"id": "c0"}, "model versus"),
        ("GET", "/items", {}, "q cursor"),
        ("GET", "/item", {"id": "garden-0"}, "model"),
        ("GET", "/jobs", {}, "cursor"),
        ("GET", "/job", {}, "id"),
        ("GET", "/model", {}, "name"),
        ("GET", "/models/train", {}, "name algorithm"),
        ("GET", "/scenario", {"name": "home"}, "run"),
        ("GET", "/import/check", {}, "ticket"),
        ("POST", "/item/ignore", {}, "id"),
        ("POST", "/model/activate", {"name": "als", "version": "1"}, ""),
        ("POST", "/map/drawing", {"model": "als", "method": "pca", "n": "5"}, ""),
        ("POST", "/keys", {"role": "read"}, "rate_limit fields"),
        ("POST", "/keys/revoke", {}, "key_id"),
        ("POST", "/scenarios/preview", {"variant": "v."}, "user_id item_id v.weight v.options description"),
        ("POST", "/scenarios/preview", {}, "option.n option.filter option.popularity option.exclude"),
    ],
)
def test_junk_in_a_field_is_never_a_server_error(visitor, method, path, sound, others):
    send = visitor.open if method == "GET" else visitor.submit
    for name in [*sound, *others.split()]:
        for junk in ("", "\0", "-1", "9" * 30, "1e999", "nan", "[" * 2000, "../..", "%ff\n"):
            assert send(path, **sound | {name: junk}).status_code < 500, (name, junk)


def test_a_refused_form_says_why(visitor):
    def refusal(path, **fields):
        form = {"form_token": visitor.token, **fields}
        return visitor.post(f"/console{path}", data=form, headers=PROBLEM).json()["detail"]

    assert "factors" in refusal("/models/train", algorithm="implicit_als", **{"param.factors": "0"})
    assert "already" in refusal("/scenarios/save", name="home", is_new="true")
    assert "filter is not JSON" in refusal("/scenarios/save", name="new", **{"option.filter": "{"})
    assert "no version 9" in refusal("/model/activate", name="als", version="9")
    assert "A form may have" in refusal("/keys", name="x" * 300_000)


def test_a_server_starts_without_the_consoles_code():
    check = "import sys, app.main; sys.exit('app.console.rendering' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
