"""What a public key may do: no more than one visitor, or one customer whose id the shop has signed."""

import hmac
import re
import time
from collections.abc import Sequence
from typing import Any

from app.errors import ForbiddenError, InvalidInputError, TooLargeError
from app.records import Event
from app.serving.options import ListOptions
from app.shop.keys import Caller
from app.shop.shop import Shop

EVENT_TYPES = ("view", "click", "cart")
MOST_EVENTS = 50
LONGEST_LIST = 100
# A larger request is more work, and counts as several against the rate limit.
BYTES_PER_REQUEST = 2048
VISITOR_PREFIX = "visitor:"
# A visitor's id is its only credential, so it must be too long to guess.
SHORTEST_VISITOR_TOKEN = 16
_SIGNATURE = re.compile(r"([0-9]{1,11})\.([0-9a-f]{64})")


def charge_for_size(shop: Shop, caller: Caller, size: int) -> None:
    if caller.rate_limit and size >= BYTES_PER_REQUEST:
        shop.rates.charge(caller.account, caller.rate_limit, size // BYTES_PER_REQUEST)


def narrowed_options[Options: ListOptions](shop: Shop, caller: Caller, request: Options) -> Options:
    if request.explain:
        raise ForbiddenError("Explanations show histories. Ask for them with a read key.", field="explain")
    if request.n > LONGEST_LIST:
        raise InvalidInputError(
            f"A public key may ask for {LONGEST_LIST} items, and for the rest by `cursor`.", field="n"
        )
    # Before anything is looked up, so that the answer does not tell whether an item has such a field.
    if hidden := request.named_fields() - caller.fields:
        raise ForbiddenError(
            f"This key may not see, filter or rank by {min(hidden)[:80]!r}. Make a public key with it in "
            "`fields`, or put the rule in a scenario.",
            field="fields",
        )
    if request.user_id is None or _acts_for(shop, caller, request.user_id):
        return request
    return request.model_copy(update={"user_id": None})


def narrow_answer(caller: Caller, answer: dict[str, Any]) -> None:
    """Takes out the fields that a scenario, which may be shared with other keys, has added."""
    for item in answer["items"]:
        if shown := item.get("fields"):
            item["fields"] = {name: value for name, value in shown.items() if name in caller.fields}


def narrowed_events(shop: Shop, caller: Caller, events: Sequence[Event]) -> list[Event]:
    if len(events) > MOST_EVENTS:
        raise TooLargeError(f"A public key may post {MOST_EVENTS} events at once. Split them.")
    narrowed = []
    for row, event in enumerate(events):
        try:
            narrowed.append(_narrowed_event(shop, caller, event))
        except (ForbiddenError, InvalidInputError) as error:
            error.row = row
            raise
    if caller.rate_limit and len(events) > 1:
        shop.rates.charge(caller.account, caller.rate_limit, len(events) - 1)
    return narrowed


def _narrowed_event(shop: Shop, caller: Caller, event: Event) -> Event:
    if event["type"] not in EVENT_TYPES:
        raise ForbiddenError(
            f"A public key posts only {', '.join(EVENT_TYPES)}. Post other events from your backend.",
            field="type",
        )
    for name in ("timestamp", "price"):
        if event.get(name) is not None:
            raise ForbiddenError(f"A public key may not set {name}. Leave it out.", field=name)
    user_id, basket_id, event_id = event.get("user_id"), event.get("basket_id"), event.get("event_id")
    narrowed = event.copy()
    # A browser's own ids get a space of their own, where they can neither probe nor occupy anyone else's.
    if user_id is None and basket_id is not None:
        narrowed["basket_id"] = _scoped(shop, "basket", basket_id)
    elif user_id is not None and not _acts_for(shop, caller, user_id):
        narrowed["user_id"], narrowed["basket_id"] = None, _scoped(shop, "visitor", user_id)
    if event_id is not None:
        narrowed["event_id"] = _scoped(
            shop, narrowed.get("user_id") or "", narrowed.get("basket_id") or "", event_id
        )
    catalogue = shop.state.catalogue
    if (item := catalogue.numbers.get(event["item_id"])) is None or not catalogue.exists[item]:
        raise InvalidInputError(
            "There is no such item, and a public key cannot create one. Post the catalogue from your backend.",
            field="item_id",
        )
    return narrowed


def _acts_for(shop: Shop, caller: Caller, user_id: str) -> bool:
    """False for a visitor who was merged: on a shared computer, that id must not open the customer's account."""
    if _is_signed(shop, caller, user_id):
        return True
    if not user_id.startswith(VISITOR_PREFIX) or len(user_id) < len(VISITOR_PREFIX) + SHORTEST_VISITOR_TOKEN:
        raise ForbiddenError(
            "A public key needs a valid, unexpired `signature` for a customer's id. A visitor needs none: "
            f"its id is {VISITOR_PREFIX!r} and {SHORTEST_VISITOR_TOKEN} or more random characters.",
            field="user_id",
        )
    customers = shop.state.customers
    user = customers.numbers.get(user_id)
    # A merged id leads to its target's number, so this also holds for a visitor that others were merged into.
    return user is None or not customers.aliases(user)


def _is_signed(shop: Shop, caller: Caller, user_id: str) -> bool:
    if not (parts := _SIGNATURE.fullmatch(caller.signature)) or int(parts[1]) < time.time():
        return False
    secret = shop.keys.signing_secret(caller.key_id).encode()
    return hmac.compare_digest(
        hmac.digest(secret, f"{parts[1]}.{user_id}".encode(), "sha256").hex(), parts[2]
    )


def _scoped(shop: Shop, *parts: str) -> str:
    return "browser:" + shop.secret.sign("browser", "\0".join(parts))[:24]
