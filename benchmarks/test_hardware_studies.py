"""One kernel under different conditions: the fit of its grid, the cache, and other streams."""

from pathlib import Path

import pytest
from workloads import layer, timed

import bigtensor as bt
from bigtensor_kernels import fully_connected, reduce
from bigtensor_kernels.fully_connected import operations as fully_connected_operations
from bigtensor_kernels.reduce._variants import UNTUNED
from bigtensor_kernels.reduce.operations import flat_sum

vectorised = bt.cuda(Path(reduce.__file__).with_name("vectorised.cu"), "reduce_vectorised")

LAUNCHES = 8


@pytest.mark.parametrize("extra_blocks", [0, 1], ids=["one_wave", "one_block_more"])
@timed(flat_sum, [{"dtype": "float32", "length": 2**28}], study="waves")
def test_waves(x, y, length, extra_blocks):
    kernel, block = vectorised[x.dtype, "float32", "Sum", *UNTUNED], UNTUNED.block_threads
    grid = kernel.resident_blocks(block) * bt.device().sm_count + extra_blocks
    piece_cols = bt.cdiv(length, grid * 32) * 32  # whole cache lines
    partials = bt.empty(grid)
    kernel(x, partials, 1, length, grid, piece_cols, grid=grid, block=block)
    reduce.sum(partials, out=y)


# 16 MiB of weights, which a data-centre card's L2 can hold.
@timed(
    fully_connected_operations.forward,
    [{**layer(2048, 2048), "cache": state, "label": state} for state in ("cold", "warm")],
    study="L2 cache",
)
def test_cache(w, x, out):
    fully_connected.forward(w, x, activation="tanh", out=out)


@pytest.fixture(scope="module", params=[1, LAUNCHES], ids=["one_stream", "eight_streams"])
def streams(request):
    cuda = pytest.importorskip("cupy").cuda
    return [cuda.Stream(non_blocking=True) for _ in range(request.param)]


def forward_in_slices(w, x, out, streams, variant):
    """Independent launches on slices of the outputs, forked from the current stream and joined."""
    import cupy

    current, rows = cupy.cuda.get_current_stream(), bt.cdiv(out.size, LAUNCHES)
    ready = current.record()
    for stream in streams:
        stream.wait_event(ready)
    for launch in range(LAUNCHES):
        own = slice(launch * rows, (launch + 1) * rows)
        with streams[launch % len(streams)]:
            fully_connected.forward(w[own], x, activation="tanh", out=out[own], variant=variant)
    for stream in streams:
        current.wait_event(stream.record())


# Each launch is 64 blocks, which leave most of the GPU to the others.
@timed(fully_connected_operations.forward, [layer(512, 2**17)], study="streams, partial waves")
def test_streams_with_room(w, x, out, streams):
    forward_in_slices(w, x, out, streams, "block_per_output")


# Each launch fills the GPU, so the others can only compete for its memory and cache.
@timed(fully_connected_operations.forward, [layer(32768, 4096)], study="streams, whole waves")
def test_streams_without_room(w, x, out, streams):
    forward_in_slices(w, x, out, streams, None)
