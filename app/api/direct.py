"""Parsing and answering the requests of a `DirectRoute`."""

import asyncio
from typing import Any, get_args, get_origin
from urllib.parse import unquote_plus

import orjson
from pydantic import TypeAdapter, ValidationError

from app.api.bodies import LARGEST_BODY_ON_LOOP, parse_json
from app.api.problems import InvalidRequestError
from app.api.routing import DirectRoute
from app.errors import InvalidInputError
from app.serving.options import ListOptions
from app.settings import Settings
from app.shop import public
from app.shop.keys import Caller
from app.shop.shop import Shop


class DirectCall:
    def __init__(self, route: DirectRoute) -> None:
        self.role, self.is_public = route.role, route.is_public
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
            request = await asyncio.to_thread(self._from_body, body, shop.settings)
        else:
            request = self._from_body(body, shop.settings)
        if caller.role != "public" or not isinstance(request, ListOptions):
            return orjson.dumps(await self._endpoint(shop, caller, request))
        answer = await self._endpoint(shop, caller, public.narrowed_options(shop, caller, request))
        public.narrow_answer(caller, answer)
        return orjson.dumps(answer)

    def _from_body(self, body: bytes, settings: Settings) -> Any:
        return self._checked(parse_json(body, settings))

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


def _is_sequence(annotation: Any) -> bool:
    return any(get_origin(each) in {list, tuple} for each in (annotation, *get_args(annotation)))
