"""What commands share: opening the shop, following a job, and printing for people or programs."""

import gc
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.errors import InvalidInputError, NextpickError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from app.settings import Settings
    from app.shop.shop import Shop
    from app.storage.jobs import Job

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def checked[Checked: BaseModel](model: type[Checked], prefix: str = "", /, **given: Any) -> Checked:
    """Builds options from those that were given, with a one-line error."""
    from pydantic import ValidationError

    try:
        return model(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"]))
        place = prefix + place.upper() if prefix else place
        raise InvalidInputError(f"{place}: {fault['msg'].removeprefix('Value error, ')}.") from None


def collect_rarely() -> None:
    """A batch makes thousands of rows that soon go by themselves. Python would look them over every 700."""
    gc.set_threshold(20_000)


def read_settings() -> Settings:
    from app.settings import Settings

    return checked(Settings, "NEXTPICK_")


@contextmanager
def open_shop() -> Iterator[Shop]:
    from app.shop.shop import Shop

    with Shop(read_settings()) as shop:
        yield shop


def run_job(shop: Shop, job: Job, label: str) -> dict[str, Any]:
    """Runs a claimed job here under a progress bar, and returns its result."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from app.shop.jobs import run_here

    console = Console(stderr=True)
    columns = SpinnerColumn(), *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(escape(label), total=1)
        report = run_here(shop, job, lambda fraction: bar.update(task, completed=fraction))
    if report["status"] != "succeeded":
        raise NextpickError(report["error"] or f"The job is {report['status']}.")
    return report["result"] or {}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(_plain, headings), box=None, pad_edge=False, show_header=any(headings))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(_plain, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table) if console.is_terminal else Console(markup=False, emoji=False, width=10_000).print(
        table
    )


def print_facts(facts: Mapping[str, object]) -> None:
    told = [
        (name.replace("_", " "), value) for name, value in facts.items() if value not in (None, [], {}, ())
    ]
    print_table(["", ""], told)


def _plain(value: object) -> str:
    """Text from a shop's files must not steer the terminal."""
    if isinstance(value, Mapping):
        return ", ".join(f"{_plain(name)}: {_plain(part)}" for name, part in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = (
        f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)
    )
    return "" if value is None else "".join(char if char.isprintable() else " " for char in text)
