"""/v1/scenarios and /v1/scenario-reports"""

from typing import TypedDict

from app.api import routing
from app.api.routing import CurrentShop, InQuery
from app.api.schemas import Deleted
from app.records import Name
from app.serving.scenarios import Scenario
from app.shop import reports, scenarios
from app.shop.reports import Report, ReportRequest
from app.shop.scenarios import ScenarioFacts

router = routing.router("Scenarios")


class ScenarioList(TypedDict):
    scenarios: list[ScenarioFacts]


@router.get("/scenarios")
def list_scenarios(shop: CurrentShop) -> ScenarioList:
    return {"scenarios": scenarios.listing(shop)}


@router.get("/scenarios/{name}")
def get_scenario(shop: CurrentShop, name: Name) -> ScenarioFacts:
    return scenarios.get(shop, name)


@router.put("/scenarios/{name}")
def put_scenario(shop: CurrentShop, name: Name, scenario: Scenario) -> ScenarioFacts:
    """Creates or replaces a placement's options. A change of its variants starts a new run."""
    return scenarios.put(shop, name, scenario)


@router.delete("/scenarios/{name}")
def delete_scenario(shop: CurrentShop, name: Name) -> Deleted:
    scenarios.delete(shop, name)
    return {"deleted": 1}


@router.get("/scenario-reports/{name}")
def get_scenario_report(shop: CurrentShop, name: Name, request: InQuery[ReportRequest]) -> Report:
    """Impressions, click rate, conversion and revenue by variant, with confidence intervals."""
    return reports.report(shop, name, request)
