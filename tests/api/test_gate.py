import json
import re
import socket

from tests.service import KEY, PATIENCE, Client


def operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [
        (method, re.sub(r"{\w+}", "x", path))
        for path in paths
        if path.startswith("/v1")
        for method in paths[path]
    ]


def test_health_and_docs_need_no_key_and_either_header_carries_one(client):
    with Client(client.port, None) as stranger:
        for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
            assert stranger.get(path).status_code == 200
        assert stranger.get("/v1/stats", headers={"X-API-Key": KEY}).status_code == 200


def test_every_route_refuses_an_unknown_query_parameter(client):
    for method, path in operations(client):
        response = client.request(method, path, params={"misspelt": "1"})
        assert (response.status_code, response.headers["content-type"]) == (
            422,
            "application/problem+json",
        ), path


def test_unknown_route_is_a_problem_document(client):
    assert client.get("/v1/nothing").json()["status"] == 404
    assert client.put("/v1/events").json()["status"] == 405


def test_oversized_or_deeply_nested_body_is_refused_by_every_route(client):
    def nested(depth):
        return '{"filter":' + '{"not":' * depth + "{}" + "}" * (depth + 1)

    refusals = {
        nested(60): (422, "nests too deeply"),
        nested(1000): (422, "nests too deeply"),
        nested(100_000): (422, "not JSON"),
        "[" * 100_000: (422, "not JSON"),
        json.dumps([[[]] * 100] * 10_000): (413, "too many parts"),
        json.dumps({"values": [[0] * 10] * 10_000}): (413, "too many parts"),
        json.dumps([dict.fromkeys(range(30_000))]): (413, "10,000 rows"),
        json.dumps([{}] * 10_001): (413, "10,000 rows"),
        json.dumps({"values": [[]] * 10_001}): (413, "10,000 rows"),
        json.dumps(dict.fromkeys(range(10_001))): (413, "10,000 rows"),
    }
    for method, path in operations(client):
        if method in {"post", "put", "patch"} and path != "/v1/imports":
            for body, (status, cause) in refusals.items():
                problem = client.request(method, path, content=body).json()
                assert (problem["status"], cause in problem["detail"]) == (status, True), (path, problem)


def test_large_batch_is_checked_only_up_to_its_first_fault(client):
    bad = {"item_id": "a", "categories": [0] * 200, "url": "x" * 9000}
    problem = client.post("/v1/items", json=[{"item_id": "a"}, *[bad] * 20]).json()
    assert [(fault["row"], fault["field"]) for fault in problem["errors"]] == [
        (1, "categories.0"),
        (1, "url"),
    ]


def test_body_over_the_limit_is_refused_before_it_has_all_arrived(client):
    for framing, start in (
        ("Content-Length: 99999999999", b""),
        ("Transfer-Encoding: chunked", b"7fffffff\r\n" + b" " * (16 * 2**20 + 1)),
    ):
        with socket.create_connection(("127.0.0.1", client.port), PATIENCE) as connection:
            head = f"POST /v1/events HTTP/1.1\r\nHost: shop\r\nX-API-Key: {KEY}\r\n{framing}\r\n\r\n"
            connection.sendall(head.encode() + start)
            assert connection.recv(12) == b"HTTP/1.1 413"
