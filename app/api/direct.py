"""Parsing and answering the requests of a `DirectRoute`."""

import asyncio
from typing import Any, get_args, get_origin
from urllib.parse import unquote_plus

import orjson
from pydantic import TypeAdapter, ValidationError

from app.api.problems import InvalidRequestError
from app.api.routing import DirectRoute
from app.errors import InvalidInputError, TooLargeError
from app.shop.keys import Caller
from app.shop.shop import Shop

# A larger body takes some milliseconds to check, which the event loop cannot spare.
LARGEST_BODY_ON_LOOP = 256 * 1024


class DirectCall:
    def __init__(self, route: DirectRoute) -> None:
        self.path, self.role = route.path, route.role
        self._endpoint, self._has_body = route.endpoint, route.methods != {"GET"}
        self._validate = TypeAdapter(route.request_type).validator.validate_python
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
            request = await asyncio.to_thread(self._from_body, body, shop.settings.max_rows)
        else:
            request = self._from_body(body, shop.settings.max_rows)
        return orjson.dumps(await self._endpoint(shop, caller, request))

    def _from_body(self, body: bytes, max_rows: int) -> Any:
        given = parse_json(body)
        if isinstance(given, list) and len(given) > max_rows:
            raise TooLargeError(f"A request may have {max_rows:,} rows. Split it, or use POST /v1/imports.")
        return self._checked(given)

    def _checked(self, given: Any) -> Any:
        try:
            return self._validate(given)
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


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError(
            f"The body is not JSON in UTF-8: {error.msg}, at line {error.lineno}, column {error.colno}."
        ) from None


def _is_sequence(annotation: Any) -> bool:
    return any(get_origin(each) in {list, tuple} for each in (annotation, *get_args(annotation)))
