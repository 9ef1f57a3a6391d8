"""What it costs to verify a big case on a GPU, from generating inputs to verdict."""

import resource

import pytest

from bigtensor._inputs.problem import Problem
from bigtensor_kernels import softmax_mask
from bigtensor_kernels.softmax_mask import operations


@operations.forward.test(dtypes=["float16"])
def forward(x, mask, y):
    softmax_mask.forward(x, mask, out=y)


def host_peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@pytest.mark.parametrize("batch", [8, 32, 65, 128])
def test_verify_softmax_mask(benchmark, gpu, trial_of, batch):
    import cupy

    trial, pool = trial_of(forward, gpu), cupy.get_default_memory_pool()
    problem = Problem("float16", {"batch": batch, "heads": 32, "queries": 1024, "keys": 1024})
    pool.free_all_blocks()
    outcome = benchmark.pedantic(trial.run, (problem,), rounds=5, warmup_rounds=1)
    assert (outcome.verdict, outcome.elements_compared) == ("verified", batch * 2**25)
    # The pool never shrinks by itself, and holds everything but the tensors and guard bands.
    benchmark.extra_info["extra_gpu_mib"] = pool.total_bytes() / 2**20
    benchmark.extra_info["host_peak_mib"] = host_peak_mib()
    print(benchmark.extra_info)
