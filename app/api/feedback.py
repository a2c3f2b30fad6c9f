"""/v1/events and /v1/ratings"""

from typing import Annotated, Any, TypedDict

from app.api import routing
from app.api.routing import CurrentCaller, CurrentShop, InQuery, needs, one_or_many
from app.api.schemas import Accepted, Deleted
from app.records import Event, Id, Rating
from app.shop import feedback, public
from app.shop.feedback import PairPage

direct = routing.router("Events and ratings", direct=True)
router = routing.router("Events and ratings")


class StoredEvent(TypedDict):
    user_id: str | None
    item_id: str
    type: str
    value: float | None
    price: float | None
    timestamp: str | None
    basket_id: str | None
    event_id: str | None
    recommendation_id: str | None


class StoredRating(TypedDict):
    user_id: str
    item_id: str
    rating: float
    timestamp: str | None


class EventPage(TypedDict):
    events: list[StoredEvent]
    next_cursor: str | None


class RatingPage(TypedDict):
    ratings: list[StoredRating]
    next_cursor: str | None


@direct.post("/events", openapi_extra=needs("write", or_public=True))
async def record_events(
    shop: CurrentShop, caller: CurrentCaller, request: Annotated[list[Event], one_or_many(Event)]
) -> Accepted:
    """Stores one event or a list, all or nothing. A retry is safe given an `event_id` or a `timestamp`.

    A public key may post views, clicks and cart events of known items, for a visitor or a signed customer.
    """
    if caller.role == "public":
        request = public.narrowed_events(shop, caller, request)
    accepted, duplicates = await feedback.record_events(shop, request)
    return {"accepted": accepted, "duplicates": duplicates}


@direct.post("/ratings", openapi_extra=needs("write"))
async def record_ratings(
    shop: CurrentShop, caller: CurrentCaller, request: Annotated[list[Rating], one_or_many(Rating)]
) -> Accepted:
    """Stores one rating or a list. The latest per pair counts; one that changes nothing is a duplicate."""
    accepted, duplicates = await feedback.record_ratings(shop, request)
    return {"accepted": accepted, "duplicates": duplicates}


@router.get("/events", response_model=EventPage)
def list_events(shop: CurrentShop, page: InQuery[PairPage]) -> Any:
    """Events, oldest first: all, or those of a customer, an item or both."""
    events, cursor = feedback.listing(shop, page, ratings=False)
    return {"events": events, "next_cursor": cursor}


@router.get("/ratings", response_model=RatingPage)
def list_ratings(shop: CurrentShop, page: InQuery[PairPage]) -> Any:
    """Current ratings: all, or those of a customer, an item or both."""
    ratings, cursor = feedback.listing(shop, page, ratings=True)
    return {"ratings": ratings, "next_cursor": cursor}


@router.delete("/events")
def delete_events(shop: CurrentShop, user_id: Id | None = None, item_id: Id | None = None) -> Deleted:
    """Deletes the events of a customer, an item or both."""
    return {"deleted": feedback.delete(shop, user_id=user_id, item_id=item_id, ratings=False)}


@router.delete("/ratings")
def delete_ratings(shop: CurrentShop, user_id: Id | None = None, item_id: Id | None = None) -> Deleted:
    """Deletes the ratings of a customer, an item or both."""
    return {"deleted": feedback.delete(shop, user_id=user_id, item_id=item_id, ratings=True)}
