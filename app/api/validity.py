"""/v1/validity"""

from app.api import routing

router = routing.router("Validity sets")
