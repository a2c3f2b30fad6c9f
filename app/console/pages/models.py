"""Models and their versions, training, and rolling back."""

from pydantic import BaseModel
from starlette.responses import Response

from app.algorithms.table import algorithm_named
from app.console import forms
from app.console.visit import Pages, Visit, go_to
from app.shop import models

pages = Pages()


class VersionChoice(BaseModel):
    version: int


@pages.get("/models")
def list_models(visit: Visit) -> Response:
    return visit.page("models.html", models=models.listing(visit.shop))


@pages.get("/model")
def show_model(visit: Visit) -> Response:
    return visit.page("model.html", model=models.get(visit.shop, visit.name()))


@pages.get("/models/train")
def training_form(visit: Visit) -> Response:
    known = {model["name"]: model for model in models.listing(visit.shop)}
    last = known.get(visit.text("name"))
    algorithm = visit.text("algorithm", last["algorithm"] if last else "implicit_als")
    params = last["params"] if last and last["algorithm"] == algorithm else {}
    fields = forms.fields_of(_schema(algorithm), params)
    return visit.page("train.html", algorithms=models.algorithms(), chosen=algorithm, fields=fields)


@pages.post("/models/train")
def train(visit: Visit) -> Response:
    """With no algorithm in the form, as last time."""
    algorithm = visit.text("algorithm") or None
    params = visit.values(forms.fields_of(_schema(algorithm)), "param.") if algorithm else None
    name = visit.name("name" if visit.text("name") else "algorithm")
    job = models.request_training(visit.shop, name, algorithm=algorithm, params=params)
    return go_to("/job", id=job.job_id)


@pages.post("/model/activate")
def activate(visit: Visit) -> Response:
    models.activate(visit.shop, visit.name(), VersionChoice.model_validate(dict(visit.given)).version)
    return go_to("/model", name=visit.name())


@pages.post("/model/delete")
def delete(visit: Visit) -> Response:
    models.delete(visit.shop, visit.name())
    return go_to("/models")


def _schema(algorithm: str) -> forms.Schema:
    return algorithm_named(algorithm).params_type.model_json_schema()
