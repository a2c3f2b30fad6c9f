"""Scenarios: editing one with a preview, and what its variants achieved."""

from typing import Any

from starlette.responses import Response

from app.console import forms
from app.console.reasons import explained_list
from app.console.visit import Pages, Visit, attempt, go_to
from app.errors import ConflictError
from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.serving.scenarios import MOST_VARIANTS, Arm, Scenario, ScenarioOptions, Variant, arms_of
from app.shop import activity, items, paging, reports, scenarios

pages = Pages()

OPTIONS, VARIANT = ScenarioOptions.model_json_schema(), Variant.model_json_schema()
EXAMPLES = {
    "filter": '{"field": "price", "lt": 20}',
    "boosts": '[{"filter": {"field": "price", "gt": 50}, "factor": 2}]',
    "pins": '["ITEM_ID"]',
    "diversity": '0.3 or {"max_per": {"categories": 2}}',
    "options": '{"diversity": 0.3}',
}


@pages.get("/scenarios")
def list_scenarios(visit: Visit) -> Response:
    return visit.page("scenarios.html", scenarios=scenarios.listing(visit.shop))


@pages.get("/scenario")
def show_results(visit: Visit) -> Response:
    shop, name = visit.shop, visit.name()
    request = reports.ReportRequest.model_validate({"run": visit.text("run") or None, "sequential": True})
    return visit.page(
        "scenario.html", scenario=scenarios.get(shop, name), report=reports.report(shop, name, request)
    )


@pages.get("/scenarios/edit")
def edit_scenario(visit: Visit) -> Response:
    stored: Any = scenarios.get(visit.shop, visit.name()) if visit.text("name") else {}
    variants = stored.get("variants", [])
    blanks: list[dict[str, Any]] = [{}] * min(1 if variants else 2, MOST_VARIANTS - len(variants))
    # A few items tell the usual attributes, without reading the whole catalogue.
    sample, _ = items.listing(visit.shop, paging.Page(**visit.paging(200)))
    return visit.page(
        "scenario_edit.html",
        stored=stored,
        options=forms.fields_of(OPTIONS, stored.get("options"), examples=EXAMPLES),
        variants=[forms.fields_of(VARIANT, variant, examples=EXAMPLES) for variant in variants + blanks],
        attributes=sorted({name for item in sample for name in item["attributes"]}),
        example=activity.example_customer(visit.shop),
    )


@pages.post("/scenarios/preview")
def preview(visit: Visit) -> Response:
    return visit.page("scenario_preview.html", **attempt(_previews, visit))


@pages.post("/scenarios/save")
def save(visit: Visit) -> Response:
    name = visit.name()
    if visit.text("is_new") and any(stored["name"] == name for stored in scenarios.listing(visit.shop)):
        raise ConflictError(f"There is a scenario {name} already. Edit that one, or choose another name.")
    scenarios.put(visit.shop, name, _scenario(visit))
    return go_to("/scenario", name=name)


@pages.post("/scenario/delete")
def delete(visit: Visit) -> Response:
    scenarios.delete(visit.shop, visit.name())
    return go_to("/scenarios")


def _scenario(visit: Visit) -> Scenario:
    fields = forms.fields_of(VARIANT)
    variants = [visit.values(fields, prefix) for prefix in visit.given.getlist("variant")]
    options = visit.values(forms.fields_of(OPTIONS), "option.")
    return Scenario.model_validate(
        {"description": visit.text("description"), "options": options, "variants": [*filter(None, variants)]}
    )


def _previews(visit: Visit) -> dict[str, Any]:
    request = RecommendationRequest(
        user_id=visit.text("user_id") or None, item_ids=tuple(filter(None, [visit.text("item_id")]))
    )

    def listed(arm: Arm) -> dict[str, Any]:
        found = explained_list(visit.shop, arm.question or pipeline.recommend, arm.refined(request))
        return found | {"is_by_model": arm.question is not pipeline.popular}

    return {"lists": [{"name": arm.name} | attempt(listed, arm) for arm in arms_of(_scenario(visit))]}
