"""The default kernels, at the shapes that have targets."""

from workloads import LAYERS, LOGITS, LONG_LOGITS, LONG_SCORES, SCORES, SUMS, timed

from bigtensor_kernels import cross_entropy, fully_connected, reduce, softmax_mask
from bigtensor_kernels.cross_entropy.operations import loss_and_grad
from bigtensor_kernels.fully_connected import operations as fully_connected_operations
from bigtensor_kernels.reduce.operations import flat_sum
from bigtensor_kernels.softmax_mask import operations as softmax_operations


@timed(flat_sum, SUMS)
def test_sum(x, y):
    reduce.sum(x, out=y)


@timed(softmax_operations.forward, SCORES)
def test_softmax_mask(x, mask, y):
    softmax_mask.forward(x, mask, out=y)


@timed(softmax_operations.forward, [LONG_SCORES])
def test_softmax_mask_long_rows(x, mask, y):
    softmax_mask.forward(x, mask, out=y)


@timed(softmax_operations.backward, SCORES[:1])
def test_softmax_backward(y, dy, dx):
    softmax_mask.backward(y, dy, out=dx)


@timed(loss_and_grad, [*LOGITS, LONG_LOGITS])
def test_cross_entropy(logits, target, loss, grad):
    cross_entropy.loss_and_grad(logits, target, out=loss, grad_out=grad, check_targets=False)


@timed(fully_connected_operations.forward, LAYERS)
def test_fully_connected(w, x, out):
    fully_connected.forward(w, x, activation="tanh", out=out)
