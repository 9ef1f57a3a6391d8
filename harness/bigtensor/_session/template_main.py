"""A script that imports torch, then forks a pytest whenever it is asked to.

It runs no conftest and no test module, which could start threads or CUDA that a fork would break.
Nor does it import bigtensor: pytest warns of a plugin that was imported before it.
"""

import contextlib
import ctypes
import os
import runpy
import sys
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

_CUDA_ERROR_NOT_INITIALIZED = 3


def _cuda_has_started() -> bool:
    with contextlib.suppress(OSError):  # there is no driver
        status = ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p()))
        return status != _CUDA_ERROR_NOT_INITIALIZED
    return False


def _serve(parent: Connection, socket_variable: str) -> None:
    """Returns in each fork. A request is a fork's pid, or whether a new one has its own output."""
    while True:
        request = parent.recv()
        if not isinstance(request, bool):
            has_ended, status = os.waitpid(request, os.WNOHANG)
            parent.send(os.waitstatus_to_exitcode(status) if has_ended else None)
            continue
        socket, *outputs = [recv_handle(parent) for _ in range(1 + request)]
        if os.fork() == 0:
            break
        for descriptor in (socket, *outputs):
            os.close(descriptor)
    os.setsid()
    os.environ[socket_variable] = str(socket)
    for output in outputs:
        os.dup2(output, sys.stdout.fileno())
        os.dup2(output, sys.stderr.fileno())
        os.close(output)
    parent.send(os.getpid())


def main() -> None:
    descriptor, socket_variable, *sys.argv[1:] = sys.argv[1:]
    with Connection(int(descriptor)) as parent:
        import_module("pytest")
        import_module("torch")
        if _cuda_has_started():
            return
        parent.send("ready")
        _serve(parent, socket_variable)
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
