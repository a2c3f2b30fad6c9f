"""Runs the examples of the storefront guide in order, and those of the reference on the guide's shop."""

import contextlib
import csv
import json
import os
import re
import shlex
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from app.settings import Settings
from tests.references import DOCS
from tests.service import KEY, PATIENCE, eventually, nextpick, running

CHROMIUM = shutil.which("chromium")
WIDGETS = ("home", "product", "cart", "search")


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The guide's variables. Its pages are served from `folder`, on another origin than the service."""
    folder, names = tmp_path_factory.mktemp("guide"), {}
    with contextlib.ExitStack() as stack:
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        stack.callback(site.shutdown)
        origin = f"http://127.0.0.1:{site.server_port}"
        data_dir = tmp_path_factory.mktemp("shop")
        settings = Settings(data_dir=data_dir, api_key=KEY, auto_train=False, cors_origins=origin)
        client = stack.enter_context(running(settings))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("URL", f"http://127.0.0.1:{client.port}")
        patch.setenv("KEY", KEY)
        with contextlib.chdir(folder):
            for example in examples("storefront.md", "python"):
                exec(example, names)
                if "orders = " in example:
                    client.train()
        stack.callback(names["http"].close)
        yield SimpleNamespace(**names, client=client, settings=settings, folder=folder, site=origin)


def test_home_page(guide):
    assert set(ids(guide.for_you)[:2]) == set(ids(guide.bestsellers)) == {"trowel", "can"}
    assert guide.home["items"][0]["fields"] == {"title": "Sencha green tea", "price": 7}
    assert sorted(ids(guide.home) + ids(guide.more)) == [
        "can",
        "cup",
        "sencha",
        "teapot",
        "teapot-iron",
        "trowel",
    ]


def test_product_page_cart_and_search(guide):
    assert ids(guide.similar)[0] == "cup"
    assert (ids(guide.together), ids(guide.upgrades)) == (["cup"], ["teapot-iron"])
    assert set(ids(guide.add_ons)) == {"sencha", "can"}
    assert guide.results == ["can", "sencha", "not-yet-in-the-catalogue"]


def test_mail_over_http_and_by_command(guide):
    (command,) = examples("storefront.md", "sh")
    with contextlib.chdir(guide.folder):
        done = nextpick(guide.settings, *shlex.split(command)[1:])
    assert done.returncode == 0, done.stderr
    for name in ("mail.csv", "campaign.csv"):
        rows = list(csv.DictReader((guide.folder / name).read_text("utf-8-sig").splitlines()))
        assert len(rows) == 2 * 81
        assert "Linen apron, M" in [row["title"] for row in rows if row["user_id"] == "customer-3"]


def test_report_credits_the_purchase_to_the_variant_shown(guide):
    (variant,) = [each for each in guide.report["variants"] if each["impressions"]]
    assert (variant["name"], variant["clicks"], variant["revenue"]) == (guide.shown["variant"], 1, 28)


def test_examples_of_the_reference(guide):
    ranged, relative, arranged = (
        ids(guide.client.write("recommendations", json.loads(body))) for body in examples("lists.md", "json")
    )
    assert (set(ranged), relative, arranged[:2]) == ({"teapot", "apron-m"}, ["cup"], ["sencha", "cup"])


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")
def test_page_in_a_browser_shows_lists_and_reports_clicks(guide):
    (script,) = examples("storefront.md", "js")

    def credited(user_id):
        answer = guide.client.get("/v1/events", params={"user_id": user_id}).json()
        return [event["item_id"] for event in answer.get("events", ()) if event.get("recommendation_id")]

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(1000 * PATIENCE)
        for user_id in (None, "bob"):
            (guide.folder / f"{user_id}.html").write_text(
                "".join(f"<p id={name}></p>" for name in WIDGETS)
                + f"<script type=module>const settings = {json.dumps(guide.page_settings(user_id))};"
                + f"{script}; window.shown = true</script>"
            )
            page.goto(f"{guide.site}/{user_id}.html")
            page.wait_for_function("window.shown")
            assert [page.locator(f"#{name} a").count() for name in WIDGETS] == [4, 3, 2, 2]
            acting = user_id or (visitor := page.evaluate("localStorage.visitor"))
            page.locator("#product").get_by_text("Stoneware cup").click()
            assert eventually(partial(credited, acting)) == ["cup"]
        assert page.evaluate("localStorage.visitor") is None
    guide.signed_in(visitor, "bob")
    assert credited("bob") == ["cup", "cup"]
