"""Kinds of fault from public bug reports: sizes and offsets that outgrow 32 bits."""

from entries import HALF, INT_MAX, ROWS, WRAPPED, blocks_for, double, double_rows, fault

import bigtensor as bt

KIND = "Kinds from bug reports"


def kernel(name):
    return bt.cuda("offsets.cu", name)


rows_kernel, sized, outer_kernel = kernel("double_rows"), kernel("sized"), kernel("outer")
widened_late, by_bytes = kernel("widened_late"), kernel("by_bytes")
strided_loop, count_tiles = kernel("strided_loop"), kernel("count_tiles")
rounded_up, with_strides = kernel("rounded_up"), kernel("with_strides")
gather_kernel, shared_start = kernel("gather"), kernel("shared_start")
FITS_INT = {"n": bt.dim(max=INT_MAX)}


@fault(KIND, "signed row times stride", cpu="overflow", gpu=WRAPPED)
@double_rows.test(dtypes=HALF, dims=ROWS)
def test_signed_row_times_stride(x, y, rows, cols, faulty):
    rows_kernel["int" if faulty else "int64"](x, y, rows, cols, grid=blocks_for(rows), block=64)


@fault(KIND, "unsigned wrap", cpu="overflow", gpu="unwritten")
@double_rows.test(dtypes=HALF, dims=ROWS)
def test_unsigned_wrap(x, y, rows, cols, faulty):
    rows_kernel["uint32" if faulty else "uint64"](x, y, rows, cols, grid=blocks_for(rows), block=64)


@fault(KIND, "widened after the multiply", cpu="overflow", gpu="unwritten")
@double.test(dtypes=HALF)
def test_widened_after_the_multiply(x, y, n, faulty):
    widened_late[faulty](x, y, n, grid=bt.cdiv(n, 256), block=256)


@fault(KIND, "byte offset", cpu="overflow", gpu="unwritten")
@double.test(dtypes=["float32"], dims=FITS_INT)
def test_byte_offset(x, y, n, faulty):
    by_bytes[faulty](x, y, n, grid=bt.cdiv(n, 256), block=256)


@fault(KIND, "loop counter", cpu="overflow", gpu=WRAPPED)
@double.test(dtypes=HALF, dims=FITS_INT)
def test_loop_counter(x, y, n, faulty):
    strided_loop[faulty](x, y, n, grid=blocks_for(n, 256, most=2048), block=256)


@fault(KIND, "loop counter that never ends", cpu="endless_loop", gpu=None)
@double.test(dtypes=HALF, dims={"n": bt.dim(max=2**32 + 2**13)})
def test_endless_loop(x, y, n, faulty):
    count_tiles[faulty](x, y, n, grid=blocks_for(n, 1024, most=132), block=1024)


@fault(KIND, "rounding up", cpu="overflow", gpu="unwritten")
@double.test(dtypes=HALF, dims=FITS_INT)
def test_rounding_up(x, y, n, faulty):
    rounded_up[faulty](x, y, n, grid=blocks_for(n, 256), block=256)


@fault(KIND, "size passed as int", cpu="argument", gpu="argument")
@double.test(dtypes=HALF)
def test_size_passed_as_int(x, y, n, faulty):
    sized["int" if faulty else "int64", "int64"](x, y, n, grid=bt.cdiv(n, 256), block=256)


@fault(KIND, "size narrowed in the kernel", cpu="overflow", gpu="unwritten")
@double.test(dtypes=HALF)
def test_size_narrowed(x, y, n, faulty):
    sized["int64", "int" if faulty else "int64"](x, y, n, grid=bt.cdiv(n, 256), block=256)


@fault(KIND, "strided view", cpu="overflow", gpu="illegal_access wrong_value")
@double_rows.test(
    dtypes=HALF,
    dims={"rows": bt.dim(max=4096), "cols": bt.dim(max=4096)},
    layouts={"x": ["padded", "transposed"]},
)
def test_strided_view(x, y, rows, cols, faulty):
    with_strides[faulty](x, y, cols, x.stride(0), x.stride(1), grid=rows, block=64)


@bt.op(
    inputs={"table": bt.floats("vocab width"), "ids": bt.indices("tokens", "vocab", "int32")},
    outputs={"y": bt.floats("tokens width")},
    independent="tokens width",
)
def gather(table, ids):
    return table[ids]


@fault(KIND, "index value times stride", cpu="overflow", gpu="illegal_access wrong_value")
@gather.test(dtypes=HALF, dims={"tokens": bt.dim(max=4096), "width": bt.dim(min=16, max=8192)})
def test_index_value_times_stride(table, ids, y, tokens, width, faulty):
    gather_kernel[faulty](table, ids, y, width, grid=tokens, block=64)


@bt.op(
    inputs={"a": bt.floats("rows"), "b": bt.floats("cols")},
    outputs={"y": bt.floats("rows cols")},
    independent="rows cols",
)
def outer(a, b):
    return a[:, None] * b


@fault(KIND, "index width chosen from the wrong tensor", cpu="overflow", gpu=WRAPPED)
@outer.test(dtypes=HALF, dims=ROWS)
def test_index_width_from_the_wrong_tensor(a, b, y, rows, cols, faulty):
    offset = "int" if (a if faulty else y).size <= INT_MAX else "int64"
    outer_kernel[offset](a, b, y, rows, cols, grid=blocks_for(rows), block=64)


@fault(KIND, "offset passed through shared memory", cpu="overflow", gpu=WRAPPED)
@double_rows.test(dtypes=HALF, dims={"cols": bt.dim(min=256, max=8192)})
def test_offset_through_shared_memory(x, y, rows, cols, faulty):
    shared_start[faulty](x, y, cols, grid=rows, block=64)
