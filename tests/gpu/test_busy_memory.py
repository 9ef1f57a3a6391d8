"""The wait before a timing, against real traffic on another stream."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

pytestmark = pytest.mark.gpu


def test_copies_on_another_stream_are_noticed_until_they_stop(native_backend):
    import cupy

    from bigtensor._backends.gpu.timing import wait_for_quiet_memory

    source, target = (cupy.cuda.alloc(2**30) for _ in range(2))
    stream, started, stop = cupy.cuda.Stream(non_blocking=True), Event(), Event()

    def keep_copying():
        earlier = stream.record()
        while not stop.is_set():
            for _ in range(50):
                target.copy_from_device_async(source, 2**30, stream)
            started.set()
            # One batch stays queued, so the traffic never pauses for this thread.
            earlier.synchronize()
            earlier = stream.record()
        stream.synchronize()

    assert wait_for_quiet_memory(native_backend)
    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(keep_copying)
        try:
            assert started.wait(10)
            assert not wait_for_quiet_memory(native_backend)
        finally:
            stop.set()
            copying.result()
    assert wait_for_quiet_memory(native_backend)
