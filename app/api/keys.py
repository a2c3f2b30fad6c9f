"""/v1/keys"""

from app.api import routing

router = routing.router("Keys")
