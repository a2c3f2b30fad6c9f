"""Writes the references in docs/ from the code: `make docs`."""

import subprocess
import sys
from pathlib import Path

from app.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"


def settings_page():
    lines = [
        "# Settings",
        "",
        "Every setting is an environment variable, and none is required. An empty one counts as unset.",
        "",
        "| Variable | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, field in Settings.model_fields.items():
        default = "" if field.default in (None, "") else f"`{str(field.default).lower()}`"
        lines.append(f"| `NEXTPICK_{name.upper()}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"


def commands_page():
    typer = [
        sys.executable,
        "-m",
        "typer",
        "app.cli",
        "utils",
        "docs",
        "--name",
        "nextpick",
        "--title",
        "Commands",
    ]
    printed = subprocess.run(typer, check=True, capture_output=True, text=True).stdout
    return (
        printed.replace("* `--help`: Show this message and exit.\n", "")
        .replace("**Options**:\n\n\n", "")
        .strip()
        + "\n"
    )


PAGES = {"settings.md": settings_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page())
