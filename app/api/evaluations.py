"""/v1/evaluations"""

from app.api import routing

router = routing.router("Models")
