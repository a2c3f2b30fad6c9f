"""/docs: the API's reference, drawn from its OpenAPI document with nothing from elsewhere."""

from collections import defaultdict
from typing import Any

from starlette.responses import Response

from app.console.forms import Schema, alternatives
from app.console.visit import Pages, Visit

pages = Pages(prefix="")

_SAMPLES = {"string": "", "integer": 1, "number": 1, "boolean": False}


@pages.get("/docs", is_open=True)
def reference(visit: Visit) -> Response:
    document = visit.request.app.openapi()
    sections: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            sections[operation.get("tags", ["Other"])[0]].append(
                {"parameters": [], "description": ""}
                | operation
                | {
                    "method": method.upper(),
                    "path": path,
                    "body": body and body["schema"],
                    "sample": body and _sample(body["schema"], document),
                }
            )
    return visit.page("reference.html", document=document, sections=sections)


def _sample(part: Schema, document: Schema) -> Any:
    """The least that has the schema's shape, to be filled in."""
    form = next(iter(alternatives(part, document)), {})
    if "properties" in form:
        return {name: _sample(form["properties"][name], document) for name in form.get("required", ())}
    if form.get("type") == "array":
        return [_sample(form.get("items", {}), document)]
    return form["enum"][0] if "enum" in form else _SAMPLES.get(form.get("type", ""), {})
