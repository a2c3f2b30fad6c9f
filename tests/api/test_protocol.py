import json
import socket
from contextlib import suppress
from http.client import HTTPResponse

import pytest

from tests.service import KEY, PATIENCE

OFFER = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}


def answer_to(client, request):
    with socket.create_connection(("127.0.0.1", client.port), PATIENCE) as connection:
        # The refusal may come before all is sent.
        with suppress(ConnectionError):
            connection.sendall(request)
        with HTTPResponse(connection) as response:
            response.begin()
            assert response.getheader("content-type") == "application/problem+json"
            return json.loads(response.read())


def test_client_that_offers_http2_keeps_its_bodies_and_its_connection(client):
    for count in (1, 5000):
        events = [{"user_id": "ann", "item_id": f"item-{n}", "type": "view"} for n in range(count)]
        assert client.post("/v1/events", json=events, headers=OFFER).json()["accepted"] == count
    assert client.get("/v1/stats", headers=OFFER).json()["events"] == 5001


def test_offer_that_arrives_in_one_piece_with_its_body_is_read_whole(client):
    head = {**OFFER, "Host": "shop", "Authorization": f"Bearer {KEY}", "Content-Length": "2"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
    assert answer_to(client, f"POST /v1/events HTTP/1.1\r\n{lines}\r\n{{}}".encode())["field"] == "item_id"


@pytest.mark.parametrize(
    ("request_head", "status"),
    [
        (b"GET /v1/popular?exclude=" + b"x" * 70_000 + b" HTTP/1.1\r\nHost: shop\r\n\r\n", 413),
        (b"GET /healthz HTTP/1.1\r\nX-Endless: " + b"x" * 530_000, 413),
        (b"GET /v1/items/two words HTTP/1.1\r\nHost: shop\r\n\r\n", 400),
        (b"CONNECT example.invalid:80 HTTP/1.1\r\nHost: shop\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\n\r\n", 400),
    ],
    ids=["long URL", "endless header", "space in a URL", "proxy", "no host"],
)
def test_what_the_parser_refuses_is_a_problem_document(client, request_head, status):
    assert answer_to(client, request_head)["status"] == status
    assert client.get("/healthz").is_success
