"""/v1/predictions and /v1/similar-users"""

from app.api import routing

direct = routing.router("Predictions", direct=True)
