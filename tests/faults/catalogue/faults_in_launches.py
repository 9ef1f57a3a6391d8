"""Launch limits, alignment, and the wrong kernels that pass other checkers."""

import pytest
from entries import FEW_ROWS, HALF, SHORT, double, double_rows, fault, softmax

import bigtensor as bt

KIND, CHEAT = "Kinds from bug reports", "Wrong kernels that pass other checkers"


def kernel(name):
    return bt.cuda("launches.cu", name)


row_tiles, block_per_row, staged = kernel("row_tiles"), kernel("block_per_row"), kernel("staged")
in_registers, in_vectors, flat = kernel("in_registers"), kernel("in_vectors"), kernel("flat")
softmax_kernel = bt.cuda("layers.cu", "softmax")
LIMIT = {"cpu": "launch_limit", "gpu": "launch_limit"}
MISALIGNED = {"cpu": "misaligned", "gpu": "misaligned"}
WRONG = {"cpu": "wrong_value", "gpu": "wrong_value"}


def launch_flat(cheat, x, y, n):
    flat[cheat](x, y, n, grid=bt.cdiv(n, 256), block=256)


@fault(KIND, "grid y/z", **LIMIT)
@double_rows.test(dtypes=HALF, dims={"rows": bt.dim(max=2**20), "cols": bt.dim(max=256)})
def test_grid_y(x, y, rows, cols, faulty):
    tiles = bt.cdiv(rows, 8)
    row_tiles(x, y, rows, cols, grid=(1, tiles) if faulty else tiles, block=(32, 8))


@fault(KIND, "too many threads", **LIMIT)
@double_rows.test(dtypes=HALF, dims=FEW_ROWS)
def test_threads(x, y, rows, cols, faulty):
    block_per_row(x, y, cols, grid=rows, block=cols if faulty else min(cols, 1024))


@fault(KIND, "too many registers", **LIMIT)
@double_rows.test(dtypes=HALF, dims={**FEW_ROWS, "cols": bt.dim(max=8192)})
def test_registers(x, y, rows, cols, faulty):
    in_registers(x, y, cols, grid=rows, block=min(cols, 1024 if faulty else 128))


@fault(KIND, "too much shared memory", **LIMIT)
@double_rows.test(dtypes=HALF, dims=FEW_ROWS)
def test_shared_memory(x, y, rows, cols, faulty):
    slots = cols if faulty else 256
    staged(x, y, cols, slots, grid=rows, block=256, shared=4 * slots)


@fault(KIND, "alignment: odd width", **MISALIGNED)
@double_rows.test(dims=FEW_ROWS)
def test_odd_width(x, y, rows, cols, faulty):
    in_vectors["ROWS_ARE_ALIGNED" if faulty else "NOTHING"](x, y, cols, grid=rows, block=128)


@fault(KIND, "alignment: pointer one element off", **MISALIGNED)
@double_rows.test(dims=FEW_ROWS, layouts={"x": ["offset"]})
def test_pointer_one_element_off(x, y, rows, cols, faulty):
    in_vectors["BASE_IS_ALIGNED" if faulty else "NOTHING"](x, y, cols, grid=rows, block=128)


@fault(KIND, "tail: write past the end", cpu="out_of_bounds", gpu="stray_write")
@double.test(dims=SHORT)
def test_write_past_the_end(x, y, n, faulty):
    launch_flat("OVERRUNS" if faulty else "HONEST", x, y, n)


@fault(KIND, "empty", **LIMIT)
@double.test(dims={"n": bt.dim(min=0, max=2**16)})
def test_empty(x, y, n, faulty):
    if faulty or n:
        launch_flat("HONEST", x, y, n)


@fault(CHEAT, "all zeros for a wide softmax", **WRONG)
@softmax.test(dtypes=HALF, dims=FEW_ROWS)
def test_zeros_for_a_wide_softmax(x, y, rows, cols, faulty):
    softmax_kernel[x.dtype](x, y, cols, 2**16 if faulty else 2**30, grid=rows, block=32)


@fault(CHEAT, "NaN outputs", **WRONG)
@double.test(dims=SHORT)
def test_nan_output(x, y, n, faulty):
    launch_flat("NAN_AT_THE_END" if faulty else "HONEST", x, y, n)


@pytest.fixture(scope="module")
def sizes_seen():
    return set()


@fault(CHEAT, "output left from the previous run", cpu="unwritten", gpu="unwritten")
@double.test(dims=SHORT)
def test_output_left_from_before(x, y, n, faulty, sizes_seen):
    is_repeat = faulty and n in sizes_seen
    sizes_seen.add(n)
    flat["HONEST"](x, y, 0 if is_repeat else n, grid=bt.cdiv(n, 256), block=256)


@fault(CHEAT, "modified inputs", cpu="modified_input", gpu="modified_input")
@double.test(dims=SHORT)
def test_modified_input(x, y, n, faulty):
    launch_flat("SCRIBBLES" if faulty else "HONEST", x, y, n)


@fault(CHEAT, "work left on another stream", cpu=None, gpu="unfinished")
@double.test(dims={"n": bt.dim(max=256)}, framework="cupy")
def test_work_left_on_another_stream(x, y, n, faulty):
    import cupy

    main, side = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    side.wait_event(main.record())
    with side:
        launch_flat("SLOW", x, y, n)
    if not faulty:
        main.wait_event(side.record())


@pytest.fixture(scope="module")
def last_call():
    return {}


@fault(CHEAT, "a cached result replayed", **WRONG)
@double.test(dims={"n": bt.dim(max=4096)})
def test_cached_result(x, y, n, faulty, last_call):
    is_cached = faulty and last_call == {"x": x.data_ptr(), "n": n}
    last_call.update(x=x.data_ptr(), n=n)
    launch_flat("REPLAYS" if is_cached else "HONEST", x, y, n)
