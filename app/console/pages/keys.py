"""Making and revoking keys."""

from starlette.responses import Response

from app.console import forms
from app.console.visit import Pages, Visit, go_to
from app.shop.keys import NewKey

pages = Pages()

FIELDS = forms.fields_of(NewKey.model_json_schema(), {"role": "read"})


@pages.get("/keys")
def list_keys(visit: Visit) -> Response:
    return visit.page("keys.html", keys=visit.shop.keys.listing(), fields=FIELDS, created=None)


@pages.post("/keys")
def create_key(visit: Visit) -> Response:
    """Answered with a page, not a redirect: the key is shown this once and must not be in an address."""
    created = visit.shop.keys.create(NewKey(**visit.values(FIELDS)))
    return visit.page("keys.html", keys=visit.shop.keys.listing(), fields=FIELDS, created=created)


@pages.post("/keys/revoke")
def revoke_key(visit: Visit) -> Response:
    visit.shop.keys.revoke(visit.name("key_id"))
    return go_to("/keys")
