import re

from tests.service import KEY, Client


def operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [
        (method, re.sub(r"{\w+}", "x", path))
        for path in paths
        if path.startswith("/v1")
        for method in paths[path]
    ]


def test_every_route_refuses_a_missing_or_wrong_key(client):
    routes = operations(client)
    assert len(routes) > 25
    for key in (None, "wrong"):
        with Client(client.port, key) as stranger:
            for method, path in routes:
                response = stranger.request(method, path)
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path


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
