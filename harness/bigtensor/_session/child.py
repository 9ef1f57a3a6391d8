"""The child's side of isolation: a pytest with the parent's arguments that runs what it is told."""

import os
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

from .briefing import Briefing
from .events import TERMS, UNFINISHED, ItemDone, Listed, ListItems, RunItem, Terms
from .planned import planned_for
from .processes import death_pact
from .pytest_internals import run_unlogged, tear_down_for
from .remote import listed

# The parent alone distributes work and writes files.
_PARENT_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("xmlpath", "basetemp", "log_file", "benchmark_json", "benchmark_save")),
    **dict.fromkeys(("benchmark_autosave", "benchmark_compare", "benchmark_compare_fail")),
    **dict.fromkeys(("lf", "cacheclear", "distload", "usepdb"), False),
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset"), False),
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "verbose": -2,
    "no_summary": True,
}


def bind_to_parent(config: pytest.Config) -> None:
    death_pact()()
    for name, value in _PARENT_OPTIONS.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)


def _import_gpu_libraries(items: Iterable[pytest.Item]) -> None:
    """A spare does this while it waits. If one cannot be imported, the first case will say so."""
    plans = filter(None, map(planned_for, items))
    frameworks = filter(None, {planned.space.attachment.framework for planned in plans})
    for module in ("bigtensor._backends.gpu.backend", "cuda.bindings.driver", *frameworks):
        with suppress(Exception):
            import_module(module)


class Child:
    def __init__(self, config: pytest.Config, socket: int) -> None:
        bind_to_parent(config)
        os.set_inheritable(socket, False)
        self._connection = Connection(socket)
        self.briefing: Briefing = self._connection.recv()
        self._reports: list[pytest.TestReport] = []
        self._not_collected: dict[Path, str] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if not report.passed:
            said = report.longrepr[2] if report.skipped else report.longreprtext.splitlines()[-1]
            self._not_collected[collector.path] = said.removeprefix("E ").strip()
        return report

    def _list(self, session: pytest.Session, file: Path) -> list[Listed] | str:
        return self._not_collected.get(file) or [
            listed(item) for item in session.items if item.path == file
        ]

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        """pytest-rerunfailures takes the items that it may repeat, and logs each attempt."""
        self._reports = []
        reruns = item.config.pluginmanager.get_plugin("rerunfailures")
        if reruns and reruns.pytest_runtest_protocol(item=item, nextitem=nextitem):
            return self._reports
        return run_unlogged(item, nextitem)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """The parent shows the progress."""
        return "", "", ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, items = session.config, {item.nodeid: item for item in session.items}
        execution: Any = config.pluginmanager.get_plugin("bigtensor-execution")
        if execution and execution.choice.name == "gpu":
            _import_gpu_libraries(session.items)
        while True:
            try:
                order: RunItem | ListItems = self._connection.recv()
            except EOFError:
                return True
            if isinstance(order, ListItems):
                self._connection.send(self._list(session, order.file))
                continue
            if (item := items.get(order.nodeid)) is None:
                print(f"{order.nodeid} was not collected again; ids must not vary", file=sys.stderr)
                return True
            item.stash[TERMS] = Terms(
                order.limits, self._connection.send, None, order.fatal_sizes, order.unfinished
            )
            followed = execution.followed if execution else {}
            followed |= order.followed
            tear_down_for(session, item)  # the parent may have run the items between
            data = [
                config.hook.pytest_report_to_serializable(config=config, report=report)
                for report in self._run(item, items.get(order.next_nodeid or ""))
            ]
            is_spent = bool(execution and execution.is_spent)
            unfinished = item.stash.get(UNFINISHED, None)
            self._connection.send(ItemDone(data, is_spent, dict(followed), unfinished))
            if is_spent:
                os._exit(0)  # the libraries' exit handlers would only trip over the dead context
