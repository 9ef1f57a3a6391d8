"""Faults that poison, hang or kill the process fail their own case, and the run goes on."""

import pytest

pytestmark = pytest.mark.gpu

KERNEL = """
__global__ void scale(const float* x, float* y, long long n) {
  long long i = blockIdx.x * 256ll + threadIdx.x;
  if (n == 31) y[1ll << 37] = 0;
  if (n == 33) for (long long start = clock64(); clock64() - start < 16000000000ll;) {}
  if (i < n) y[i] = 2 * x[i];
}
"""
SUITE = """
import os
import bigtensor as bt

@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

kernel = bt.cuda("scale.cu", "scale")

@double.test(dims={"n": bt.dim(max=2**36)}, shapes=[{"n": 2**36}])
def test_double(x, y, n):
    if n == 32:
        os.kill(os.getpid(), 9)
    kernel(x, y, n, grid=bt.cdiv(n, 256), block=256)
"""


@pytest.fixture(autouse=True)
def project(pytester):
    pytester.makefile(".cu", scale=KERNEL)
    pytester.makepyfile(test_double=SUITE)


def test_only_the_faulting_cases_fail(run_suite):
    ran = run_suite("-k", "edge", "--bt-timeout=3")
    failed = {c["dims"]["n"]: c["findings"][0]["kind"] for c in ran.cases if c["findings"]}
    assert failed == {31: "illegal_access", 32: "crash", 33: "timeout"}
    assert [case["verdict"] for case in ran.cases[-10:]] == ["verified"] * 10


def test_a_case_too_big_for_the_card_says_what_it_needs(run_suite):
    ran = run_suite("-k", "listed", "--bt-strict")
    assert ran.result.ret == 1
    ran.result.stdout.fnmatch_lines(["*needs 5* bytes (51*.? GiB) of GPU memory, and * is free"])


def test_running_out_of_memory_is_said_once(native_backend):
    once = native_backend.diagnose(RuntimeError("CUDA out of memory. Tried to allocate 9 GiB"))
    assert str(native_backend.diagnose(once)) == "the GPU ran out of memory: CUDA out of memory"


def test_a_case_too_big_for_the_card_is_probed_when_not_strict(run_suite):
    ran = run_suite("-k", "listed")
    assert ran.result.ret == 0
    assert [(case["verdict"], case["backend"]) for case in ran.cases] == [("probed", "cpu")]
    assert "of GPU memory" in ran.cases[0]["fallback"]


CRASHES_THROUGH_TORCH = """
import torch
import bigtensor as bt

@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

@double.test(framework="torch", dims={"n": bt.dim(max=70000)}, shapes=[{"n": 69999}])
def test_double(x, n):
    return 2 * x[torch.arange(n, device="cuda") + (n > 65535)]
"""


def test_a_crash_that_the_emulator_cannot_follow_has_an_envelope(pytester, run_suite):
    pytest.importorskip("torch")
    pytester.makepyfile(test_double=CRASHES_THROUGH_TORCH)
    (case,) = run_suite("-k", "listed").cases
    assert case["findings"][0]["kind"] == "crash"
    assert case["envelope"]["passes"] <= 65535 < case["envelope"]["fails"]


STARTS_CUDA_AT_IMPORT = """
import pytest
import torch
import bigtensor as bt

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TWO = torch.full((), 2.0, device="cuda")

@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

@double.test(framework="torch", dims={"n": bt.dim(max=200)}, shapes=[{"n": 101}, {"n": 102}])
def test_double(x, n, came_with_torch):
    assert came_with_torch == (n == 102)
    return TWO * x[torch.arange(n, device="cuda") + (n == 101)]
"""
NOTES_TORCH = """
import sys
import pytest

CAME_WITH_TORCH = "torch" in sys.modules

@pytest.fixture
def came_with_torch():
    return CAME_WITH_TORCH
"""


def test_a_forked_child_has_a_gpu_though_its_module_uses_one_at_import(pytester, run_suite):
    pytest.importorskip("torch")
    pytester.makeconftest(NOTES_TORCH)
    pytester.makepyfile(test_double=STARTS_CUDA_AT_IMPORT)
    crashed, passed = run_suite("-k", "listed").cases
    assert (crashed["findings"][0]["kind"], passed["verdict"]) == ("crash", "verified")
