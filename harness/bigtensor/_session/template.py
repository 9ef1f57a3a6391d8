"""Forks children from a process that has imported torch, which takes seconds to do anew."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path

from .processes import death_pact, pytest_environment
from .settings import SOCKET_VARIABLE

_SCRIPT = Path(__file__).with_name("template_main.py")
# It began with the first child, which has imported the same and more by the time that it is lost.
_READY_SECONDS = 10
_POLL_SECONDS = 0.005


@dataclass
class Fork:
    """As much of a Popen as a child needs. Only the template can ask how its fork ended."""

    pid: int
    _template: Connection
    _code: int | None = None

    def poll(self) -> int | None:
        if self._code is None:
            try:
                self._template.send(self.pid)
                self._code = self._template.recv()
            except (EOFError, OSError):
                self._code = -signal.SIGKILL  # by its death pact with the template
        return self._code

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired("pytest", timeout)
            time.sleep(_POLL_SECONDS)
        return code


class Template:
    def __init__(self, arguments: Sequence[str], folder: Path, is_shown: bool) -> None:
        ours, theirs = socket.socketpair()
        output = None if is_shown else subprocess.DEVNULL
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", _SCRIPT, str(theirs.fileno()), SOCKET_VARIABLE, *arguments],
                cwd=folder,
                env=pytest_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                preexec_fn=death_pact(),
            )
        self._connection = Connection(ours.detach())
        self._is_ready = False

    def fork(self, socket: int, output: int | None) -> Fork | None:
        """None if the template cannot. A child can still start from nothing."""
        connection = self._connection
        try:
            self._is_ready = self._is_ready or bool(
                connection.poll(_READY_SECONDS) and connection.recv()
            )
            if self._is_ready:
                connection.send(output is not None)
                for descriptor in [socket] if output is None else [socket, output]:
                    send_handle(connection, descriptor, self._process.pid)
                return Fork(connection.recv(), connection)
        except (EOFError, OSError):
            pass
        self.stop()
        return None

    def stop(self) -> None:
        """Its forks die with it."""
        self._process.kill()
        self._process.wait()
        self._connection.close()
