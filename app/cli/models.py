"""train, and the commands that ask a model"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import typer

from app.cli.terminal import AsJson, checked, open_shop, print_facts, print_json, print_table, run_job
from app.errors import InvalidInputError

commands = typer.Typer()

Count = Annotated[int, typer.Option("-n", "--n", help="How many.")]
ModelName = Annotated[str, typer.Option("--model", help="The model that answers.")]
Explain = Annotated[bool, typer.Option("--explain", help="Say why.")]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Repeatable. As last time if none is given."),
]


@commands.command()
def train(
    name: Annotated[
        str, typer.Argument(help="The model. An algorithm's name trains that algorithm.")
    ] = "auto",
    algorithm: Annotated[str | None, typer.Option(help="As last time if left out.")] = None,
    param: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Train a new version of a model, and put it into service."""
    from app.shop import models

    named = checked(models.ModelName, name=name)
    with open_shop() as shop:
        job = models.request_training(
            shop, named.name, algorithm=algorithm, params=parameters(param), claimed=True
        )
        result = run_job(shop, job, f"Training {name}")
    if as_json:
        return print_json(result)
    told = {
        key: result.get(key) for key in ("model", "version", "algorithm", "seconds", "data", "validation")
    }
    if loss := result.get("loss"):
        told["loss"] = f"{loss[0]:.4g} after the first pass, {loss[-1]:.4g} after pass {len(loss)}"
    return print_facts(told)


