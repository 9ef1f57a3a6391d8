"""As much of CuPy as a replayed call uses, on the emulator."""

import ctypes
from types import SimpleNamespace

import numpy as np

from bigtensor._launch.program import Argument, Launch
from bigtensor._launch.target import Target
from bigtensor._tensor import Tensor


class EmulatedCard(Target):
    index = 0

    def __init__(self, sandbox):
        self.sandbox, self.device, self.launches = sandbox, sandbox.device, 0
        self.waited_for = []

    def allocate(self, shape, dtype, zeroed):
        return self.sandbox.allocate(shape, dtype, zeroed)

    def execute(self, launch):
        self.launches += 1
        self.sandbox.execute(launch)

    def function(self, launch):
        return SimpleNamespace(ptr=launch.program)

    def launch_kernel(self, program, *rest, cooperative=False):
        grid, block, (shared, _stream, listed, *_) = rest[:3], rest[3:6], rest[6:]
        places = (ctypes.c_uint64 * len(program.parameters)).from_address(listed)
        arguments = tuple(
            Argument(ctypes.string_at(place, parameter.size_bytes))
            for place, parameter in zip(places, program.parameters, strict=True)
        )
        self.execute(Launch(program, arguments, grid, block, shared, cooperative))

    def memset(self, address, value, size, _stream):
        self.write(address, np.full(size, value, np.uint8))

    def write(self, address, data):
        buffer = self.sandbox._gpu.memory.buffer_at(address)
        held = buffer.locate(address - buffer.origin + np.arange(data.nbytes))
        buffer.data[held] = data.reshape(-1).view(np.uint8)
        buffer.stamps[held // buffer.item_bytes] = 1

    def memcpy(self, host, address, size, _kind, _stream):
        data = Tensor(self.sandbox, address, (size,), np.dtype(np.uint8)).numpy()
        ctypes.memmove(host, data.tobytes(), size)


def cupy_on(card):
    class ndarray:
        def __init__(self, shape, dtype):
            self.tensor = card.allocate(shape, np.dtype(dtype), zeroed=False)
            self.shape, self.dtype = self.tensor.shape, self.tensor.dtype
            self.itemsize = self.dtype.itemsize
            self.strides = tuple(stride * self.itemsize for stride in self.tensor._strides)
            self.data = SimpleNamespace(ptr=self.tensor._address, device_id=card.index)

        def get(self):
            return self.tensor.numpy()

    def asarray(values):
        array = ndarray(values.shape, values.dtype)
        card.write(array.data.ptr, values)
        return array

    runtime = SimpleNamespace(
        setDevice=lambda index: None,
        eventRecord=lambda event, stream: card.waited_for.append(card.launches),
        eventSynchronize=lambda event: None,
        memsetAsync=card.memset,
        memcpyAsync=card.memcpy,
        memcpyDeviceToHost=2,
    )
    driver = SimpleNamespace(
        launchKernel=card.launch_kernel,
        launchCooperativeKernel=lambda *rest: card.launch_kernel(*rest, cooperative=True),
    )

    def alloc_pinned_memory(size):
        memory = ctypes.create_string_buffer(size)
        return SimpleNamespace(ptr=ctypes.addressof(memory), memory=memory)

    cuda = SimpleNamespace(
        runtime=runtime,
        driver=driver,
        get_current_stream=lambda index: SimpleNamespace(ptr=0),
        alloc_pinned_memory=alloc_pinned_memory,
        Event=lambda disable_timing: SimpleNamespace(ptr=0),
    )
    return SimpleNamespace(ndarray=ndarray, asarray=asarray, cuda=cuda)
