import pytest

import bigtensor as bt


@bt.op(
    inputs={"x": bt.floats("rows cols"), "weight": bt.floats("cols")},
    outputs={"y": bt.floats("rows cols")},
    independent="rows cols",
)
def scale(x, weight):  # the reference, in NumPy
    return x * weight


@pytest.mark.parametrize("name", ["scale_rows", "scale_rows_fixed"], ids=["buggy", "fixed"])
@scale.test(dims={"rows": bt.dim(max=2**31 - 1), "cols": bt.dim(max=65536)})
def test_scale(x, weight, y, rows, cols, name):
    bt.cuda("scale.cu", name)(x, weight, y, cols, grid=rows, block=256)
