"""The nextpick command. Each command imports its work inside its function, so that --help answers at once."""

import sys

import typer

from app.cli import backups, evaluation, files, keys, models, serving
from app.cli.terminal import collect_rarely
from app.errors import NextpickError

cli = typer.Typer(
    help="A recommendation service that tunes itself. Settings come from NEXTPICK_* variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help, because loading the styled one takes longer than all the rest of the start.
    rich_markup_mode=None,
)
for module in (serving, files, models, evaluation, keys, backups):
    cli.add_typer(module.commands)


def main() -> None:
    collect_rarely()
    try:
        cli(prog_name="nextpick")
    except NextpickError as error:
        sys.exit(f"nextpick: {error.detail}")
    except OSError as error:
        sys.exit(
            f"nextpick: {error.filename}: {error.strerror}." if error.filename else f"nextpick: {error}."
        )
