"""PyTorch on the default cases. Needs a GPU."""

import operations as ops
import pytest

import bigtensor as bt

HALF = {"dtypes": "float16", "dims": ops.SIZES, "framework": "torch"}
SINGLE = {**HALF, "dtypes": "float32"}
EXACT = {"y": bt.tol(ulps=0)}


@pytest.fixture(autouse=True)
def functional():
    return pytest.importorskip("torch.nn.functional")


@ops.layer_norm.test(**HALF)
def test_layer_norm(x, cols, functional):
    return functional.layer_norm(x, (cols,), eps=ops.EPS)


@ops.mean_cross_entropy.test(
    dtypes="float16",
    dims={"batch": bt.dim(max=32), "classes": bt.dim(max=16384), "length": bt.dim(max=65536)},
    framework="torch",
    tolerance={"loss": bt.tol(rounded_to="float16")},  # the log-probabilities are stored
)
def test_mean_cross_entropy(logits, target, functional):
    return functional.cross_entropy(logits, target)


@ops.softmax.test(**HALF)
def test_softmax(x):
    return x.softmax(-1)


@ops.matrix_vector.test(**SINGLE)
def test_mv(w, x):
    return w.mv(x)


@ops.log_softmax.test(**HALF)
def test_log_softmax(x):
    return x.log_softmax(-1)


@ops.rms_norm.test(**HALF)
def test_rms_norm(x, cols, functional):
    return functional.rms_norm(x, (cols,), eps=ops.EPS)


@ops.silu.test(**HALF)
def test_silu(x, functional):
    return functional.silu(x)


@ops.add_bias.test(**HALF)
def test_add(x, bias):
    return x + bias


@ops.row_sum.test(**SINGLE)
def test_sum(x):
    return x.sum(-1)


@ops.cumsum.test(**SINGLE)
def test_cumsum(x):
    return x.cumsum(-1)


@ops.flip.test(**HALF, tolerance=EXACT)
def test_flip(x):
    return x.flip(-1)


@ops.transpose.test(**HALF, tolerance=EXACT)
def test_transpose(x, y):
    y.copy_(x.T)


@ops.embedding.test(dtypes="float16", dims=ops.TABLE_SIZES, framework="torch", tolerance=EXACT)
def test_embedding(table, ids, functional):
    return functional.embedding(ids, table)
