"""evaluate"""

from typing import Annotated, Any

import typer

from app.cli.models import Parameters, parameters
from app.cli.terminal import AsJson, checked, open_shop, print_json, print_table, run_job

commands = typer.Typer()

LIST_FIGURES = {
    "recall": "recall",
    "precision": "precision",
    "hit_rate": "hit rate",
    "map": "MAP",
    "coverage": "coverage",
    "mean_popularity": "popularity",
}
VERDICTS = {
    "better": "is clearly better than",
    "worse": "is clearly worse than",
    "unclear": "cannot be told from",
}


@commands.command()
def evaluate(
    models: Annotated[
        list[str] | None, typer.Argument(help="Models of this shop, or algorithms. By default auto.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="time, leave_last_out or k_fold. By default time, if the data allows.")
    ] = None,
    test_share: Annotated[float, typer.Option(help="The newest share that a time split holds out.")] = 0.1,
    folds: Annotated[int, typer.Option(help="How many parts k_fold makes.")] = 5,
    n: Annotated[int, typer.Option("-n", "--n", help="The length of the lists.")] = 10,
    repeats: Annotated[bool, typer.Option("--repeats", help="Count buying an item again.")] = False,
    event_type: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable: the types that count as hits. By default all positive."),
    ] = None,
    max_customers: Annotated[int, typer.Option(help="More customers than this are sampled.")] = 5000,
    seed: Annotated[int, typer.Option(help="Chooses the folds and the sample.")] = 0,
    param: Parameters = None,
    as_json: AsJson = False,
) -> None:
    """Compare models with the bestsellers, on events that they were not trained on."""
    from app.jobs.trials import EvaluationRequest
    from app.shop.evaluations import request_evaluation

    request = checked(
        EvaluationRequest,
        models=[{"name": name, "params": parameters(param)} for name in models or ["auto"]],
        split=split and split.replace("-", "_"),
        test_share=test_share,
        folds=folds,
        n=n,
        repeats=repeats,
        event_types=event_type,
        max_customers=max_customers,
        seed=seed,
    )
    with open_shop() as shop:
        result = run_job(shop, request_evaluation(shop, request, claimed=True), "Evaluating")
    return print_json(result) if as_json else _print_result(result)


def _print_result(result: dict[str, Any]) -> None:
    held = {
        "time": f"from {result['cut']} on",
        "leave_last_out": "as each customer's last choice",
        "k_fold": f"in each of {result['folds']} folds",
    }[result["split"]]
    print(f"Trained on {result['training_events']:,} events; {result['held_out_events']:,} held out {held}.")
    print(f"Scored {result['customers']:,} customers. Brackets hold 95% confidence intervals.")
    listing = [model for model in result["models"] if "ndcg" in model["metrics"]]
    if listing:
        print()
        print_table(
            ["model", f"NDCG@{result['n']}", "lift", *LIST_FIGURES.values()],
            [
                [model["model"], _interval(model["metrics"]["ndcg"], ".4f"), _interval(model["lift"], "+.0%")]
                + [f"{model['metrics'][name]['value']:.4f}" for name in LIST_FIGURES]
                for model in listing
            ],
        )
        print()
        for model in listing[:-1]:
            print(f"{model['model']} {VERDICTS[model['verdict']]} the bestsellers.")
    if result["ratings"]:
        print(f"\nOn {result['ratings']:,} ratings, where the bestsellers answer with each item's mean:\n")
        print_table(
            ["model", "RMSE", "MAE"],
            [
                [model["model"], *(_interval(model["metrics"][name], ".4f") for name in ("rmse", "mae"))]
                for model in result["models"]
                if "rmse" in model["metrics"]
            ],
        )


def _interval(estimate: dict[str, float] | None, form: str) -> str:
    if estimate is None:
        return ""
    return f"{estimate['value']:{form}} [{estimate['low']:{form}}, {estimate['high']:{form}}]"
