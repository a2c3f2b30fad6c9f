"""The console in Chromium, as an owner uses it."""

import os
import re
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import shops
from tests.service import KEY, PATIENCE, running

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium: apt-get install chromium"
)
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI must have Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def signed_in(browser, client, **options):
    """Fails on a script's error, on a breach of the content policy, and on a request to another host."""
    origin, faults = str(client.base_url).rstrip("/"), []
    with browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(1000 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/")
        page.get_by_label("Admin key").fill(KEY)
        page.keyboard.press("Enter")
        page.wait_for_url("/console")
        yield page
    assert not faults


def press(page, name):
    named = {"name": name, "exact": True}
    page.get_by_role("button", **named).or_(page.get_by_role("link", **named)).click()


def order_lines():
    """The customers' column has a name that no reader could guess."""
    titles = {item["item_id"]: item["title"] for item in shops.items()}
    lines = [
        f"{order['basket_id']},{order['user_id']},{order['item_id']},{titles[order['item_id']]},"
        f"{datetime.fromtimestamp(order['timestamp'], UTC):%Y-%m-%d %H:%M:%S}"
        for order in shops.orders()
    ]
    return "\n".join(["Order ID,Zq,SKU,Title,Date", *lines]).encode()


def test_from_an_empty_service_through_an_import_to_an_explained_list_and_a_roll_back(browser, settings):
    with (
        running(settings.model_copy(update={"auto_train": True})) as client,
        signed_in(browser, client) as page,
    ):
        assert page.evaluate("document.cookie") == ""
        press(page, "Import a file")
        file = {"name": "orders.csv", "mimeType": "text/csv", "buffer": order_lines()}
        page.wait_for_url("**/import")
        page.locator("[type=file]").set_input_files(file)
        page.get_by_label("user_id", exact=True).select_option("Zq")
        expect(page.get_by_role("cell", name="c0", exact=True).first).to_be_visible()
        assert client.read("stats")["events"] == 0
        press(page, "Import 540 rows")
        expect(page.get_by_text("Stored 540 rows")).to_be_visible()

        press(page, "Continue to the overview")
        press(page, "See a customer's recommendations")
        best = page.locator(".ranked > li").first
        expect(best.locator("summary")).to_contain_text("They bought")
        customer = page.get_by_role("heading", level=1).inner_text()
        bought = page.locator(".history .title").all_inner_texts()
        assert len(bought) == 6 and best.locator("summary b").inner_text() in bought
        assert best.locator(".title").inner_text().split()[0] == list(shops.AISLES)[int(customer[1:]) % 3]
        best.locator("summary").click()
        expect(best.get_by_role("row").first).to_be_visible()

        first = client.read("recommendations", user_id=customer)["version"]
        press(page, "Models")
        press(page, "auto")
        press(page, "Train again")
        press(page, "All versions")
        page.wait_for_url("**/model?name=auto")
        assert client.read("recommendations", user_id=customer)["version"] > first
        page.get_by_role("row", name=re.compile(rf"^{first} ")).get_by_role(
            "button", name="Roll back"
        ).click()
        expect(page.get_by_text(f"Rolled back to version {first}.")).to_be_visible()
        assert client.read("recommendations", user_id=customer)["version"] == first


def test_a_model_is_trained_from_its_form_then_compared_and_mapped(browser, client):
    with signed_in(browser, shops.stock(client)) as page:
        page.goto("/console/models/train?algorithm=popular")
        page.get_by_label("Algorithm").select_option("implicit_als")
        page.get_by_label("Factors").fill("4")
        page.get_by_label("Name").fill("small")
        press(page, "Train")
        expect(page.get_by_role("img", name="Loss, from")).to_be_visible()
        assert client.read("models/small")["params"] == {"factors": 4}

        page.goto("/console/customer?id=c0&model=small")
        page.get_by_label("Compare with").select_option("the bestsellers")
        expect(page.locator(".ranked")).to_have_count(2)

        page.goto("/console/evaluations")
        page.get_by_label("auto", exact=True).uncheck()
        page.get_by_label("small").check()
        press(page, "Evaluate")
        expect(page.locator(".intervals .bar")).to_have_count(2)

        page.goto("/console/map")
        expect(page.locator(".map a[transform]")).to_have_count(36)
        point = page.locator(".map a[href$=garden-0]")
        before = point.get_attribute("transform")
        page.locator(".map").press("+")
        assert point.get_attribute("transform") != before
        press(page, "garden")
        expect(page.locator(".map a.faded")).to_have_count(24)


def test_a_scenario_is_previewed_as_it_is_typed_and_stored_only_when_saved(browser, client):
    with signed_in(browser, shops.stock(client)) as page:
        page.goto("/console/scenarios/edit")
        page.locator("[name=name]").fill("cheap")
        page.get_by_label("Filter").fill('{"field": "price", "lt"')
        expect(page.locator("#preview")).to_contain_text("filter is not JSON")
        page.get_by_label("Filter").fill('{"field": "price", "lt": 2}')
        page.get_by_label("For the customer").fill("nobody")
        page.keyboard.press("Enter")
        expect(page.locator("#preview li")).to_have_count(3)
        assert client.read("scenarios")["scenarios"] == []
        press(page, "Save")
        page.wait_for_url("**/scenario?name=cheap")
        assert sorted(client.listed(scenario="cheap")) == ["cycling-0", "garden-0", "kitchen-0"]


def test_saving_a_scenario_untouched_changes_nothing_and_keeps_its_test_running(browser, client):
    options = {"n": 4, "pins": ["garden-3"], "category": ["garden"], "diversity": 0.3, "repeats": True}
    variants = [{"name": "a"}, {"name": "b", "weight": 2.5, "options": {"repeats": False}}]
    stored = shops.stock(client).send_ok("PUT", "scenarios/home", {"options": options, "variants": variants})
    with signed_in(browser, client) as page:
        page.goto("/console/scenarios/edit?name=home")
        press(page, "Save")
        page.wait_for_url("**/scenario?name=home")
    assert client.read("scenarios/home") == stored


def test_no_page_is_wider_than_a_phone(browser, client):
    word = "W" * 200
    client.write("items", {"item_id": word, "title": word, "categories": [word], "attributes": {"a": word}})
    client.write("keys", {"role": "read", "name": word[:100]})
    shops.stock(client).buy(word, word)
    with signed_in(browser, client, viewport={"width": 360, "height": 700}) as page:
        sections = page.locator(".side a").evaluate_all("links => links.map(link => link.href)")
        details = [
            f"/console/{path}" for path in (f"item?id={word}", f"customer?id={word}", "scenarios/edit")
        ]
        for address in dict.fromkeys(sections + details):
            assert page.goto(address).ok
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_the_reference_sends_a_request_with_the_key_given(browser, client):
    with signed_in(browser, shops.stock(client)) as page:
        page.goto("/docs")
        page.get_by_label("A key").fill(KEY)
        operation = page.locator(".operation", has=page.locator("[data-method=GET][data-path='/v1/stats']"))
        for summary in operation.locator("summary").all():
            summary.click()
        operation.get_by_role("button", name="Send").click()
        expect(operation.get_by_role("status")).to_contain_text('"events": 540')
