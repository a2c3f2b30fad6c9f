"""Scenarios: editing one with a preview, and what its variants achieved."""

from typing import Any

from starlette.responses import Response

from app.console import forms
from app.console.reasons import shown
from app.console.visit import Pages, Visit, attempt, go_to
from app.errors import ConflictError
from app.serving.scenarios import Scenario, ScenarioOptions, Variant
from app.shop import activity, items, lists, reports, scenarios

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
    return visit.page(
        "scenario_edit.html",
        stored=stored,
        options=forms.fields_of(OPTIONS, stored.get("options"), examples=EXAMPLES),
        variants=[
            forms.fields_of(VARIANT, variant, examples=EXAMPLES)
            for variant in [*variants, *[{}] * (1 if variants else 2)]
        ],
        field_names=items.field_names(visit.shop),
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
    shop, scenario = visit.shop, _scenario(visit)
    user_id, item_ids = visit.text("user_id") or None, [*filter(None, [visit.text("item_id")])]

    def listed(options: ScenarioOptions) -> dict[str, Any]:
        return shown(shop, lists.preview(shop, options, user_id, item_ids))

    arms = {variant.name: scenario.options_of(variant) for variant in scenario.variants}
    arms = arms or {"": scenario.options}
    return {"lists": [{"name": name} | attempt(listed, options) for name, options in arms.items()]}
