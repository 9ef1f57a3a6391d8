"""A launch that is planned for aligned rows must still be right in place, and when they are not."""

import pytest

import bigtensor as bt
from bigtensor_kernels import softmax_mask
from bigtensor_kernels.softmax_mask import operations
from tests.one_case import run_case

SCORES = bt.floats("batch heads queries keys")
SHAPE = {"batch": 1, "heads": 3, "queries": 1}


@bt.op(
    inputs={"x": SCORES, "mask": bt.floats("batch 1 queries keys")},
    outputs={"y": bt.floats("batch heads queries keys", overwrites="x")},
    independent="batch heads queries",
)
def in_place(x, mask):
    return operations.forward(x, mask)


@pytest.mark.parametrize("keys", [1000, 2000])
def test_in_place(keys):
    @in_place.test(dtypes=["bfloat16"])
    def forward(x, mask):
        softmax_mask.forward(x, mask, out=x)

    assert run_case(forward, **SHAPE, keys=keys).verdict == "verified"


@pytest.mark.parametrize("shifted", ["x", "mask", "y"])
def test_with_one_tensor_misaligned(shifted):
    @operations.forward.test(dtypes=["bfloat16"], layouts={shifted: ["offset"]})
    def forward(x, mask, y):
        softmax_mask.forward(x, mask, out=y)

    outcome = run_case(forward, **SHAPE, keys=2000, layouts={shifted: "offset"})
    assert outcome.verdict == "verified"
