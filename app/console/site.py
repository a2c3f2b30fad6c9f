"""The console's routes, as one application under /console."""

from starlette.routing import BaseRoute

routes: list[BaseRoute] = []
