"""Jobs, their results, and asking for an evaluation."""

from starlette.responses import Response

from app.algorithms.table import ALGORITHMS
from app.console import forms
from app.console.visit import Pages, Visit, go_to
from app.jobs.trials import EvaluationRequest
from app.shop import activity, evaluations, jobs

pages = Pages()

EVALUATION_OPTIONS = forms.fields_of(EvaluationRequest.model_json_schema(), without=["models"])


@pages.get("/jobs")
def list_jobs(visit: Visit) -> Response:
    found, cursor = jobs.listing(visit.shop, jobs.JobPage(**visit.paging(30)))
    return visit.page("jobs.html", jobs=found, cursor=cursor)


@pages.get("/job")
def show_job(visit: Visit) -> Response:
    job = jobs.get(visit.shop, visit.name("id"))
    return visit.page("job.html", job=job, example=activity.example_customer(visit.shop))


@pages.post("/job/cancel")
def cancel(visit: Visit) -> Response:
    return go_to("/job", id=jobs.cancel(visit.shop, visit.name("id"))["job_id"])


@pages.get("/evaluations")
def list_evaluations(visit: Visit) -> Response:
    found, _ = jobs.listing(visit.shop, jobs.JobPage(kind="evaluate", **visit.paging(10)))
    trained = list(visit.shop.registry.serving)
    return visit.page(
        "evaluations.html",
        jobs=found,
        models=trained,
        algorithms=[name for name in ALGORITHMS if name not in trained],
        options=EVALUATION_OPTIONS,
    )


@pages.post("/evaluations")
def evaluate(visit: Visit) -> Response:
    given = visit.values(EVALUATION_OPTIONS) | {"models": visit.given.getlist("model")}
    job = evaluations.request_evaluation(visit.shop, EvaluationRequest.model_validate(given))
    return go_to("/job", id=job.job_id)