@commands.command()
def algorithms(
    name: Annotated[str | None, typer.Argument(help="Show this algorithm's parameters.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the algorithms and what each can do, or the parameters of one."""
    from app.algorithms.table import algorithm_named
    from app.shop import models

    wanted = algorithm_named(name).name if name else None
    found = [algorithm for algorithm in models.algorithms() if wanted in (None, algorithm["name"])]
    if as_json:
        print_json({"algorithms": found})
    elif wanted:
        fields = found[0]["params"]["properties"].items()
        rows = [[key, json.dumps(field.get("default")), field.get("description")] for key, field in fields]
        print_table(["parameter", "default", ""], rows)
    else:
        print_table(["algorithm", "can", ""], [[a["name"], a["abilities"], a["description"]] for a in found])


@commands.command()
def recommend(
    user_id: Annotated[str | None, typer.Argument(help="The customer; none for an unknown visitor.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help="Repeatable: a cart or a visit, oldest first.")
    ] = None,
    n: Count = 10,
    model: ModelName = "auto",
    repeats: Annotated[bool, typer.Option("--repeats", help="Let bought items back in.")] = False,
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Print the best items for a customer, a cart, or both."""
    from app.serving import pipeline
    from app.serving.options import RecommendationRequest

    options = {"n": n, "model": model, "repeats": repeats, "explain": explain}
    request = checked(RecommendationRequest, user_id=user_id, item_ids=item, **options)
    _print_list(pipeline.recommend, request, item or (), as_json)


@commands.command()
def similar_items(
    item_id: str, n: Count = 10, model: ModelName = "auto", explain: Explain = False, as_json: AsJson = False
) -> None:
    """Print the items most like one item."""
    from app.serving import pipeline
    from app.serving.options import SimilarItemsRequest

    request = checked(SimilarItemsRequest, item_id=item_id, n=n, model=model, explain=explain)
    _print_list(pipeline.similar_items, request, [item_id], as_json)


@commands.command()
def bought_together(
    item_ids: list[str],
    n: Count = 10,
    model: ModelName = "auto",
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Print what shares a basket with these items, with support, confidence and lift."""
    from app.serving import pipeline
    from app.serving.options import BoughtTogetherRequest

    request = checked(BoughtTogetherRequest, item_ids=item_ids, n=n, model=model, explain=explain)
    _print_list(pipeline.bought_together, request, item_ids, as_json)


@commands.command()
def similar_users(user_id: str, n: Count = 10, model: ModelName = "auto", as_json: AsJson = False) -> None:
    """Print the customers who choose or rate most like one customer."""
    from app.serving.predictions import SimilarUsersRequest
    from app.shop import predictions

    request = checked(SimilarUsersRequest, user_id=user_id, n=n, model=model)
    with open_shop() as shop:
        shop.refresh()
        answer = predictions.similar_users(shop, request)
    if as_json:
        return print_json(answer)
    return print_table(["customer", "similarity"], [list(user.values()) for user in answer["users"]])


@commands.command()
def predict(
    user_id: str,
    item_ids: list[str],
    model: ModelName = "auto",
    explain: Explain = False,
    as_json: AsJson = False,
) -> None:
    """Print how a customer would rate some items."""
    from app.serving.predictions import PredictionRequest
    from app.shop import predictions

    pairs = [{"user_id": user_id, "item_id": item_id} for item_id in item_ids]
    request = checked(PredictionRequest, model=model, pairs=pairs, explain=explain)
    with open_shop() as shop:
        shop.refresh()
        answer = predictions.predict(shop, request)
    if as_json:
        return print_json(answer)
    rows = [
        [row["item_id"], row["rating"], row["source"], row["reason"] or _reasons(row.get("explanation", []))]
        for row in answer["predictions"]
    ]
    return print_table(["item", "rating", "source", "because" if any(row[3] for row in rows) else ""], rows)


@commands.command("map")
def map_items(
    model: Annotated[str, typer.Argument(help="The model whose view of the items is drawn.")] = "auto",
    method: Annotated[str, typer.Option(help="pca, mds, similarity_mds or lle.")] = "pca",
    n: Count = 200,
    as_json: AsJson = False,
) -> None:
    """Print the most popular items as points in a plane."""
    from app.shop import maps

    request = checked(maps.MapRequest, method=method, n=n)
    with open_shop() as shop:
        answer = maps.item_map(shop, model, request)
    if as_json:
        return print_json(answer)
    return print_table(["item", "title", "category", "x", "y"], [list(i.values()) for i in answer["items"]])


def parameters(pairs: list[str] | None) -> dict[str, Any] | None:
    return dict(map(_parameter, pairs)) if pairs else None


def _print_list(question: Callable[..., Any], request: Any, item_ids: Sequence[str], as_json: bool) -> None:
    from app.shop import items, lists

    with open_shop() as shop:
        shop.refresh()
        answer = lists.answer(shop, question, request)
        if as_json:
            return print_json(answer)
        listed: Sequence[Mapping[str, Any]] = answer["items"]
        figures = [name for name in ("support", "confidence", "lift") if any(name in row for row in listed)]
        rows = [
            [row["item_id"], items.get(shop, row["item_id"])["title"]]
            + [row.get(name) for name in ("score", *figures, "source")]
            + ([_reasons(row.get("explanation", []))] if request.explain else [])
            for row in listed
        ]
        unknown = [item_id for item_id in item_ids if item_id not in shop.state.catalogue.numbers]
        is_stranger = request.user_id is not None and request.user_id not in shop.state.customers.numbers
    reasons = ["because of"] if request.explain else []
    print_table(["item", "title", "score", *figures, "source", *reasons], rows)
    if answer["version"] is None:
        print(
            "No model is trained yet. Run `nextpick train`; `nextpick serve` does so by itself.",
            file=sys.stderr,
        )
    elif is_stranger:
        print("This customer has no events yet.", file=sys.stderr)
    elif unknown:
        print(f"There is no item {unknown[0]!r}.", file=sys.stderr)
    return None


def _reasons(explanation: list[Any]) -> list[str]:
    def told(reason: dict[str, Any]) -> str:
        names = [reason.get("label"), *reason.get("item_ids", ()), reason.get("user_id")]
        return " ".join([*filter(None, names), f"({reason['share']:+.3g})"])

    return [told(reason) for reason in explanation[:3]]


def _parameter(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise InvalidInputError("Give a parameter as NAME=VALUE, such as --param factors=32.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
