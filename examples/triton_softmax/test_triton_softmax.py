"""A Triton softmax, one program per row. Every autotune config is checked."""

import numpy as np
import pytest

import bigtensor as bt

triton = pytest.importorskip("triton")
tl = triton.language


@bt.op({"x": bt.floats("rows cols")}, {"y": bt.floats("rows cols")}, independent="rows")
def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@bt.triton
@triton.autotune([triton.Config({}, num_warps=4), triton.Config({}, num_warps=8)], key=["cols"])
@triton.jit
def softmax_rows(x, y, cols, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * cols  # without the cast, this wraps at 2^31
    col = tl.arange(0, BLOCK)
    z = tl.load(x + start + col, mask=col < cols, other=-float("inf")).to(tl.float32)
    e = tl.exp(z - tl.max(z))
    tl.store(y + start + col, e / tl.sum(e), mask=col < cols)


@softmax.test(dtypes="float16", dims={"rows": bt.dim(max=2**31 - 1), "cols": bt.dim(max=2048)})
def test_softmax(x, y, rows, cols):
    softmax_rows[(rows,)](x, y, cols, BLOCK=2048)
