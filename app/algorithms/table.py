"""Every algorithm by name."""

from importlib import import_module
from typing import Any

from pydantic import ValidationError

from app.algorithms.contract import Model, Params
from app.errors import InvalidInputError

# An algorithm lives in the module of its name, which is imported on first use: a process pays only for
# what it serves, and algorithms that combine others can look them up here.
ALGORITHMS = {
    "auto": "Auto",
    "popular": "Popular",
    "user_knn": "UserKnn",
    "item_knn": "ItemKnn",
    "mf_sgd": "MfSgd",
    "mf_als": "MfAls",
    "mf_bayes": "MfBayes",
    "implicit_als": "ImplicitAls",
    "svd": "Svd",
    "naive_bayes": "NaiveBayes",
    "clusters": "Clusters",
    "rules": "Rules",
    "content": "Content",
    "user_model": "UserModel",
    "ease": "Ease",
    "rp3beta": "Rp3beta",
    "sequence": "Sequence",
    "repeat": "Repeat",
    "hybrid": "Hybrid",
}


def algorithm_named(name: str) -> type[Model]:
    if name not in ALGORITHMS:
        raise InvalidInputError(
            f"There is no algorithm {name!r}. Choose one of: {', '.join(ALGORITHMS)}.", field="algorithm"
        )
    model: type[Model] = getattr(import_module(f"app.algorithms.{name}"), ALGORITHMS[name])
    return model


def parse_params(algorithm: str, params: dict[str, Any]) -> Params:
    params_type = algorithm_named(algorithm).params_type
    try:
        return params_type.model_validate(params)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(["params", *map(str, problem["loc"])])
        fault = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            fault = f"There is no such parameter. Choose among: {', '.join(params_type.model_fields)}"
        raise InvalidInputError(
            f"{place}: {fault}. GET /v1/algorithms lists the parameters of {algorithm}.", field=place
        ) from None
