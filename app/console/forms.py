"""Forms made from JSON schemas, and their answers as the values that the schemas describe."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from app.api.bodies import parse_json
from app.errors import InvalidInputError
from app.settings import Settings

Schema = dict[str, Any]
Control = Literal["checkbox", "select", "number", "text", "lines", "json"]


class Field(NamedTuple):
    name: str
    description: str
    control: Control
    # As it is typed. Empty stands for the default.
    value: str
    default: str
    example: str
    choices: list[str]
    lowest: float | None
    highest: float | None
    types: frozenset[str]
    is_required: bool


def fields_of(
    schema: Schema,
    values: Mapping[str, Any] | None = None,
    without: Collection[str] = (),
    examples: Mapping[str, str] | None = None,
) -> list[Field]:
    return [
        _field(name, part, schema, (values or {}).get(name), (examples or {}).get(name, ""))
        for name, part in schema["properties"].items()
        if name not in without
    ]


def values_of(
    fields: list[Field], form: Mapping[str, str], prefix: str, settings: Settings
) -> dict[str, Any]:
    """Whatever differs from its default. The schema's own model checks the values."""
    typed = {field.name: form.get(prefix + field.name, "") for field in fields}
    return {
        field.name: _value(field, typed[field.name], settings)
        for field in fields
        if typed[field.name] not in ("", field.default)
    }


def alternatives(part: Schema, root: Schema) -> list[Schema]:
    """The forms that a value may take, with references followed and null left out."""
    if "$ref" in part:
        target = root
        for step in part["$ref"].split("/")[1:]:
            target = target[step]
        return alternatives(target, root)
    if choices := part.get("anyOf") or part.get("oneOf"):
        return [form for choice in choices for form in alternatives(choice, root)]
    return [] if part.get("type") == "null" else [part]


def _field(name: str, part: Schema, root: Schema, value: Any, example: str) -> Field:
    forms = alternatives(part, root)
    types, first = frozenset(form.get("type", "object") for form in forms), forms[0]
    choices = [_typed(choice) for choice in first.get("enum", ())] if len(forms) == 1 else []
    control: Control = "text"
    if types == {"boolean"}:
        control, choices = "select" if part.get("default") is None else "checkbox", ["true", "false"]
    elif choices:
        control = "select"
    elif types <= {"integer", "number"}:
        control = "number"
    elif "object" in types or "array" in types:
        entries = alternatives(first.get("items", {}), root)
        is_texts = types == {"array"} and all(entry.get("type") in ("string", "integer") for entry in entries)
        control = "lines" if is_texts else "json"
    return Field(
        name,
        part.get("description", ""),
        control,
        _typed(value, control),
        _typed(part.get("default"), control),
        example,
        choices,
        first.get("minimum", first.get("exclusiveMinimum")),
        first.get("maximum", first.get("exclusiveMaximum")),
        types,
        name in root.get("required", ()),
    )


def _typed(value: Any, control: Control = "text") -> str:
    if value is None or value in ([], (), {}):
        return ""
    if control == "lines":
        return "\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _value(field: Field, typed: str, settings: Settings) -> Any:
    if field.control == "lines":
        return [line for line in re.split(r"\r?\n", typed) if line.strip()]
    if field.control == "json":
        try:
            return parse_json(typed.encode(), settings)
        except InvalidInputError as error:
            raise InvalidInputError(error.detail.replace("The body", field.name), field=field.name) from None
    if field.types == {"boolean"}:
        return typed == "true"
    for name, read in (("integer", int), ("number", float)):
        with suppress(ValueError):
            # A word such as "infinity" is a choice of its own, not a number.
            if name in field.types and not typed.isalpha():
                return read(typed)
    return typed
