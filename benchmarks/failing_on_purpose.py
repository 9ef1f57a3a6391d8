"""torch tests that fail on big tensors, for test_failure_delay.py to time."""

import numpy as np
import pytest

import bigtensor as bt

MATRIX = bt.floats("rows cols")
EPS = 1e-5
by_row = bt.op({"x": MATRIX}, {"y": MATRIX}, independent="rows")
IN_TORCH = {"dtypes": "float16", "framework": "torch"}
MANY_ROWS = {"dims": {"cols": bt.dim(max=65536)}, "shapes": [{"rows": 2**32 + 4099, "cols": 2}]}


@by_row
def double(x):
    return 2 * x


@by_row
def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@by_row
def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS)


@double.test(**IN_TORCH)
def test_every_big_case_crashes(x):
    if x.numel() >= 2**31:
        x.new_zeros(1)[x.new_ones(1).long()].item()  # a device-side assert
    return 2 * x


@softmax.test(**IN_TORCH, **MANY_ROWS)
def test_ligers_softmax(x):
    return pytest.importorskip("liger_kernel.ops.softmax").LigerSoftmaxFunction.apply(x)


@rms_norm.test(**IN_TORCH, **MANY_ROWS)
def test_torchs_rms_norm(x, cols):
    return pytest.importorskip("torch.nn.functional").rms_norm(x, (cols,), eps=EPS)
