"""Sum, max and min, of a whole tensor and of each row."""

import pytest

import bigtensor as bt
from bigtensor_kernels import reduce
from bigtensor_kernels.reduce import operations

DTYPES = ["float16", "bfloat16", "float32"]
MAY_BE_EMPTY = bt.dim(min=0)
MISALIGNED = {"x": ["offset"]}
EXACT = {"largest": bt.tol(ulps=0), "smallest": bt.tol(ulps=0)}


@operations.flat_sum.test(
    dtypes=DTYPES,
    dims={"length": MAY_BE_EMPTY},
    layouts=MISALIGNED,
    deterministic=True,
    benchmark=[{"dtype": dtype, "length": 2**31 + 2**20} for dtype in ("float32", "float16")],
)
def test_sum(x, y):
    reduce.sum(x, out=y)


# The variants share their loads and conversions with the default, so each takes one dtype.
def sum_variants(dtype):
    return operations.flat_sum.test(
        dtypes=[dtype], dims={"length": MAY_BE_EMPTY}, layouts=MISALIGNED
    )


@pytest.mark.parametrize("variant", ["shared_tree", "vectorised", "cooperative"])
@sum_variants("float16")
def test_sum_float16(x, y, variant):
    reduce.sum(x, out=y, variant=variant)


@pytest.mark.parametrize("variant", ["warp_shuffle", "async_copy"])
@sum_variants("bfloat16")
def test_sum_bfloat16(x, y, variant):
    if variant == "async_copy" and bt.device().arch < 80:
        pytest.skip("cp.async needs sm_80 or later")
    reduce.sum(x, out=y, variant=variant)


@pytest.mark.parametrize("variant", ["multi_element", "kahan"])
@sum_variants("float32")
def test_sum_float32(x, y, variant):
    reduce.sum(x, out=y, variant=variant)


@operations.row_sum.test(
    dtypes=DTYPES,
    dims={"rows": MAY_BE_EMPTY, "cols": MAY_BE_EMPTY},
    layouts=MISALIGNED,
    deterministic=True,
)
def test_row_sum(x, y):
    reduce.sum(x, axis=-1, out=y)


@operations.flat_extremes.test(dtypes=DTYPES, layouts=MISALIGNED, tolerance=EXACT)
def test_max_and_min(x, largest, smallest):
    reduce.max(x, out=largest)
    reduce.min(x, out=smallest)


@operations.row_extremes.test(
    dtypes=DTYPES, dims={"rows": MAY_BE_EMPTY}, layouts=MISALIGNED, tolerance=EXACT
)
def test_row_max_and_min(x, largest, smallest):
    reduce.max(x, axis=-1, out=largest)
    reduce.min(x, axis=-1, out=smallest)
