"""What a thread keeps on a GPU between calls, so that a small one need not allocate or clear it."""

import ctypes
import threading
from functools import cached_property
from typing import Any

import numpy as np

from .._launch.driver import cupy

_runtime = cupy.cuda.runtime
WORKSPACE_BYTES = 64 * 1024
_FLAG_BYTES = 4


class Flag:
    """An int32 that kernels set and the host reads. Each call reads it before the next begins."""

    def __init__(self) -> None:
        self._on_device = cupy.ndarray((1,), np.int32)
        self._on_host = cupy.cuda.alloc_pinned_memory(_FLAG_BYTES)
        self._value = ctypes.c_int32.from_address(self._on_host.ptr)
        self._copied = cupy.cuda.Event(disable_timing=True)
        self._is_known_clear = False

    def cleared(self, stream: int) -> int:
        """Its address."""
        address: int = self._on_device.data.ptr
        if not self._is_known_clear:
            _runtime.memsetAsync(address, 0, _FLAG_BYTES, stream)
        self._is_known_clear = False
        return address

    def start_reading(self, stream: int) -> None:
        ends = self._on_host.ptr, self._on_device.data.ptr
        _runtime.memcpyAsync(*ends, _FLAG_BYTES, _runtime.memcpyDeviceToHost, stream)
        _runtime.eventRecord(self._copied.ptr, stream)

    def is_set(self) -> bool:
        """Waits for `start_reading`, but not for what was queued after it."""
        _runtime.eventSynchronize(self._copied.ptr)
        self._is_known_clear = not self._value.value
        return not self._is_known_clear


class Scratch:
    """Its parts are made on first use, which is never during a capture."""

    @cached_property
    def flag(self) -> Flag:
        return Flag()

    @cached_property
    def workspace(self) -> Any:
        """For the default stream alone, whose order keeps one call's use from the next."""
        return cupy.ndarray((WORKSPACE_BYTES,), np.uint8)


_threads = threading.local()


def scratch_on(gpu_index: int) -> Scratch:
    return vars(_threads).setdefault(f"gpu {gpu_index}", Scratch())
