"""Runs cases in a child pytest, which is replaced when a kernel poisons, hangs or kills it."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO

import pytest

from .._records import Finding
from .._run.runner import Followed
from .._run.watch import Step, StepBegun, TimeLimits
from .briefing import Briefing
from .events import ChildLost, ItemDone, Listed, ListItems, RunItem
from .processes import PYTEST_COMMAND, pytest_environment
from .pytest_internals import tear_down_for
from .settings import SOCKET_VARIABLE
from .template import Template

_EXIT_SECONDS = 20
# A longer wait overflows poll().
_LONGEST_WAIT_SECONDS = 10**6
_MOST_SPARES = 4


class OutOfTime(Exception):
    """The run's budget ended in the middle of a case."""


class _ChildProcess:
    def __init__(
        self, config: pytest.Config, briefing: Briefing, stands_in: int, template: Template | None
    ) -> None:
        ours, theirs = socket.socketpair()
        self.output: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {**pytest_environment(stands_in), SOCKET_VARIABLE: str(theirs.fileno())}
        output = None if _is_shown(config) else self.output.fileno()
        with theirs:
            fork = template.fork(theirs.fileno(), output) if template else None
            self.process = fork or subprocess.Popen(
                [*PYTEST_COMMAND, *same_arguments(config)],
                cwd=config.invocation_params.dir,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())
        with contextlib.suppress(OSError):  # a child that died at once is noticed on first use
            self.connection.send(briefing.for_child())

    def end(self, patience_seconds: float) -> str:
        """Says how it ended."""
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience_seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        code = self.process.wait()
        self.output.seek(max(0, self.output.seek(0, os.SEEK_END) - 1500))
        with self.output:
            tail = self.output.read().decode(errors="replace").strip()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        return f"{how}; its last output:\n{tail}" if tail else how


class Isolation:
    """Once a child has been lost, others start ahead of need. They make no CUDA context."""

    def __init__(self, config: pytest.Config, briefing: Briefing, stands_in: int = False) -> None:
        self._config = config
        self._start = partial(_ChildProcess, config, briefing, stands_in)
        self._child: _ChildProcess | None = None
        self._spares: list[_ChildProcess] = []
        self.uses_torch = False
        self._template: Template | None = None
        self._next_is_a_replacement = False
        self._followed: dict[str, Followed] = {}
        self._is_busy = False

    def start_early(self) -> None:
        """Lets the first child collect while this process does."""
        self._spares.append(self._start(None))

    def _next_child(self) -> _ChildProcess:
        """Crashes come in runs, so the spares all start together and are waited for once."""
        affordable = max(1, min(_MOST_SPARES, (os.cpu_count() or 1) // 4))
        # A spare that was killed as it waited must not be blamed on a case.
        for dead in [spare for spare in self._spares if spare.process.poll() is not None]:
            self._spares.remove(dead)
            dead.end(0)
        while len(self._spares) <= (affordable if self._next_is_a_replacement else 0):
            self._spares.append(self._start(self._template))
        if self.uses_torch and not self._next_is_a_replacement:
            config, folder = self._config, self._config.invocation_params.dir
            self._template = Template(same_arguments(config), folder, _is_shown(config))
        self._next_is_a_replacement = True
        return self._spares.pop(0)

    def run(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        limits: TimeLimits,
        fatal_sizes: dict[str, str] | None = None,
    ) -> ChildLost | None:
        """Reports the item as the child ran it, or says how the child was lost."""
        next_id = nextitem.nodeid if nextitem else None
        order = RunItem(item.nodeid, next_id, limits, fatal_sizes or {}, self._followed)
        done = self._ask(order)
        if isinstance(done, ChildLost):
            return done
        self._report(item, nextitem, self._followed_to_its_end(order, done))
        return None

    def list_items(self, file: Path) -> list[Listed] | str:
        """Those that the child has collected and selected, or why it has none."""
        child = self._child = self._child or self._next_child()
        try:
            child.connection.send(ListItems(file))
            return child.connection.recv()
        except (EOFError, OSError):
            self._child = None
            return f"its process {child.end(_EXIT_SECONDS)}"

    def _followed_to_its_end(self, order: RunItem, first: ItemDone) -> ItemDone:
        """New children take up an envelope. Whatever becomes of them, the failure stands."""
        done = first
        with contextlib.suppress(OutOfTime):
            while done.unfinished:
                later = self._ask(replace(order, unfinished=done.unfinished))
                if isinstance(later, ChildLost) or _outcomes(later) != _outcomes(first):
                    break
                done = later
        for report, original in zip(done.reports, first.reports, strict=True):
            report["sections"] = original["sections"]
        return done

    def _ask(self, order: RunItem) -> ItemDone | ChildLost:
        limits = order.limits
        child = self._child = self._child or self._next_child()
        begun: StepBegun | None = None
        self._is_busy = True
        try:
            child.connection.send(order)
            while child.connection.poll(_patience(begun, limits)):
                message = child.connection.recv()
                if isinstance(message, ItemDone):
                    self._is_busy = False
                    self._followed |= message.followed
                    if message.is_spent:
                        self._retire()
                    return message
                begun = message
                if time.monotonic() >= limits.deadline:
                    break
        except (EOFError, OSError):
            self._child = None
            message = f"the process running the case {child.end(_EXIT_SECONDS)}"
            return ChildLost(Finding("crash", message), begun)
        self._retire()
        if begun is None or time.monotonic() >= limits.deadline:
            raise OutOfTime
        message = f"{begun.step.value} did not finish within {begun.seconds:.3g} s"
        cause = "a loop whose 32-bit counter wraps before it reaches its bound, or a deadlock"
        if begun.step in (Step.INPUTS, Step.CHECKING):
            cause = "a slow reference or derived input, not the kernel; raise --bt-timeout"
        return ChildLost(Finding("timeout", message, cause), begun)

    def _report(self, item: pytest.Item, nextitem: pytest.Item | None, done: ItemDone) -> None:
        hook = item.ihook
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for data in done.reports:
            report = hook.pytest_report_from_serializable(config=self._config, data=data)
            if hasattr(report, "rerun"):
                vars(item)["execution_count"] = report.rerun + 1  # which --fail-on-flaky reads
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        # An earlier item that ran in this process left its module set up for this one.
        tear_down_for(item.session, nextitem)

    def stop(self) -> None:
        self._next_is_a_replacement = False
        while self._spares:
            self._spares.pop().end(0)
        self._retire()
        if self._template:
            self._template.stop()
            self._template = None

    def _retire(self) -> None:
        child, self._child = self._child, None
        if child:
            child.end(0 if self._is_busy else _EXIT_SECONDS)


def _is_shown(config: pytest.Config) -> bool:
    return config.getoption("capture") == "no"


def _outcomes(done: ItemDone) -> list[str]:
    return [report["outcome"] for report in done.reports]


def same_arguments(config: pytest.Config) -> list[str]:
    """pytest finds its root from the arguments that are paths, and this run has made new ones."""
    ini = [f"--config-file={config.inipath}"] if config.inipath else []
    return [f"--rootdir={config.rootpath}", *ini, *map(str, config.invocation_params.args)]


def _patience(begun: StepBegun | None, limits: TimeLimits) -> float:
    step_seconds = begun.seconds if begun else _LONGEST_WAIT_SECONDS
    return max(0, min(step_seconds, limits.deadline - time.monotonic(), _LONGEST_WAIT_SECONDS))
