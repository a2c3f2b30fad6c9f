"""What the generated OpenAPI document lacks: the keys, and the problem document."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from app.api.problems import Problem


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        components = document["components"]
        problem = TypeAdapter(Problem).json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        components["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        }
        document["security"] = [{"bearer": []}, {"header": []}]
        return document
