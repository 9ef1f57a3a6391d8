"""Other libraries on the same work, checked against the same references.

A peer that rounds an intermediate gets a tolerance that says so. One that is wrong fails.
"""

import pytest
from workloads import LADDER, LAYERS, LOGITS, SCORES, SUMS, timed

import bigtensor as bt
from bigtensor_kernels.cross_entropy import operations as cross_entropy
from bigtensor_kernels.fully_connected import operations as fully_connected
from bigtensor_kernels.reduce import operations as reduce
from bigtensor_kernels.softmax_mask import operations as softmax_mask

EAGER = {"framework": "torch", "peer": "torch eager"}
COMPILED = {"framework": "torch", "peer": "torch.compile"}
CUPY = {"framework": "cupy", "peer": "CuPy"}

# Each y * dy is rounded to float16 before the subtraction and the sum. With |y * dy| < 2^-5 and
# 1024 keys, that costs up to about 2^-14 in a gradient that is typically 2^-7.
ROUNDED_PRODUCTS = {"dx": bt.tol(atol=2**-13)}
# Log-probabilities near -12 are rounded to bfloat16, by up to 2^-5, and then exponentiated. The
# loss and the count of targets are rounded to bfloat16 too.
ROUNDED_LOG_PROBS = {"loss": bt.tol(rtol=2**-6), "grad": bt.tol(rtol=0.1)}


@pytest.fixture
def compiled(torch):
    """Compiles a function once, for the one shape that the case has."""
    pytest.importorskip("triton")
    inductor = pytest.importorskip("torch._inductor.config")
    torch.compiler.reset()
    made = {}

    def compile_once(function):
        if function not in made:
            made[function] = torch.compile(function, dynamic=False, fullgraph=True)
        return made[function]

    with inductor.patch(compile_threads=1):  # a pool of compilers costs more than these kernels
        yield compile_once


@pytest.fixture
def liger(torch):
    return pytest.importorskip("liger_kernel.ops.cross_entropy")


def masked_softmax(x, mask):
    return (x + mask).softmax(-1)


def softmax_gradient(y, dy):
    return y * (dy - (dy * y).sum(-1, keepdim=True))


def mean_loss(logits, target):
    import torch

    return torch.nn.functional.cross_entropy(logits, target)


def with_gradient(torch, loss_of, logits, target):
    leaf = logits.detach().requires_grad_()
    loss = loss_of(leaf, target)
    (grad,) = torch.autograd.grad(loss, leaf)
    return loss.detach().float(), grad


@timed(reduce.flat_sum, [*SUMS, {**LADDER, "label": "torch.sum"}], **EAGER)
def test_torch_sum(x, torch):
    return x.sum(dtype=torch.float32)


@timed(softmax_mask.forward, SCORES, tolerance={"y": bt.tol(rounded_to="float16")}, **EAGER)
def test_torch_softmax_mask(x, mask, torch):
    return masked_softmax(x, mask)


@timed(softmax_mask.backward, SCORES[:1], tolerance=ROUNDED_PRODUCTS, **EAGER)
def test_torch_softmax_backward(y, dy, torch):
    return torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype)


@timed(fully_connected.forward, LAYERS, **EAGER)
def test_torch_fully_connected(w, x, torch):
    return torch.mv(w, x).tanh()


@timed(softmax_mask.forward, SCORES, **COMPILED)
def test_compiled_softmax_mask(x, mask, compiled):
    return compiled(masked_softmax)(x, mask)


@bt.op(
    inputs={
        "logits": bt.floats("rows vocab"),
        "target": bt.indices("rows", into="vocab", also=[-100]),
    },
    outputs={
        "loss": bt.floats("", "float32"),
        "grad": bt.floats("rows vocab", overwrites="logits"),
    },
    independent="rows",
    streamed="vocab",
    params={"reduction": ["mean"], "label_smoothing": [0.0]},
    derived={"counted": lambda target: (target != -100).sum()},
)
def loss_and_grad(logits, target, counted, reduction, label_smoothing, vocab):
    """The shipped operation in place, as Liger works. It keeps the name, to be reported with it."""
    return cross_entropy.loss_and_grad(logits, target, counted, reduction, label_smoothing, vocab)


@timed(loss_and_grad, LOGITS, framework="torch", peer="Liger")
def test_liger_cross_entropy(logits, target, liger, torch):
    loss, *_ = liger.cross_entropy_forward(
        logits.detach().requires_grad_(),  # or no gradient is written
        target,
        weight=None,
        ignore_index=-100,
        lse_square_scale=0.0,
        label_smoothing=0.0,
        reduction="mean",
        softcap=None,
        return_z_loss=False,
        loss_dtype=torch.float32,
    )
    return loss


@timed(cross_entropy.loss_and_grad, LOGITS, tolerance=ROUNDED_LOG_PROBS, **EAGER)
def test_torch_cross_entropy(logits, target, torch):
    return with_gradient(torch, mean_loss, logits, target)


@timed(softmax_mask.backward, SCORES[:1], **COMPILED)
def test_compiled_softmax_backward(y, dy, compiled):
    return compiled(softmax_gradient)(y, dy)


@timed(cross_entropy.loss_and_grad, LOGITS[:1], tolerance=ROUNDED_LOG_PROBS, **COMPILED)
def test_compiled_cross_entropy(logits, target, compiled, torch):
    return with_gradient(torch, compiled(mean_loss), logits, target)


# CuPy hands a sum to CUB only below 2^31 elements, so it is timed on the ladder.
@timed(reduce.flat_sum, [{**LADDER, "label": "cupy.sum"}], **CUPY)
def test_cupy_sum(x):
    return x.sum()


@pytest.fixture
def cupy_with_cublas():
    cupy = pytest.importorskip("cupy")
    try:
        cupy.cuda.device.get_cublas_handle()
    except (ImportError, RuntimeError) as error:
        pytest.skip(f"CuPy cannot load cuBLAS: {error}")
    return cupy


@timed(fully_connected.forward, LAYERS, **CUPY)
def test_cupy_fully_connected(w, x, cupy_with_cublas):
    return cupy_with_cublas.tanh(w @ x)
