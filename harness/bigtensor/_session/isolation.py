"""Runs cases in a child pytest, which is replaced when a kernel poisons, hangs or kills it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import IO, Any

import pytest

from .._declare.operation import Operation
from .._inputs.problem import Problem
from .._records import Finding
from .child import Progress
from .settings import SOCKET_VARIABLE

_EXIT_SECONDS = 20


@dataclass
class Loss:
    """A child that died or was killed in the middle of an item."""

    finding: Finding
    progress: Progress | None

    def problem_for(self, planned: Problem, op: Operation) -> Problem:
        """What was running, which for a searching case is not what was planned."""
        if self.progress is None:
            return planned
        choices = {repr(params): params for params in op.param_choices}
        params = choices.get(self.progress.params, planned.params)
        return replace(self.progress.problem, params=params)


class _Worker:
    def __init__(self, config: pytest.Config) -> None:
        ours, theirs = socket.socketpair()
        self.output: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
        environment[SOCKET_VARIABLE] = str(theirs.fileno())
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        shown = config.getoption("capture") == "no"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pytest", *map(str, config.invocation_params.args)],
                cwd=config.invocation_params.dir,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=None if shown else self.output,
                stderr=None if shown else self.output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())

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
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._worker: _Worker | None = None
        self._is_busy = False

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> Loss | None:
        """Reports the item as the child ran it, or says how the child was lost."""
        worker = self._worker = self._worker or _Worker(self._config)
        progress: Progress | None = None
        self._is_busy = True
        try:
            worker.connection.send((item.nodeid, nextitem.nodeid if nextitem else None))
            while worker.connection.poll(progress.seconds if progress else None):
                message = worker.connection.recv()
                if not isinstance(message, Progress):
                    self._finish(item, nextitem, message)
                    return None
                progress = message
        except (EOFError, OSError):
            self._worker = None
            message = f"the process running the case {worker.end(_EXIT_SECONDS)}"
            return Loss(Finding("crash", message), progress)
        self.stop()
        assert progress is not None
        message = f"{progress.step} did not finish within {progress.seconds:.3g} s"
        cause = "a loop whose 32-bit counter wraps before it reaches its bound, or a deadlock"
        return Loss(Finding("timeout", message, cause), progress)

    def _finish(self, item: pytest.Item, nextitem: pytest.Item | None, done: Any) -> None:
        self._is_busy = False
        if done.is_spent:
            self.stop()
        hook = item.ihook
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for data in done.reports:
            report = hook.pytest_report_from_serializable(config=self._config, data=data)
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        # An earlier item that ran in this process left its module set up for this one.
        item.session._setupstate.teardown_exact(nextitem)

    def stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.end(0 if self._is_busy else _EXIT_SECONDS)
