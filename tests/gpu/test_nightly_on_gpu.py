"""Many illegal accesses in one run, and the nightly cases that only a GPU runs."""

import pytest

from bigtensor._session.sanitizer import find_sanitizer

pytestmark = pytest.mark.gpu

KERNELS = """
__global__ void scale(const float* x, float* y, long long n, bool stray) {
  long long i = blockIdx.x * 256ll + threadIdx.x;
  if (stray) y[1ll << 37] = 0;
  if (i < n) y[i] = 2 * x[i];
}

__device__ float scratch[256];
__global__ void through_scratch(const float* x, float* y, long long n) {
  volatile float* slot = scratch + threadIdx.x;
  if (threadIdx.x < n) *slot = x[threadIdx.x];
  for (long long start = clock64(); clock64() - start < 10000000;) {}
  if (threadIdx.x < n) y[threadIdx.x] = 2 * *slot;
}

__global__ void racy(const float* x, float* y, long long n) {
  __shared__ volatile float last;
  last = threadIdx.x;
  if (threadIdx.x < n) y[threadIdx.x] = last < 0 ? 0 : 2 * x[threadIdx.x];
}
"""
PRELUDE = """
import bigtensor as bt

@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

scale = bt.cuda("scale.cu", "scale")
"""
STRAYING = """
@double.test(shapes=[{"n": n} for n in range(1, 221)])
def test_double(x, y, n):
    scale(x, y, n, n % 11 == 5, grid=1, block=256)
"""
NIGHTLY = """
through_scratch, racy = bt.cuda("scale.cu", "through_scratch"), bt.cuda("scale.cu", "racy")
one_block, hoard = double.test(dims={"n": bt.dim(max=256)}), []

@double.test()
def test_sound(x, y, n):
    bt.empty(1000)
    scale(x, y, n, False, grid=bt.cdiv(n, 256), block=256)

@one_block
def test_leaky(x, y, n):
    import cupy
    hoard.append(cupy.empty(1000))
    scale(x, y, n, False, grid=1, block=256)

@one_block
def test_shared_scratch(x, y, n):
    through_scratch(x, y, n, grid=1, block=256)

@one_block
def test_racy(x, y, n):
    racy(x, y, n, grid=1, block=256)
"""


@pytest.fixture(autouse=True)
def project(pytester, monkeypatch, tmp_path_factory):
    # Cached bytecode halves the start-up of each child.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    pytester.makefile(".cu", scale=KERNELS)
    pytester.makepyfile(test_straying=PRELUDE + STRAYING, test_night=PRELUDE + NIGHTLY)


def test_twenty_illegal_accesses_among_two_hundred_sound_cases(run_suite):
    ran = run_suite("test_straying.py", "-k", "listed")
    failed = {c["dims"]["n"]: c["findings"][0]["kind"] for c in ran.cases if c["findings"]}
    assert failed == dict.fromkeys(range(5, 221, 11), "illegal_access")
    assert sum(case["verdict"] == "verified" for case in ran.cases) == 200


def test_stress_and_the_largest_shape(run_suite):
    chosen = "(stress and not racy) or (sound and largest)"
    ran = run_suite("test_night.py", "--bt-profile=nightly", "-k", chosen)
    assert ran.verdicts("test_sound") == {"verified"}
    assert ran.kinds("test_leaky") == {"memory_growth"}
    assert "on another stream" in ran.findings("test_shared_scratch")[0]["message"]
    run, largest = ran.document["run"], max(case["elements"] for case in ran.cases)
    assert largest * 8 > 0.6 * run["device"]["memory_bytes"]
    assert run["health"][run["device"]["uuid"]]["peak_memory_bytes"] > largest * 8


@pytest.mark.skipif(not find_sanitizer(), reason="needs compute-sanitizer")
def test_the_sanitizer_finds_a_race_that_leaves_the_result_right(run_suite):
    ran = run_suite("test_night.py", "--bt-profile=nightly", "-k", "sanitizer and (sound or racy)")
    assert ran.verdicts("test_sound") == {"verified"}
    assert ran.kinds("test_racy") == {"race"}
