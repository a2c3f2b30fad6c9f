"""/v1/scenarios and /v1/scenario-reports"""

from app.api import routing

router = routing.router("Scenarios")
