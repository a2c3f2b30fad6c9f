"""/v1/evaluations"""

from app.api import routing
from app.api.routing import CurrentShop
from app.jobs.trials import EvaluationRequest
from app.shop import evaluations, jobs
from app.shop.jobs import JobReport

router = routing.router("Models")


@router.post("/evaluations", status_code=202)
def evaluate_models(shop: CurrentShop, request: EvaluationRequest | None = None) -> JobReport:
    """Compares models with the bestsellers on held-out events. The versions in service are not touched."""
    return jobs.report(evaluations.request_evaluation(shop, request or EvaluationRequest()))
