"""A reference that jumps at an exact tie must not excuse any value at all."""

import numpy as np
import pytest

import bigtensor as bt
from bigtensor._inputs.problem import Problem
from tests.one_case import trial_of

VECTOR = bt.floats("n")


@pytest.fixture
def verdict_of(tmp_path, native_backend):
    """Of a kernel that stores an expression of x and m, where m is 0, 1, 2 or 3."""

    def run(reference, expression):
        source = tmp_path / "k.cu"
        source.write_text(
            "__global__ void k(const float* xs, const float* ms, float* y) {"
            f"float x = xs[threadIdx.x], m = ms[threadIdx.x]; y[threadIdx.x] = {expression}; }}"
        )
        kernel, steps = bt.cuda(source, "k"), {"m": lambda m: np.floor(4 * abs(m))}
        op = bt.op({"x": VECTOR, "m": VECTOR}, {"y": VECTOR}, "n", derived=steps)(reference)
        test = op.test()(lambda x, m, y, n: kernel(x, m, y, grid=1, block=n))
        return trial_of(test, native_backend).run(Problem("float32", {"n": 24})).verdict

    return run


@pytest.mark.parametrize(
    ("reference", "condition"),
    [
        (lambda x, m: np.where(m == 1, x, 0), "m == 1"),
        (lambda x, m: np.where(m * 3 != 3, 0, x), "m == 1"),
        (lambda x, m: x * (m >= 3), "m >= 3"),
        (lambda x, m: x * (np.clip(m * 2, 0, 5) == m * 2), "m <= 2"),
    ],
)
def test_a_mask_of_floats(reference, condition, verdict_of):
    assert verdict_of(reference, f"{condition} ? x : 0") == "verified"
    assert verdict_of(reference, f"{condition} ? -x : 0") == "failed"
    assert verdict_of(reference, "0") == "failed"


@pytest.mark.parametrize(
    ("rounded", "verdict"),
    [("rintf(m / 2)", "verified"), ("roundf(m / 2)", "verified"), ("m / 2", "failed")],
)
def test_a_computed_tie_may_go_either_way_but_not_between(rounded, verdict, verdict_of):
    assert verdict_of(lambda x, m: x + np.rint(m * 0.5), f"x + {rounded}") == verdict
