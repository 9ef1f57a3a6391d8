"""The `bigtensor` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ._errors import UsageError
from ._report.publish import PAGE_FILE, publish
from ._report.results import load_results

_EXIT_USAGE = 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except UsageError as error:
        print(f"bigtensor: {error}", file=sys.stderr)
        return _EXIT_USAGE
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bigtensor", description="Works on saved results. To run tests, use pytest."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    purpose = "rebuild index.html and summary.md from saved results"
    report = commands.add_parser("report", help=purpose, description=purpose)
    report.add_argument(
        "results",
        nargs="?",
        type=_path,
        default="reports/latest",
        help="a results.json, or the folder that holds one (default: %(default)s)",
    )
    report.add_argument(
        "-o",
        "--output",
        type=_path,
        metavar="DIR",
        help="the folder to write to, whose history is used (default: that of the results)",
    )
    report.set_defaults(run=_report)
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _report(options: argparse.Namespace) -> None:
    source: Path = options.results
    results = load_results(source)
    folder: Path = options.output or (source if source.is_dir() else source.parent)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        warnings = publish(results, folder)
    except OSError as error:
        raise UsageError(
            f"cannot write to {folder}: {error.strerror}; choose another folder with --output"
        ) from None
    for warning in warnings:
        print(f"bigtensor: warning: {warning}", file=sys.stderr)
    print(f"report: {folder / PAGE_FILE}")
