"""/v1/keys"""

from typing import TypedDict

from app.api import routing
from app.api.routing import CurrentShop
from app.api.schemas import Deleted
from app.records import Name
from app.shop.keys import CreatedKey, KeyFacts, NewKey

router = routing.router("Keys")


class KeyList(TypedDict):
    keys: list[KeyFacts]


@router.get("/keys")
def list_keys(shop: CurrentShop) -> KeyList:
    """The keys made here or by `nextpick keys`, oldest first. The first admin key is a setting, and not listed."""
    return {"keys": shop.keys.listing()}


@router.post("/keys")
def create_key(shop: CurrentShop, new: NewKey) -> CreatedKey:
    """Makes a key. Only its digest is stored, so this answer is the one chance to see it."""
    return shop.keys.create(new)


@router.delete("/keys/{key_id}")
def revoke_key(shop: CurrentShop, key_id: Name) -> Deleted:
    """Revokes a key: at once on this host, and within a second on others."""
    shop.keys.revoke(key_id)
    return {"deleted": 1}
