"""import and export"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli.terminal import AsJson, checked, open_shop, print_facts, print_json, print_table, run_job
from app.errors import InvalidInputError

commands = typer.Typer()


@commands.command("import")
def import_file(
    kind: Literal["events", "ratings", "items"],
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, ::, JSON, JSON Lines, Parquet or xlsx; gzipped or not.")
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how it would be read, and store nothing.")
    ] = False,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=COLUMN", help="Where a field is, by name or number.")
    ] = None,
    file_format: Annotated[str | None, typer.Option("--format", help="If its ending does not tell.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether there is a row of column names.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The character between columns.")] = None,
    quotes: Annotated[bool, typer.Option(help="Whether double quotes enclose cells.")] = True,
    encoding: Annotated[str | None, typer.Option(help="Such as utf-8 or cp1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, by name or number.")] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 03/04/2026.")
    ] = None,
    decimal_comma: Annotated[
        bool | None, typer.Option("--decimal-comma/--decimal-point", help="How to read 1,234.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times that name none; UTC by default.")
    ] = None,
    default_type: Annotated[
        str | None, typer.Option(help="For events with no type; purchase by default.")
    ] = None,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Skip and count them.")] = False,
    mark_missing_unavailable: Annotated[
        bool, typer.Option("--mark-missing-unavailable", help="For the items that a catalogue lacks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Load a file. A bad row stores nothing, and importing twice adds nothing."""
    from app.files.options import ImportOptions
    from app.shop import imports, jobs

    options = checked(
        ImportOptions,
        columns=imports.column_choices(column or ()),
        format=file_format,
        header=header,
        delimiter=delimiter,
        quotes=quotes,
        encoding=encoding,
        sheet=sheet,
        day_first=day_first,
        decimal_comma=decimal_comma,
        timezone=timezone,
        default_type=default_type,
        skip_bad_rows=skip_bad_rows,
        mark_missing_unavailable=mark_missing_unavailable,
    )
    with open_shop() as shop:
        if dry_run:
            result = imports.preview(shop, kind, file, file.name, options)
        else:
            result = run_job(shop, imports.claim_file(shop, kind, file, options), f"Importing {file.name}")
            jobs.compact_here_if_due(shop)
    (print_json if as_json else _print_preview if dry_run else _print_summary)(result)


def _print_summary(summary: dict[str, Any]) -> None:
    """The counts that are 0 are left out, unless they are the answer."""
    always = ("rows", "accepted", "duplicates")
    facts = {name: fact for name, fact in summary.items() if type(fact) is not int or fact or name in always}
    if facts.get("delimiter") == "\t":
        facts["delimiter"] = "tab"
    bad_rows = facts.pop("bad_rows")
    print_facts(facts)
    if bad_rows:
        print()
        print_table(["First bad rows"], [[row] for row in bad_rows])


def _print_preview(preview: dict[str, Any]) -> None:
    _print_summary(preview["summary"] | {"columns": None, "ignored_columns": None})
    print()
    print_table(["Column", "Read as"], [[c["header"], c["field"] or "(ignored)"] for c in preview["columns"]])
    if rows := preview["rows"]:
        print()
        fields = list(dict.fromkeys(name for row in rows for name in row))
        print_table(fields, [[row.get(name) for name in fields] for row in rows])


@commands.command("export")
def export_file(
    kind: Literal["events", "ratings", "items", "recommendations"],
    file: Annotated[
        Path, typer.Argument(help="Ending in .csv, .tsv, .json, .jsonl, .parquet or .xlsx, and .gz.")
    ],
    n: Annotated[int | None, typer.Option("-n", "--n", help="Items per customer; 10 by default.")] = None,
    model: Annotated[str | None, typer.Option(help="The model that ranks; auto by default.")] = None,
    repeats: Annotated[bool, typer.Option("--repeats", help="Recommend bought items too.")] = False,
    scenario: Annotated[str | None, typer.Option(help="Stored options, which the others refine.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="Repeatable: only items in these.")] = None,
    item_filter: Annotated[
        str | None, typer.Option("--filter", metavar="JSON", help="Only items for which this holds.")
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Repeatable: an item to leave out.")] = None,
    fields: Annotated[str | None, typer.Option(help="Item fields to add as columns: title,url.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a file that imports again unchanged, or every customer's recommendations."""
    from rich.console import Console

    from app.files.writing import format_of, gzipped
    from app.serving.options import RecommendationRequest
    from app.shop.exports import export

    file_format, is_gzipped = format_of(file.name)
    options = checked(
        RecommendationRequest,
        n=n,
        model=model,
        repeats=repeats or None,
        scenario=scenario,
        category=category or None,
        filter=_decoded(item_filter),
        exclude=exclude or None,
        fields=fields,
    )
    # Written aside first, so that a failure leaves an older file whole.
    partial = file.with_name(f".{file.name}.partial")
    with open_shop() as shop, Console(stderr=True).status(f"Exporting {kind}"):
        if kind == "recommendations":
            shop.serve_latest()
        chunks = export(shop, kind, file_format, options)
        try:
            with partial.open("wb") as output:
                output.writelines(gzipped(chunks) if is_gzipped else chunks)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
    (print_json if as_json else print_facts)({"file": str(file), "bytes": file.stat().st_size})


def _decoded(item_filter: str | None) -> object:
    try:
        return None if item_filter is None else json.loads(item_filter)
    except ValueError, RecursionError:
        raise InvalidInputError('Give --filter as JSON, such as {"field": "price", "lt": 20}.') from None
