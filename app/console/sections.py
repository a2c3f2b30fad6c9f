"""Every page and static file, behind one router."""

from starlette.responses import Response
from starlette.routing import Mount, Router
from starlette.staticfiles import StaticFiles

from app.console.pages import (
    customers,
    imports,
    items,
    jobs,
    keys,
    models,
    overview,
    reference,
    scenarios,
    signing_in,
)
from app.console.rendering import STATIC
from app.console.visit import Pages, Visit
from app.errors import NotFoundError

SECTIONS = (overview, customers, items, scenarios, models, imports, jobs, keys, signing_in, reference)

rest = Pages()


@rest.get("/{page:path}")
def no_such_page(_visit: Visit) -> Response:
    raise NotFoundError("There is no such page.")


router = Router(
    [
        Mount("/console/static", StaticFiles(directory=STATIC)),
        *(route for section in SECTIONS for route in section.pages.routes),
        *rest.routes,
    ]
)
