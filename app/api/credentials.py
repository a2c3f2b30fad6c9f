"""Finds out who sent a request, from its headers or, for a browser, its URL."""

import logging
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from urllib.parse import unquote

from starlette.types import Scope

from app.errors import ForbiddenError, UnauthorizedError
from app.settings import Settings
from app.shop.keys import Caller
from app.shop.shop import Shop

log = logging.getLogger(__name__)

Headers = dict[bytes, bytes]


class Credentials:
    def __init__(self, settings: Settings) -> None:
        named = (origin.strip().rstrip("/").lower() for origin in settings.cors_origins.split(","))
        self.origins = set(filter(None, named))
        self._proxy_hops = settings.proxy_hops
        self._has_warned = False

    def caller(self, shop: Shop, scope: Scope, headers: Headers) -> Caller:
        """Also counts the request against the key's limit, and takes `key` and `signature` out of the query."""
        if key := _header_key(headers):
            caller = shop.keys.caller(key)
        else:
            caller = shop.keys.caller(_taken_from_query(scope, b"key="))
            if caller.role != "public":
                raise UnauthorizedError(
                    "Only a public key may travel in a URL, which gets logged. Revoke this one, and send "
                    "the next as `Authorization: Bearer KEY`."
                )
        if caller.role == "public":
            self._check_origin(headers)
            signature = unquote(_taken_from_query(scope, b"signature="))
            caller = caller._replace(address=self._address(scope, headers), signature=signature)
        if caller.rate_limit:
            shop.rates.spend(caller.account, caller.rate_limit)
        return caller

    def _check_origin(self, headers: Headers) -> None:
        """CORS only hides answers. Without this, any site could have its visitors send events."""
        origin = headers.get(b"origin")
        if origin is None or headers.get(b"sec-fetch-site") == b"same-origin":
            return
        if self.origins.isdisjoint(("*", origin.decode("latin-1"))):
            raise ForbiddenError("This page's origin may not use the API. Add it to NEXTPICK_CORS_ORIGINS.")

    def _address(self, scope: Scope, headers: Headers) -> str:
        address = (scope.get("client") or [""])[0]
        if b"x-forwarded-for" in headers and self._proxy_hops:
            chain = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
            # Counted from the end, because the client writes the start.
            address = chain.split(b",")[-self._proxy_hops :][0].strip().decode("latin-1")[:64]
        elif b"x-forwarded-for" in headers and not self._has_warned:
            self._has_warned = True
            log.warning("Behind a proxy, all visitors share one rate limit until NEXTPICK_PROXY_HOPS is set.")
        return _subscriber(address) if ":" in address else address


def _header_key(headers: Headers) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key")


def _taken_from_query(scope: Scope, prefix: bytes) -> bytes:
    pairs: list[bytes] = scope["query_string"].split(b"&")
    for at, pair in enumerate(pairs):
        if pair.startswith(prefix):
            scope["query_string"] = b"&".join(pairs[:at] + pairs[at + 1 :])
            return pair[len(prefix) :]
    return b""


@lru_cache(maxsize=4096)
def _subscriber(address: str) -> str:
    """Without the port that some proxies add, and for IPv6 the /64, all of which one subscriber holds."""
    if address.startswith("["):
        address = address[1:].partition("]")[0]
    elif address.count(":") == 1:
        address = address.partition(":")[0]
    try:
        parsed = ip_address(address)
    except ValueError:
        return ""
    if isinstance(parsed, IPv6Address):
        return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
    return address
