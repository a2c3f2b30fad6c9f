import json
import logging
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from app.logs import Formatter
from app.shop.counts import BOUNDS, quantile
from app.shop.request_log import MOST_LINES, RequestLog
from app.storage.database import Database
from tests import shops
from tests.references import DOCS
from tests.scraping import Scrape
from tests.service import KEY, Client, eventually, running


def test_requests_are_counted_by_route_and_status_under_bounded_labels(client):
    for n in range(3):
        client.listed(user_id=f"ann{n}")
        client.get(f"/v1/users/ann{n}")
        client.get(f"/nowhere/ann{n}")
        client.request("PROPFIND", "/healthz")
    client.get("/v1/recommendations?n=0")
    scrape = Scrape(client)
    assert scrape("requests_total", route="/v1/recommendations", status="200") == 3
    assert scrape("requests_total", route="/v1/recommendations", status="422") == 1
    assert (
        scrape("requests_total", route="other", status="404") == scrape("requests_total", method="other") == 3
    )
    assert scrape("request_duration_seconds_bucket", route="/v1/recommendations", le="+Inf") == 4
    assert scrape("request_duration_seconds_sum", route="/v1/recommendations") > 0
    assert "/v1/users/{user_id" in scrape.text
    assert "ann" not in str([sample.labels for sample in scrape.samples])


def test_metrics_need_a_key_that_may_read(client):
    keys = {role: client.write("keys", {"role": role})["key"] for role in ("public", "read")}
    for key, status in ((None, 401), (keys["public"], 403), (keys["read"], 200)):
        with Client(client.port, key) as scraper:
            assert scraper.get("/metrics").status_code == status


def test_fallback_share_and_model_age_follow_training(client):
    shops.stock(client).listed(user_id="c1", n=4)
    client.train("near", "item_knn")
    client.listed(user_id="c1", n=3, model="near")
    client.listed(user_id="stranger", n=2, model="near")
    scrape = Scrape(client)
    for model, expected in (("auto", [1, 4, 4]), ("near", [2, 5, 2])):
        names = "lists_total", "listed_items_total", "fallback_items_total"
        assert [scrape(name, model=model) for name in names] == expected
    assert scrape("model_version", model="near") == scrape("database_up") == 1
    assert 0 < scrape("model_age_seconds", model="near") < Scrape(client)("model_age_seconds", model="near")


def test_queue_is_shown_and_bounded(settings):
    with running(settings.model_copy(update={"max_queued_jobs": 2}), worker=False) as client:
        answers = [client.post("/v1/models/popular/train", json={}) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [202, 202, 429]
        assert Scrape(client)("jobs", kind="train", status="queued") == 2


def test_requests_past_the_limit_are_turned_away_but_probes_are_not(settings):
    head = f"POST /v1/events HTTP/1.1\r\nHost: shop\r\nX-API-Key: {KEY}\r\nContent-Length: 9\r\n\r\n"
    with running(settings.model_copy(update={"max_open_requests": 2}), worker=False) as client:
        with ExitStack() as stalled:
            for _ in range(2):
                stalled.enter_context(socket.create_connection(("127.0.0.1", client.port))).sendall(
                    head.encode()
                )
            eventually(lambda: Scrape(client)("open_requests") == 3)
            refusal = client.get("/v1/popular")
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
            assert client.get("/readyz").is_success
        eventually(lambda: client.get("/v1/popular").is_success)


def test_writes_past_the_limit_are_refused_and_those_that_wait_are_stored(settings):
    with (
        running(settings.model_copy(update={"max_waiting_rows": 2}), worker=False) as client,
        closing(Database(settings)) as database,
        ThreadPoolExecutor(1) as pool,
    ):
        with database.turn():
            waiting = pool.submit(client.buy, "ann", "mug", "pot")
            eventually(lambda: Scrape(client)("waiting_rows") == 2)
            refusal = client.post("/v1/events", json={"user_id": "bob", "item_id": "mug", "type": "view"})
            assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        assert waiting.result()["accepted"] == client.read("stats")["events"] == 2


def test_manual_lists_every_metric(client):
    served = re.findall(r"# TYPE (nextpick_\w+)", Scrape(client).text)
    assert set(served) == set(re.findall(r"`(nextpick_\w+)`", (DOCS / "operations.md").read_text()))


def test_every_answer_has_a_request_id_and_a_usable_one_is_kept(client):
    made = {client.get(path).headers["x-request-id"] for path in ("/v1/popular", "/v1/stats", "/nowhere")}
    assert len(made) == 3
    for given, is_kept in (("trace-7.a", True), ('a"b', False), ("x" * 65, False)):
        answered = client.get("/v1/popular", headers={"X-Request-ID": given}).headers["x-request-id"]
        assert (answered == given) == is_kept


def test_flood_of_requests_is_logged_in_part_and_hides_no_server_error(caplog):
    log = RequestLog()
    for status in [200] * (MOST_LINES + 7) + [500]:
        log.add(b"id", "GET", "/v1/popular", status, 0.001)
    with caplog.at_level(logging.INFO):
        log.flush()
        log.flush()
    *requests, rest = [record.facts for record in caplog.records]
    assert [facts["status"] for facts in requests] == [200] * MOST_LINES + [500]
    assert rest == {"left_out": 7}


@pytest.mark.parametrize("as_json", [True, False])
def test_logged_exception_shows_where_it_was_raised_and_nothing_it_quotes(as_json):
    def look_up(customer):
        try:
            return {}[customer]
        except KeyError as error:
            raise ValueError(f"no {customer}") from error

    with pytest.raises(ValueError, match="ann@example") as caught:
        look_up("ann@example.org")
    message, arguments = "Failed at %s: %s\nfuture: ann@example.org", ("db:hunter2@host", caught.value)
    record = logging.LogRecord(
        "app", logging.ERROR, "", 0, message, arguments, (ValueError, caught.value, None)
    )
    line = Formatter(as_json, ["hunter2"]).format(record)
    assert all(part in line for part in ("ValueError", "KeyError", "in look_up", "db:***@host"))
    assert "ann@" not in line
    if as_json:
        assert json.loads(line)["level"] == "error"


def test_quantile_is_interpolated_within_its_bucket():
    buckets = [0] * (len(BOUNDS) + 1)
    buckets[BOUNDS.index(0.001)], buckets[BOUNDS.index(0.1)] = 80, 20
    assert quantile(buckets, 0.4) == pytest.approx(0.00075)
    assert quantile(buckets, 0.9) == pytest.approx(0.075)
