"""The xdist controller's part: briefing each worker, and giving it a GPU of its own."""

import itertools
from typing import Any

import pytest

from .briefing import Briefing

_THIS_HOST = ("localhost", "127.0.0.1")


class Workers:
    """A replaced worker gets a new id, so slots are handed out and taken back instead."""

    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._held: dict[object, tuple[str, int]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec, slot = node.gateway.spec, None
        if "CUDA_VISIBLE_DEVICES" not in spec.env:
            host = _host(spec)
            slot = next(n for n in itertools.count() if (host, n) not in self._held.values())
            self._held[node] = host, slot
        node.workerinput["bigtensor"] = self._briefing.for_worker(slot)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._held.pop(node, None)


def _host(spec: Any) -> str:
    if spec.ssh:
        host = spec.ssh.split()[-1].rpartition("@")[2]
    else:
        host = spec.socket.rpartition(":")[0] if spec.socket else spec.via or ""
    return "" if host in _THIS_HOST else host
