"""/v1/jobs"""

from typing import TypedDict

from app.api import routing
from app.api.routing import CurrentShop, InQuery
from app.records import Name
from app.shop import jobs
from app.shop.jobs import JobPage, JobReport

router = routing.router("Jobs")


class Jobs(TypedDict):
    jobs: list[JobReport]
    next_cursor: str | None


@router.get("/jobs")
def list_jobs(shop: CurrentShop, page: InQuery[JobPage]) -> Jobs:
    """Newest first."""
    found, cursor = jobs.listing(shop, page)
    return {"jobs": found, "next_cursor": cursor}


@router.get("/jobs/{job_id}")
def get_job(shop: CurrentShop, job_id: Name) -> JobReport:
    return jobs.get(shop, job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(shop: CurrentShop, job_id: Name) -> JobReport:
    """A job that has ended stays as it ended. A cancelled import keeps the rows that it has stored."""
    return jobs.cancel(shop, job_id)
