"""Who may call what. The table is written from the API's contract, not from the routes' own declarations."""

import re

from tests.service import Client

ANYONE = "none public read write admin"
MAY_CALL = {
    ANYONE: "GET /healthz, GET /readyz",
    "public read write admin": """
        GET /v1/recommendations, POST /v1/recommendations, GET /v1/similar-items, POST /v1/similar-items,
        GET /v1/bought-together, POST /v1/bought-together, GET /v1/popular, POST /v1/popular""",
    "public write admin": "POST /v1/events",
    "read write admin": """
        POST /v1/predictions, GET /v1/similar-users, GET /v1/items, GET /v1/items/{item_id}, GET /v1/validity,
        GET /v1/validity/{name}, POST /v1/validity/{name}/check, GET /metrics""",
    "write admin": """
        POST /v1/ratings, POST /v1/items, PATCH /v1/items, PATCH /v1/items/{item_id}, POST /v1/user-merges,
        POST /v1/validity/{name}/add, POST /v1/validity/{name}/remove""",
    "admin": """
        GET /v1/events, DELETE /v1/events, GET /v1/ratings, DELETE /v1/ratings, DELETE /v1/items,
        DELETE /v1/items/{item_id}, GET /v1/users, DELETE /v1/users, GET /v1/users/{user_id},
        DELETE /v1/users/{user_id}, GET /v1/user-exports, POST /v1/imports, GET /v1/exports,
        GET /v1/stats, GET /v1/config, PATCH /v1/config, GET /v1/scenarios, GET /v1/scenarios/{name},
        PUT /v1/scenarios/{name}, DELETE /v1/scenarios/{name}, GET /v1/scenario-reports/{name},
        GET /v1/algorithms, GET /v1/models, GET /v1/models/{name}, DELETE /v1/models/{name},
        POST /v1/models/{name}/train, POST /v1/models/{name}/activate, GET /v1/models/{name}/map,
        POST /v1/evaluations, GET /v1/jobs, GET /v1/jobs/{job_id}, POST /v1/jobs/{job_id}/cancel,
        PUT /v1/validity/{name}, DELETE /v1/validity/{name}, GET /v1/keys, POST /v1/keys,
        DELETE /v1/keys/{key_id}""",
}


def test_every_route_admits_exactly_its_roles(client):
    expected = {route.strip(): roles for roles, routes in MAY_CALL.items() for route in routes.split(",")}
    keys = {"none": None, "wrong": "np_admin_" + "0" * 48}
    keys |= {role: client.write("keys", {"role": role})["key"] for role in ANYONE.split()[1:]}
    paths = client.get("/openapi.json").json()["paths"]
    admitted = {f"{method.upper()} {path}": [] for path in paths for method in paths[path]}
    for role, key in keys.items():
        with Client(client.port, key) as caller:
            for route, roles in admitted.items():
                response = caller.request(*re.sub(r"{\w+}", "x", route).split())
                assert response.status_code < 500 and response.status_code not in {405, 429}, (role, route)
                if role in {"none", "wrong"} and expected.get(route) != ANYONE:
                    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), (
                        route
                    )
                elif response.status_code != 403 and role != "wrong":
                    assert response.status_code != 401, (role, route)
                    roles.append(role)
    assert {route: " ".join(roles) for route, roles in admitted.items()} == expected
