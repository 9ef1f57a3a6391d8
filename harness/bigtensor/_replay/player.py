"""Plays a script on a GPU. Every call of a shipped kernel pays for `Player.play`."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._launch.driver import Gpu, cupy
from .._launch.program import Launch
from .._tensor import Tensor
from .scratch import WORKSPACE_BYTES, scratch_on
from .script import Pointer, Script

_runtime, _driver = cupy.cuda.runtime, cupy.cuda.driver
_POINTER_BYTES = 8
_BYTE = np.dtype(np.uint8)


class Player:
    """It belongs to one thread, since each call rewrites the addresses that its launches read."""

    def __init__(self, script: Script, gpu: Gpu, torch: Any) -> None:
        """`torch` is that module if a tensor of the call is its own."""
        _runtime.setDevice(gpu.index)  # the driver's calls need a context in this thread
        self._script, self._index, self._torch = script, gpu.index, torch
        passed = (value for _, values in script.launches for value in values)
        self._pointers = list(dict.fromkeys(v for v in passed if isinstance(v, Pointer)))
        self._table = (ctypes.c_uint64 * len(self._pointers))()
        self._kept: list[object] = []
        launches = [self._prepared(gpu, *each) for each in script.launches]
        self._flagging = launches[: script.flagging_launches]
        self._later = launches[script.flagging_launches :]
        self._scratch = scratch_on(gpu.index)
        self._event = cupy.cuda.Event(disable_timing=True) if torch else None

    def _prepared(
        self, gpu: Gpu, launch: Launch, values: list[bytes | Pointer]
    ) -> tuple[Callable[..., None], tuple[int, ...]]:
        """A function that takes a stream, and what it takes after that."""
        listed = (ctypes.c_uint64 * len(values))(*map(self._place, values))
        function = gpu.function(launch)
        self._kept += listed, function
        head = (function.ptr, *launch.grid, *launch.block, launch.shared_bytes)
        if launch.cooperative:
            return partial(_driver.launchCooperativeKernel, *head), (ctypes.addressof(listed),)
        return partial(_driver.launchKernel, *head), (ctypes.addressof(listed), 0)

    def _place(self, value: bytes | Pointer) -> int:
        if isinstance(value, Pointer):
            return ctypes.addressof(self._table) + _POINTER_BYTES * self._pointers.index(value)
        constant = ctypes.create_string_buffer(value)
        self._kept.append(constant)
        return ctypes.addressof(constant)

    def play(self, arrays: list[Any], addresses: list[int]) -> Any:
        """Results are CuPy's, so the launches are ordered with its stream as well as torch's."""
        stream = cupys = cupy.cuda.get_current_stream(self._index).ptr
        if self._torch:
            stream = self._torch._C._cuda_getCurrentRawStream(self._index)
        if stream == cupys or _is_capturing(cupys):
            return self._run(arrays, addresses, cupys, cupy.ndarray)
        if _is_capturing(stream):
            return self._run(arrays, addresses, stream, self._from_graphs_pool)
        self._order(cupys, stream)
        try:
            return self._run(arrays, addresses, stream, cupy.ndarray)
        finally:
            self._order(stream, cupys)

    def _run(
        self, arrays: list[Any], addresses: list[int], stream: int, allocate: Callable[..., Any]
    ) -> Any:
        script = self._script
        for tensor in script.allocated:
            arrays.append(allocate(tensor.shape, tensor.dtype))
            addresses.append(arrays[-1].data.ptr)
        if stream == 0 and 0 < script.workspace_bytes <= WORKSPACE_BYTES:
            arrays.append(self._scratch.workspace)
        elif script.workspace_bytes:
            arrays.append(allocate((script.workspace_bytes,), _BYTE))
        flag = self._scratch.flag if script.refusal and not _is_capturing(stream) else None
        addresses.append(arrays[-1].data.ptr if script.workspace_bytes else 0)
        addresses.append(flag.cleared(stream) if flag else 0)
        for (slot, offset), size in script.zeroed:
            _runtime.memsetAsync(addresses[slot] + offset, 0, size, stream)
        self._table[:] = [addresses[slot] + offset for slot, offset in self._pointers]
        for launch, tail in self._flagging:
            launch(stream, *tail)
        if flag:
            flag.start_reading(stream)
        for launch, tail in self._later:
            launch(stream, *tail)
        if flag and flag.is_set():
            raise ValueError(script.refusal)
        results = [self._native(arrays[slot], tensor) for slot, tensor in script.results]
        return tuple(results) if script.returns_tuple else results[0]

    def _order(self, earlier: int, later: int) -> None:
        assert self._event
        _runtime.eventRecord(self._event.ptr, earlier)
        _runtime.streamWaitEvent(later, self._event.ptr)

    def _from_graphs_pool(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """torch keeps what it allocates during a capture for as long as the graph lives."""
        kind = getattr(self._torch, dtype.name)
        owner = self._torch.empty(shape, dtype=kind, device=f"cuda:{self._index}")
        return self._view(owner, shape, dtype)

    def _native(self, array: Any, tensor: Tensor) -> Any:
        if array.__class__ is cupy.ndarray:
            return array
        return self._view(array, tensor.shape, tensor.dtype)

    def _view(self, owner: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        memory = cupy.cuda.UnownedMemory(owner.data_ptr(), owner.nbytes, owner, self._index)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def _is_capturing(stream: int) -> bool:
    """The default stream cannot be captured, and asking it during a capture is an error."""
    return stream != 0 and _runtime.streamIsCapturing(stream)
