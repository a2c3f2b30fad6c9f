"""train and recommend"""

import json
import sys
from typing import Annotated, Any

import typer

from app.cli.terminal import AsJson, checked, open_shop, print_facts, print_json, print_table, run_job
from app.errors import InvalidInputError

commands = typer.Typer()


@commands.command()
def train(
    name: Annotated[
        str, typer.Argument(help="The model. An algorithm's name trains that algorithm.")
    ] = "auto",
    algorithm: Annotated[str | None, typer.Option(help="As last time if left out.")] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Repeatable. As last time if none is given."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train a new version of a model, and put it into service."""
    from app.shop import models

    named = checked(models.ModelName, name=name)
    params = dict(map(_parameter, param)) if param else None
    with open_shop() as shop:
        job = models.request_training(shop, named.name, algorithm=algorithm, params=params, claimed=True)
        result = run_job(shop, job, f"Training {name}")
    if as_json:
        return print_json(result)
    told = {
        key: result.get(key) for key in ("model", "version", "algorithm", "seconds", "data", "validation")
    }
    return print_facts(told)


@commands.command()
def recommend(
    user_id: Annotated[str | None, typer.Argument(help="The customer; none for an unknown visitor.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help="Repeatable: a cart or a visit, oldest first.")
    ] = None,
    n: Annotated[int, typer.Option("-n", "--n", help="How many items.")] = 10,
    model: Annotated[str, typer.Option(help="The model that ranks.")] = "auto",
    repeats: Annotated[bool, typer.Option("--repeats", help="Let bought items back in.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the best items for a customer, a cart, or both."""
    from app.serving import pipeline
    from app.serving.options import RecommendationRequest
    from app.shop import items, lists

    request = checked(
        RecommendationRequest,
        user_id=user_id,
        item_ids=item,
        n=n,
        model=model,
        repeats=repeats,
        explain=explain,
    )
    with open_shop() as shop:
        shop.refresh()
        answer = lists.answer(shop, pipeline.recommend, request)
        if as_json:
            return print_json(answer)
        rows = [
            [
                listed["item_id"],
                items.get(shop, listed["item_id"])["title"],
                listed["score"],
                listed["source"],
            ]
            + ([_reasons(listed.get("explanation", []))] if explain else [])
            for listed in answer["items"]
        ]
        is_unknown = user_id is not None and user_id not in shop.state.customers.numbers
    print_table(["item", "title", "score", "source", *(["because of"] if explain else [])], rows)
    if answer["version"] is None:
        print(
            "No model is trained yet. Run `nextpick train`; `nextpick serve` does so by itself.",
            file=sys.stderr,
        )
    elif is_unknown:
        print("This customer has no events yet.", file=sys.stderr)
    return None


def _reasons(explanation: list[Any]) -> list[str]:
    return [
        " ".join([reason.get("label", ""), *reason.get("item_ids", ()), reason.get("user_id", "")]).strip()
        for reason in explanation[:3]
    ]


def _parameter(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise InvalidInputError("Give a parameter as NAME=VALUE, such as --param factors=32.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
