"""RMSNorm: a scalar parameter, two outputs, one of them summed over the rows, and workspace."""

import numpy as np

import bigtensor as bt

MATRIX, WEIGHT = bt.floats("rows cols"), bt.floats("cols")
LIMITS = {"rows": bt.dim(max=2**24), "cols": bt.dim(max=8192)}

forward = bt.cuda("rms_norm.cu", "forward")
backward = bt.cuda("rms_norm.cu", "backward")
narrow = bt.cuda("rms_norm.cu", "narrow")


def inverse_rms(x, eps):
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


@bt.op(
    inputs={"x": MATRIX, "weight": WEIGHT},
    outputs={"y": MATRIX},
    independent="rows",
    params={"eps": [1e-6, 1e-2]},
)
def rms_norm(x, weight, eps):
    return x * inverse_rms(x, eps) * weight


@rms_norm.test(dtypes=["float16", "float32"], dims=LIMITS)
def test_forward(x, weight, y, rows, cols, eps):
    forward[x.dtype](x, weight, y, cols, eps, grid=rows, block=32)


@bt.op(
    inputs={"x": MATRIX, "weight": WEIGHT, "dy": MATRIX},
    # dweight has no rows, so it is the sum of what the reference returns for each window of them.
    outputs={"dx": MATRIX, "dweight": bt.floats("cols", "float32")},
    independent="rows",
    params={"eps": [1e-6, 1e-2]},
)
def rms_norm_backward(x, weight, dy, eps):
    r = inverse_rms(x, eps)
    normed, scaled = x * r, dy * weight
    dx = r * (scaled - normed * (scaled * normed).mean(-1, keepdims=True))
    return dx, (dy * normed).sum(0)


@rms_norm_backward.test(dtypes="float16", dims=LIMITS)
def test_backward(x, weight, dy, dx, dweight, rows, cols, eps):
    totals = bt.zeros(cols, "float64")
    backward[x.dtype](x, weight, dy, dx, totals, cols, eps, grid=rows, block=32)
    narrow(totals, dweight, cols, grid=bt.cdiv(cols, 256), block=256)
