"""backup, restore and purge"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import AsJson, open_shop, print_facts, print_json, read_settings, run_job

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, such as shop.zip.")],
    as_json: AsJson = False,
) -> None:
    """Write the whole shop and its models to one file. Safe while serving."""
    from app.shop import backups

    with _progress("Backing up") as progress:
        report = backups.back_up(read_settings(), file, progress)
    print_json(report) if as_json else print_facts(report)


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `nextpick backup` wrote, from either database.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard the shop that the database holds.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fill the database from a backup. Stop its servers first."""
    from app.shop import backups

    with _progress("Restoring") as progress:
        report = backups.restore(read_settings(), file, progress, replace=replace)
    print_json(report) if as_json else print_facts(report)


@commands.command()
def purge(as_json: AsJson = False) -> None:
    """Remove erased customers from all files now, which the worker otherwise does within a day."""
    from app.shop import jobs

    with open_shop() as shop:
        result = run_job(shop, jobs.claim_purge(shop), "Purging")
    print_json(result) if as_json else print_facts(result)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[str, int], None]]:
    from rich.console import Console

    with Console(stderr=True).status(label) as status:
        yield lambda part, rows: status.update(f"{label} {part}" + (f": {rows:,} rows" if rows else ""))
