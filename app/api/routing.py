"""What every /v1 route shares: its role, its refusal of unknown parameters, and its usual arguments."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, TypeVar, get_type_hints

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator

from app.api.problems import documented
from app.errors import InvalidInputError
from app.shop.keys import Caller, Role
from app.shop.shop import Shop


async def _shop(request: Request) -> Shop:
    shop: Shop = request.state.shop
    return shop


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


CurrentShop = Annotated[Shop, Depends(_shop)]
CurrentCaller = Annotated[Caller, Depends(_caller)]
Row = TypeVar("Row")
InQuery = Annotated[Row, Query()]


def one_or_many(row_type: Any) -> BeforeValidator:
    """For a list that also takes one bare object."""
    return BeforeValidator(
        lambda given: [given] if isinstance(given, dict) else given,
        json_schema_input_type=row_type | list[row_type],
    )


def needs(role: Role, *, or_public: bool = False, **openapi: Any) -> dict[str, Any]:
    """A route's `openapi_extra`, naming the least role that may call it. Without one, that is admin.

    `or_public` also lets public keys in, for a route that narrows what they may do.
    """
    return {"x-role": role, "x-public": or_public or role == "public", **openapi}


class GuardedRoute(APIRoute):
    @property
    def role(self) -> Role:
        role: Role = (self.openapi_extra or {}).get("x-role", "admin")
        return role

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, role, known = super().get_route_handler(), self.role, self._query_names()

        async def guarded(request: Request) -> Response:
            request.state.caller.require(role)
            for name in request.query_params.keys() - known:
                raise InvalidInputError(
                    f"{name[:80]}: There is no such parameter. This route takes: {', '.join(known) or 'none'}.",
                    field=name[:80],
                )
            return await handle(request)

        return guarded

    def _query_names(self) -> list[str]:
        names, dependants = [], [self.dependant]
        for dependant in dependants:
            dependants += dependant.dependencies
            for parameter in dependant.query_params:
                model = parameter.field_info.annotation
                if isinstance(model, type) and issubclass(model, BaseModel):
                    names += [field.alias or name for name, field in model.model_fields.items()]
                else:
                    names.append(parameter.alias)
        return names


class DirectRoute(GuardedRoute):
    """A busy route that the gate calls itself, since FastAPI's dispatch would cost more than its work.

    Its endpoint is `async (shop, caller, request)`, where `request` is the whole query or the whole body.
    """

    endpoint: Callable[[Shop, Caller, Any], Awaitable[Any]]

    @property
    def is_public(self) -> bool:
        return bool((self.openapi_extra or {}).get("x-public"))

    @property
    def request_type(self) -> Any:
        return get_type_hints(self.endpoint, include_extras=self.methods != {"GET"})["request"]


def router(tag: str, *, direct: bool = False) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=DirectRoute if direct else GuardedRoute,
        responses=documented(400, 401, 403, 404, 409, 413, 422, 429, 503),
    )
