"""Collects the records of a run, in the one process that writes its report."""

import platform
import subprocess
import time
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pytest

from .._records import CaseRecord
from .._report.results import RESULTS_FILE, Results, save_results
from .._report.terminal import summary_lines
from .settings import Settings

_PACKAGES = ("pytest-bigtensor", "pytest", "numpy", "nvidia-cuda-nvrtc", "torch", "triton")


class Reporting:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._settings = settings
        self._is_writer = not (
            hasattr(config, "workerinput") or config.pluginmanager.has_plugin("bigtensor-child")
        )
        self._started = time.monotonic()
        self._results = Results()
        self._problems: list[str] = []
        self._closing_lines: list[str] = []
        if self._is_writer:
            self._results.run = _run_facts(config, settings)
            try:
                settings.report.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"--bt-report: cannot create {settings.report}: {error.strerror}"
                pytest.exit(message, pytest.ExitCode.USAGE_ERROR)

    @classmethod
    def of(cls, config: pytest.Config, settings: Settings) -> "Reporting":
        existing = config.pluginmanager.get_plugin("bigtensor-reporting")
        if isinstance(existing, cls):
            return existing
        reporting = cls(config, settings)
        config.pluginmanager.register(reporting, "bigtensor-reporting")
        return reporting

    def add(self, report: Any) -> None:
        self._results.run |= report.bigtensor["run"]
        if "case" in report.bigtensor:
            self._results.cases.append(CaseRecord.from_json(report.bigtensor["case"]))
        if "error" in report.bigtensor:
            self._results.run.setdefault("errors", {})[report.nodeid] = report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        """A fault in the reference or the set-up is an error, not the kernel's failure."""
        return ("error", "E", "ERROR") if "error" in getattr(report, "bigtensor", ()) else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._is_writer:
            return
        results = self._results
        results.run["seconds"] = round(time.monotonic() - self._started, 1)
        if not any(case.verdict != "not_reached" for case in results.cases):
            self._problems.append("nothing was verified or probed, so this run cannot pass")
        status = session.exitstatus or (pytest.ExitCode.TESTS_FAILED if self._problems else 0)
        results.run["exit_status"] = int(status)
        self._write_report()
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write_report(self) -> None:
        from .._report.publish import PAGE_FILE, publish

        folder = self._settings.report
        try:
            save_results(self._results, folder)
            self._closing_lines.append(f"results: {folder / RESULTS_FILE}")
            self._closing_lines += publish(self._results, folder)
            self._closing_lines.append(f"report: {folder / PAGE_FILE}")
        except OSError as error:
            self._problems.append(f"cannot write to {folder}: {error.strerror}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        run, write = self._results.run, terminalreporter.write_line
        device = run.get("device", {}).get("name")
        terminalreporter.section(f"bigtensor on {device}" if device else "bigtensor")
        for line in summary_lines(self._results.cases) if self._results.cases else ():
            write(line)
        for note in run.get("notes", ()):
            write(note)
        for problem in self._problems:
            write(problem, red=True)
        for line in self._closing_lines:
            write(line)


def _run_facts(config: pytest.Config, settings: Settings) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "profile": settings.profile,
        "seed": settings.seed,
        "strict": settings.strict,
        "commit": _commit(config),
        "versions": versions,
    }


def _commit(config: pytest.Config) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        found = subprocess.run(command, cwd=config.rootpath, capture_output=True, text=True)
    except OSError:
        return None
    return found.stdout.strip() or None
