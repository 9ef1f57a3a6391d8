"""An integer output must equal the reference, and not merely its low bits."""

import numpy as np
import pytest

import bigtensor as bt
from bigtensor._inputs.problem import Problem
from tests.one_case import trial_of


@pytest.fixture
def outcome_of(tmp_path, native_backend):
    (tmp_path / "k.cu").write_text(
        "template <class T> __global__ void iota(T* y) { y[threadIdx.x] = threadIdx.x; }"
    )
    iota = bt.cuda(tmp_path / "k.cu", "iota")

    def run(reference, dtype, n, **options):
        declare = bt.op({"x": bt.floats("n")}, {"y": bt.ints("n", dtype)}, independent="n")
        test = declare(reference).test(**options)(lambda y: iota[y.dtype](y, grid=1, block=y.size))
        return trial_of(test, native_backend).run(Problem("float32", {"n": n}))

    return run


@pytest.mark.parametrize(("dtype", "most", "wrapped"), [("int8", 128, -128), ("uint8", 256, 0)])
def test_an_index_too_large_for_its_dtype_fails(dtype, most, wrapped, outcome_of):
    assert outcome_of(lambda x: bt.positions("n"), dtype, most).verdict == "verified"
    (finding,) = outcome_of(lambda x: bt.positions("n"), dtype, most + 3).findings
    assert finding.message.startswith(f"y[n={most}] is {wrapped}; expected {most}. 3 wrong")
    assert finding.cause.startswith(f"{dtype} cannot hold this value")


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_atol_allows_a_value_on_a_rounding_boundary(dtype, outcome_of):
    within_one = {"tolerance": {"y": bt.tol(atol=1)}}
    (finding,) = outcome_of(lambda x: bt.positions("n") + 1, dtype, 9).findings
    assert "bt.tol(atol=1)" in finding.cause
    assert outcome_of(lambda x: bt.positions("n") + 1, dtype, 9, **within_one).verdict == "verified"
    assert outcome_of(lambda x: bt.positions("n") + 2, dtype, 9, **within_one).verdict == "failed"


def test_a_reference_may_wrap_on_purpose(outcome_of):
    outcome = outcome_of(lambda x: bt.positions("n").astype(np.int8), "int8", 300)
    assert outcome.verdict == "verified"
