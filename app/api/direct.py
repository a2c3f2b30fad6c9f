"""Parsing and answering the requests of a `DirectRoute`."""

import asyncio
from typing import Annotated, Any, get_args, get_origin
from urllib.parse import unquote_plus

import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from app.api.bodies import LARGEST_BODY_ON_LOOP, parse_json
from app.api.problems import InvalidRequestError
from app.api.routing import DirectRoute
from app.errors import InvalidInputError
from app.serving.options import ListOptions
from app.settings import Settings
from app.shop import public
from app.shop.keys import Caller
from app.shop.shop import Shop

# In a larger one only the first bad row is reported, since finding a million faults takes many seconds.
LARGEST_BODY_WITH_ALL_FAULTS = 16 * 1024


class DirectCall:
    def __init__(self, route: DirectRoute) -> None:
        self.role, self.is_public = route.role, route.is_public
        self._endpoint, self._has_body = route.endpoint, route.methods != {"GET"}
        adapter = TypeAdapter(route.request_type)
        self._validate = adapter.validator.validate_python
        self._takes_rows = get_origin(route.request_type) is Annotated
        if self._takes_rows:
            self._validate_rows = SchemaValidator(_failing_fast(adapter.core_schema)).validate_python
        fields = {} if self._has_body else route.request_type.model_fields
        self._repeatable = {
            field.alias or name for name, field in fields.items() if _is_sequence(field.annotation)
        }

    async def __call__(self, shop: Shop, caller: Caller, query: bytes, body: bytes) -> bytes:
        if not self._has_body:
            request = self._checked(self._parameters(query))
        elif query:
            raise InvalidInputError("This route takes no query parameters. Put them in the JSON body.")
        elif len(body) > LARGEST_BODY_ON_LOOP:
            request = await asyncio.to_thread(self._from_body, body, shop.settings)
        else:
            request = self._from_body(body, shop.settings)
        if caller.role != "public" or not isinstance(request, ListOptions):
            return orjson.dumps(await self._endpoint(shop, caller, request))
        answer = await self._endpoint(shop, caller, public.narrowed_options(shop, caller, request))
        public.narrow_answer(caller, answer)
        return orjson.dumps(answer)

    def _from_body(self, body: bytes, settings: Settings) -> Any:
        given = parse_json(body, settings, holds_rows=self._takes_rows)
        return self._checked(given, fail_fast=self._takes_rows and len(body) > LARGEST_BODY_WITH_ALL_FAULTS)

    def _checked(self, given: Any, *, fail_fast: bool = False) -> Any:
        try:
            return self._validate_rows(given) if fail_fast else self._validate(given)
        except ValidationError as error:
            raise InvalidRequestError(error.errors(include_input=False, include_url=False)) from None

    def _parameters(self, query: bytes) -> dict[str, Any]:
        parameters: dict[str, Any] = {}
        try:
            text = query.decode()
            for pair in filter(None, text.split("&")):
                name, _, value = pair.partition("=")
                if "%" in pair or "+" in pair:
                    name, value = unquote_plus(name, errors="strict"), unquote_plus(value, errors="strict")
                if name in self._repeatable:
                    parameters.setdefault(name, []).append(value)
                elif name in parameters:
                    raise InvalidInputError(f"{name[:80]}: Give this parameter once.", field=name[:80])
                else:
                    parameters[name] = value
        except UnicodeDecodeError:
            raise InvalidInputError("The query is not percent-encoded UTF-8.") from None
        return parameters


def _failing_fast(schema: Any) -> Any:
    if type(schema) in {list, tuple}:
        return type(schema)(map(_failing_fast, schema))
    if type(schema) is not dict:
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in ("list", "dict") else copy


def _is_sequence(annotation: Any) -> bool:
    return any(get_origin(each) in {list, tuple} for each in (annotation, *get_args(annotation)))
