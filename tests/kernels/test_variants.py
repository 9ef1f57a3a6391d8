"""What the suites leave out of the variants: rows, max and min, tunings, Kahan's promises."""

import numpy as np
import pytest

import bigtensor as bt
from bigtensor_kernels import cross_entropy, fully_connected, reduce
from bigtensor_kernels._common.tuning import Tuning, trying
from bigtensor_kernels.cross_entropy.operations import backward_from_probs
from bigtensor_kernels.reduce import operations
from bigtensor_kernels.reduce._variants import SUM_VARIANTS, VARIANTS

# Rows that share a warp, with spare teams; a row per block; rows cut into pieces.
ROWS = [{"rows": 301, "cols": 7}, {"rows": 3, "cols": 1501}, {"rows": 3, "cols": 20_001}]
EXACT = bt.tol(ulps=0)
EXTREME_TUNINGS = pytest.mark.parametrize("tuning", [Tuning(32, 8), Tuning(1024, 1)], ids=str)


def only_at(op, shapes, dtype, **options):
    return op.test(dtypes=[dtype], shapes=shapes, where=lambda: False, **options)


def require_support(variant):
    if variant == "async_copy" and bt.device().arch < 80:
        pytest.skip("cp.async needs sm_80 or later")


@pytest.mark.parametrize("variant", [name for name in SUM_VARIANTS if name])
@only_at(operations.row_sum, ROWS, "float16", deterministic=True)
def test_row_sums(x, y, variant):
    require_support(variant)
    reduce.sum(x, axis=-1, out=y, variant=variant)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name])
@only_at(operations.row_extremes, ROWS, "bfloat16", tolerance={"largest": EXACT, "smallest": EXACT})
def test_row_extremes(x, largest, smallest, variant):
    require_support(variant)
    reduce.max(x, axis=-1, out=largest, variant=variant)
    reduce.min(x, axis=-1, out=smallest, variant=variant)


@only_at(operations.row_sum, ROWS, "float32", tolerance={"y": EXACT})
def test_kahan_rounds_only_once(x, y):
    reduce.sum(x, axis=-1, out=y, variant="kahan")


@bt.op(
    inputs={"x": bt.floats("rows cols")},
    outputs={"y": bt.floats("rows", "float32")},
    independent="rows",
    derived={"x": lambda x: np.where(x > 0.9, np.inf, x)},
)
def sum_with_infinities(x):
    return x.sum(-1)


@only_at(sum_with_infinities, ROWS, "float32")
def test_kahan_keeps_infinities(x, y):
    reduce.sum(x, axis=-1, out=y, variant="kahan")


@EXTREME_TUNINGS
@only_at(operations.row_sum, ROWS, "float32")
def test_tuned_sum(x, y, tuning):
    with trying(tuning):
        reduce.sum(x, axis=-1, out=y)


@EXTREME_TUNINGS
@only_at(backward_from_probs, [{"rows": 301, "vocab": 7}, {"rows": 2, "vocab": 20_001}], "float32")
def test_tuned_backward(probs, target, dloss, accumulated, tuning):
    with trying(tuning):
        cross_entropy.backward_from_probs(probs, target, dloss, out=accumulated)


def test_an_unknown_variant_is_answered_with_the_choices(recorder):
    with pytest.raises(ValueError, match=r"'shared_tree'.*'cooperative', not 'kahan'"):
        reduce.max(bt.empty(5), variant="kahan")
    with pytest.raises(ValueError, match=r"'block_per_output', not 'fused'"):
        fully_connected.forward(bt.empty((2, 5)), bt.empty(5), variant="fused")


@pytest.mark.parametrize("shape", [(2**36, 1), (2**31, 33), (2**28, 257), (1, 2**36)], ids=str)
def test_no_variant_outgrows_the_grid(recorder, shape):
    x = bt.empty(shape, "float16")
    for variant in SUM_VARIANTS:
        reduce.sum(x, axis=-1, variant=variant)
    for variant in ("unfused", "thread_per_output", "block_per_output"):
        fully_connected.forward(x, x[0], variant=variant)
    assert max(launch.grid[0] for launch in recorder.launches) < 2**31


def test_cooperative_takes_one_launch_and_vectorised_one_wave(recorder):
    x = bt.empty(2**32, "float16")
    reduce.sum(x, variant="cooperative")
    assert len(recorder.launches) == 1
    reduce.sum(x, variant="vectorised")
    assert recorder.launches[1].grid[0] % recorder.device.sm_count == 0
