"""Whether it works: data, model, speed and advice."""

from starlette.responses import Response

from app.console.visit import Pages, Visit, go_to
from app.serving.registry import AUTO
from app.shop import activity, jobs, models, stats
from app.shop.shop import Shop

pages = Pages()

SPANS = {"30 days": 30, "90 days": 90, "Year": 365, "All": None}


@pages.get("")
def overview(visit: Visit) -> Response:
    shop = visit.shop
    span = visit.text("span") if visit.text("span") in SPANS else _telling_span(shop)
    latest, _ = jobs.listing(shop, jobs.JobPage(**visit.paging(20)))
    return visit.page(
        "overview.html",
        stats=stats.stats(shop),
        spans=SPANS,
        span=span,
        timeline=activity.timeline(shop, SPANS[span]),
        version=next((version for version in models.get(shop, AUTO)["versions"] if version["serving"]), None),
        latency=[route for route in shop.metrics.latency() if route.route.startswith("/v1/")],
        fallback_share=shop.metrics.fallback_share(),
        busy=[job for job in latest if job["status"] in ("queued", "running")],
        example=activity.example_customer(shop),
    )


@pages.get("/")
def overview_with_slash(_visit: Visit) -> Response:
    return go_to("")


def _telling_span(shop: Shop) -> str:
    """A few fresh events after an old import must not hide it."""
    lately, ever = (sum(count for _, count in activity.timeline(shop, days).periods) for days in (90, None))
    return "90 days" if lately >= ever / 100 else "All"
