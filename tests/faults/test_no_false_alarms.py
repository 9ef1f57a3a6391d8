"""Correct float32-accumulating kernels, ours and torch's, pass the default tolerance."""

import itertools

import numpy as np
import pytest

import bigtensor as bt
from bigtensor._inputs.problem import Problem
from bigtensor_kernels import cross_entropy, fully_connected, reduce, softmax_mask
from tests.one_case import trial_of

SEEDS = range(20)
DTYPES = ("float32", "float16", "bfloat16")
MATRIX, ROW, COLUMN = bt.floats("rows cols"), bt.floats("cols"), bt.floats("rows")
normalise = bt.cuda("catalogue/layers.cu", "normalise")


@bt.op(inputs={"x": MATRIX}, outputs={"y": MATRIX}, independent="rows")
def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@bt.op(inputs={"x": MATRIX}, outputs={"y": COLUMN}, independent="rows", summed="cols")
def row_sum(x):
    return x.sum(-1)


@bt.op(inputs={"x": MATRIX, "gain": ROW}, outputs={"y": MATRIX}, independent="rows")
def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


@bt.op(inputs={"x": MATRIX, "gain": ROW}, outputs={"y": MATRIX}, independent="rows")
def layer_norm(x, gain):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain


@bt.op(
    inputs={"x": MATRIX, "target": bt.indices("rows", into="cols")},
    outputs={"y": MATRIX},
    independent="rows",
)
def entropy_gradient(x, target, cols):
    return softmax(x) - (np.arange(cols) == target[:, None])


@bt.op(inputs={"x": MATRIX, "v": ROW}, outputs={"y": COLUMN}, independent="rows", summed="cols")
def matvec(x, v):
    return x @ v


def our_softmax(x, rows, cols):
    shape = (1, 1, rows, cols)
    return softmax_mask.forward(x.view(shape), bt.zeros(shape, x.dtype)).view(rows, cols)


def our_norm(centred):
    def launch(x, gain, y, rows, cols):
        normalise[x.dtype, centred](x, gain, y, cols, 1e-5, grid=rows, block=256)

    return launch


def torch_gradient(x, target):
    import torch

    leaf = x.float().requires_grad_()
    torch.nn.functional.cross_entropy(leaf, target, reduction="sum").backward()
    return leaf.grad.to(x.dtype)


def torch_norm(name):
    def call(x, gain, cols):
        import torch

        return getattr(torch.nn.functional, name)(x, (cols,), gain, eps=1e-5)

    return call


def torch_matvec(x, v):
    return (x.float() @ v.float()).to(x.dtype)


OURS = {
    softmax: our_softmax,
    row_sum: lambda x, y: reduce.sum(x, axis=-1, out=y),
    rms_norm: our_norm(False),
    layer_norm: our_norm(True),
    entropy_gradient: lambda x, target: cross_entropy.loss_and_grad(x, target, reduction="sum")[1],
    matvec: lambda x, v: fully_connected.forward(x, v),
}
TORCHS = {
    softmax: lambda x: x.softmax(-1),
    row_sum: lambda x: x.sum(-1),
    rms_norm: torch_norm("rms_norm"),
    layer_norm: torch_norm("layer_norm"),
    entropy_gradient: torch_gradient,
    matvec: torch_matvec,
}


@pytest.mark.parametrize("op", OURS, ids=lambda op: op.__name__)
@pytest.mark.parametrize("framework", [None, pytest.param("torch", marks=pytest.mark.gpu)])
def test_passes_on_every_seed(op, framework, native_backend):
    test = op.test(DTYPES, framework=framework)((TORCHS if framework else OURS)[op])
    on_gpu = native_backend.name == "gpu"
    shapes = [(257, 3), (33, 1031), (9, 50257)] if on_gpu else [(33, 3), (3, 1031)]
    patterns = itertools.cycle(["uniform", "positive", "large", "tiny", "cancelling"])
    for seed in SEEDS:
        trial, values = trial_of(test, native_backend, seed), next(patterns)
        for (rows, cols), dtype in itertools.product(shapes, DTYPES if on_gpu else DTYPES[:1]):
            problem = Problem(dtype, {"rows": rows, "cols": cols}, values=values)
            outcome = trial.run(problem)
            assert outcome.verdict == "verified", (seed, problem, outcome.findings)
