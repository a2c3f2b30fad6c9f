"""What the generated OpenAPI document lacks: the keys, and the problem document."""

from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import TypeAdapter

from app.api.problems import Problem

_KEYS: list[dict[str, list[str]]] = [{"bearer": []}, {"header": []}]
_SIGNATURE = {
    "name": "signature",
    "in": "query",
    "description": "Only with a public key: the shop's signature of `user_id`. A visitor needs none.",
    "schema": {"type": "string"},
}


class Api(FastAPI):
    def send_document(self, _request: Request) -> Response:
        """Runs in a thread, unlike FastAPI's own route: the first call takes a fifth of a second."""
        return Response(orjson.dumps(self.openapi()), media_type="application/json")

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        components = document["components"]
        problem = TypeAdapter(Problem).json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        components["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            "public": {"type": "apiKey", "in": "query", "name": "key", "description": "A public key only."},
        }
        document["security"] = _KEYS
        for operation in (operation for path in document["paths"].values() for operation in path.values()):
            if operation.pop("x-public", False):
                operation["security"] = [*_KEYS, {"public": []}]
                operation.setdefault("parameters", []).append(_SIGNATURE)
        return document
