"""results.json: everything a run found. docs/results.md describes the format."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._records import CaseRecord

FORMAT = 1
RESULTS_FILE = "results.json"


@dataclass
class Results:
    run: dict[str, Any] = field(default_factory=dict)
    cases: list[CaseRecord] = field(default_factory=list)


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a crash, sees the old file or the new one and never half of either."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_results(results: Results, folder: Path) -> None:
    document = {"format": FORMAT, "run": results.run, "cases": [asdict(c) for c in results.cases]}
    write_atomically(folder / RESULTS_FILE, json.dumps(document))


def load_results(path: Path) -> Results:
    """`path` is a results file or the folder that holds one."""
    file = path / RESULTS_FILE if path.is_dir() else path
    try:
        document = json.loads(file.read_bytes())
        if document["format"] != FORMAT:
            raise UsageError(
                f"{file} has format {document['format']!r}, and this version of bigtensor reads "
                f"format {FORMAT}; upgrade pytest-bigtensor"
            )
        return Results(document.get("run", {}), list(map(CaseRecord.from_json, document["cases"])))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UsageError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{file} is damaged or is not a results file: {error!r}") from None
