"""Runs benchmarks by name and prints one Markdown table for each."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

from benchmarks import suites
from benchmarks.report import Options

VERDICTS = {True: "met", False: "**missed**", None: ""}


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}; all by default"
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--movielens", type=Path, help="the folder with ml-100k.tsv and ml-1m.tsv")
    parser.add_argument("--only", action="append", default=[], help="run the cases that have this word")
    parser.add_argument("--work", type=Path, default=Options.work, help="the folder for generated shops")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full size, for a trial run")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"unknown suite {unknown.pop()!r}")
    movielens = arguments.movielens or arguments.data / "movielens"
    options = Options(arguments.data, movielens, tuple(arguments.only), arguments.work, arguments.scale)
    for name in arguments.suites or names:
        print(f"\n### {name}\n\n| Work | nextpick | Peer | Result | Target | |\n|---|---|---|---|---|---|")
        for row in import_module(f"{suites.__name__}.{name}").run(options):
            print("| " + " | ".join([*row[:-1], VERDICTS[row.met]]) + " |", flush=True)


if __name__ == "__main__":
    main()
