"""Triton kernels launched through CuPy."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.gpu

KERNEL = """
import triton
import triton.language as tl
import bigtensor as bt

@bt.op({"x": bt.floats("n")}, {"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

@bt.triton
@triton.autotune([triton.Config({"BLOCK": 512}), triton.Config({"BLOCK": 2048}, 8)], key=["n"])
@triton.jit
def kernel(x, y, n, factor, on, WIDE: tl.constexpr, BLOCK: tl.constexpr):
    tile = tl.program_id(0)
    if WIDE:
        tile = tile.to(tl.int64)
    at = tile * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.where(on, tl.load(x + at, mask=at < n) * factor, 0.0), mask=at < n)

def launch(x, y, n, wide):
    kernel[lambda meta: (bt.cdiv(n, meta["BLOCK"]),)](x, y, n, 2.0, True, WIDE=wide)

@double.test("float16")
def test_wide(x, y, n):
    launch(x, y, n, True)

@double.test("bfloat16", framework="torch")
def test_torch(x, n):
    y = x.new_empty(n)
    launch(x, y, n, True)
    return y

@double.test("float16")
def test_narrow(x, y, n):
    launch(x, y, n, False)
"""


@pytest.fixture(autouse=True)
def kernel_file(pytester):
    # Not imported here: pytester unloads what a test imports, and Triton cannot be loaded twice.
    if not find_spec("triton"):
        pytest.skip("needs triton")
    pytester.makepyfile(test_double=KERNEL)


def test_an_overflow_is_found_and_its_fix_verified(run_suite):
    ran = run_suite("-k", "not test_torch and (rerun or past_2p31)")
    assert {case["backend"] for case in ran.cases} == {"gpu"}
    assert ran.verdicts("test_wide") == {"verified"}
    assert ran.verdicts("test_narrow") == {"verified", "failed"}
    sources = [finding.get("source") for finding in ran.findings("test_narrow")]
    assert "at = tile * BLOCK + tl.arange(0, BLOCK)" in sources


def test_torch_tensors(run_suite):
    if not find_spec("torch"):
        pytest.skip("needs torch")
    assert run_suite("-k", "test_torch and (rerun or past_2p31)").verdicts() == {"verified"}
