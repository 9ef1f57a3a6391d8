"""What it costs to probe a row-wise kernel on the emulator, at sizes no GPU holds."""

import pytest

from bigtensor._backends.choice import open_backend
from bigtensor._inputs.problem import Problem
from bigtensor_kernels import softmax_mask
from bigtensor_kernels.softmax_mask import operations
from tests.one_case import trial_of


@operations.forward.test(dtypes=["float16"])
def forward(x, mask, y):
    softmax_mask.forward(x, mask, out=y)


@pytest.mark.parametrize("power", [33, 36])
def test_probe_softmax_mask(benchmark, power):
    trial = trial_of(forward, open_backend("cpu", "sm_90"))
    dims = {"batch": 2 ** (power - 25), "heads": 32, "queries": 1024, "keys": 1024}
    outcome = benchmark.pedantic(trial.run, (Problem("float16", dims),), rounds=9, warmup_rounds=1)
    assert outcome.verdict == "probed"
    assert outcome.elements_compared > 0
