"""A kernel that takes strides is given views, some of which span more than 2^32 elements."""

import numpy as np

import bigtensor as bt

kernel = bt.cuda("relu.cu", "relu")


@bt.op({"x": bt.floats("rows cols")}, {"y": bt.floats("rows cols")}, independent="rows cols")
def relu(x):
    return np.maximum(x, 0)


@relu.test(dtypes="float16", layouts={"x": ["padded", "transposed", "offset"]})
def test_relu(x, y, cols):
    kernel(x, y, y.size, cols, x.stride(0), x.stride(1), grid=bt.cdiv(y.size, 256), block=256)
