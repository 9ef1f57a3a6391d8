"""Runs a small case again under NVIDIA's compute-sanitizer."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._launch.sources import source_line
from .._records import Finding, Kind, Outcome
from .processes import PYTEST_COMMAND, death_pact, pytest_environment
from .settings import SANITIZED_VARIABLE

TOOLS = ("memcheck", "racecheck")
_KINDS: dict[str, Kind] = {"misaligned": "misaligned", "Race reported": "race"}
_REPORT = re.compile(r"={9} (?:Error: )?((?:Invalid __|Race reported).*(?:\n=+ {2,}.*){0,3})", re.M)
_PLACE = re.compile(r" in (\S+):(\d+)")


def find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "bin"
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def sanitize(outcome: Outcome, replay: Sequence[str], folder: Path, seconds: float) -> None:
    """Adds to a passing outcome what each tool finds when pytest is run with `replay`."""
    names = {re.split(r"[<\[]", each.kernel)[0].rpartition("::")[2] for each in outcome.launches}
    # Unfiltered, the harness's own kernels would be instrumented too.
    filters = [word for name in sorted(names) for word in ("--kernel-name", f"kns={name}")]
    for tool in TOOLS:
        status, log = _run([f"--tool={tool}", *filters], replay, folder, seconds)
        if report := _REPORT.search(log):
            outcome.verdict, outcome.findings = "failed", [_finding(tool, report[1])]
            return
        if status != 0:
            ending = "ran out of time" if status is None else f"exited with {status}"
            last = " ".join(log.split())[-300:]
            outcome.verdict = "not_reached"
            outcome.reason = f"compute-sanitizer's {tool} {ending}: {last}"
            return


def _run(
    options: Sequence[str], replay: Sequence[str], folder: Path, seconds: float
) -> tuple[int | None, str]:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        command = [str(find_sanitizer()), *options, "--report-api-errors=no", *PYTEST_COMMAND]
        own = [f"--bt-report={scratch}", "--bt-isolate=never", "--bt-shard=1/1", "-q"]
        own += ["-p", "bigtensor.plugin"]  # in a checkout that is not installed, nothing else would
        try:
            status = subprocess.run(
                [*command, *replay, *own],
                cwd=folder,
                env={**pytest_environment(), SANITIZED_VARIABLE: "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=seconds,
                preexec_fn=death_pact(),
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
        log.seek(0)
        return status, log.read(2**20).decode(errors="replace")


def _finding(tool: str, report: str) -> Finding:
    text = " ".join(re.sub(r"(?m)^=+", "", report).split())
    kind: Kind = next((kind for word, kind in _KINDS.items() if word in text), "out_of_bounds")
    finding = Finding(kind, f"compute-sanitizer's {tool}: {text}")
    if place := _PLACE.search(text):
        finding.file, finding.line = place[1], int(place[2])
        finding.source = source_line(finding.file, finding.line)
    return finding
