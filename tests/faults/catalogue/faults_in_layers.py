"""The mistakes of tutorials on softmax, cross entropy and fully connected layers."""

import numpy as np
from entries import FEW_ROWS, HALF, ROWS, WRAPPED, blocks_for, fault, matvec, softmax

import bigtensor as bt
from bigtensor_kernels.softmax_mask import operations

KIND, TUTORIAL = "Kinds from bug reports", "Mistakes from tutorials"
WRONG = {"cpu": "wrong_value", "gpu": "wrong_value"}


def kernel(name):
    return bt.cuda("layers.cu", name)


online_softmax, softmax_mask = kernel("online_softmax"), kernel("softmax_mask")
softmax_backward, matvec_kernel = kernel("softmax_backward"), kernel("matvec")
entropy_backward, entropy_forward = kernel("entropy_backward"), kernel("entropy_forward")
KEYS = {"keys": bt.dim(min=32, max=8192)}
TOKENS = {"batch": bt.dim(max=4096), "time": bt.dim(max=4096), "vocab": bt.dim(max=2**17)}
SCORES = {
    "probs": bt.floats("batch time vocab"),
    "target": bt.indices("batch time", "vocab", "int32"),
}


@fault(KIND, "masked tile", **WRONG)
@softmax.test(dims=FEW_ROWS)
def test_masked_tile(x, y, rows, cols, faulty):
    online_softmax[faulty](x, y, cols, grid=rows, block=32)


@fault(TUTORIAL, "softmax-mask forward: 32-bit offsets", cpu="overflow", gpu=WRAPPED)
@operations.forward.test(dtypes=HALF, dims=KEYS)
def test_softmax_mask_offsets(x, mask, y, heads, queries, keys, faulty):
    rows, launch = x.size // keys, softmax_mask["int" if faulty else "int64"]
    launch(x, mask, y, rows, heads, queries, keys, grid=blocks_for(rows), block=32)


@fault(TUTORIAL, "softmax-mask backward: 32-bit offsets", cpu="overflow", gpu=WRAPPED)
@operations.backward.test(dtypes=HALF, dims=KEYS)
def test_softmax_backward_offsets(y, dy, dx, keys, faulty):
    rows = y.size // keys
    softmax_backward[faulty](y, dy, dx, rows, keys, grid=blocks_for(rows), block=32)


@fault(
    TUTORIAL, "softmax-mask: heads and batch on grid y/z", cpu="launch_limit", gpu="launch_limit"
)
@operations.forward.test(
    dtypes=HALF, dims=KEYS, where=lambda batch, heads, queries: batch * heads * queries < 2**18
)
def test_heads_on_grid_y(x, mask, y, batch, heads, queries, keys, faulty):
    count = queries if faulty else batch * heads * queries
    grid = (blocks_for(count), heads, batch) if faulty else blocks_for(count)
    softmax_mask["int64"](x, mask, y, count, heads, queries, keys, grid=grid, block=32)


@bt.op(inputs=SCORES, outputs={"dlogits": bt.floats("batch time vocab")}, independent="batch time")
def entropy_gradient(probs, target, vocab):
    return probs - (np.arange(vocab) == target[..., None])


@fault(TUTORIAL, "cross entropy backward: int index and bound", cpu="overflow", gpu=WRAPPED)
@entropy_gradient.test(dtypes=HALF, dims=TOKENS)
def test_entropy_backward_index(probs, target, dlogits, batch, time, vocab, faulty):
    grid = bt.cdiv(probs.size, 256)
    entropy_backward[faulty](probs, target, dlogits, batch, time, vocab, grid=grid, block=256)


@bt.op(inputs=SCORES, outputs={"loss": bt.floats("batch time")}, independent="batch time")
def entropy(probs, target):
    return -np.log(np.abs(np.take_along_axis(probs, target[..., None], -1)[..., 0]))


@fault(
    TUTORIAL, "cross entropy forward: int offset", cpu="overflow", gpu="illegal_access wrong_value"
)
@entropy.test(dims=TOKENS)
def test_entropy_forward_offset(probs, target, loss, batch, time, vocab, faulty):
    launch, grid = entropy_forward["int" if faulty else "int64"], bt.cdiv(loss.size, 128)
    launch(probs, target, loss, batch, time, vocab, 0.0, grid=grid, block=128)


@fault(TUTORIAL, "cross entropy forward: 1e-7 before the log", **WRONG)
@entropy.test(dims={**TOKENS, "batch": bt.dim(max=4), "time": bt.dim(max=64)})
def test_epsilon_before_the_log(probs, target, loss, batch, time, vocab, faulty):
    epsilon, grid = 1e-7 if faulty else 0.0, bt.cdiv(loss.size, 128)
    entropy_forward["int64"](probs, target, loss, batch, time, vocab, epsilon, grid=grid, block=128)


@fault(TUTORIAL, "fully connected: 64 shared slots, block 128", cpu="out_of_bounds", gpu=None)
@matvec.test(dtypes=HALF, dims=FEW_ROWS)
def test_shared_slots_fewer_than_threads(w, x, out, rows, cols, faulty):
    matvec_kernel[64 if faulty else 128, "int64"](w, x, out, rows, cols, 64, grid=rows, block=128)


@fault(TUTORIAL, "fully connected: halving tree with block 96", **WRONG)
@matvec.test(dtypes=HALF, dims=FEW_ROWS)
def test_tree_with_block_96(w, x, out, rows, cols, faulty):
    matvec_kernel[128, "int64"](w, x, out, rows, cols, 48 if faulty else 64, grid=rows, block=96)


@fault(
    TUTORIAL, "fully connected: int weight index", cpu="overflow", gpu="illegal_access wrong_value"
)
@matvec.test(dtypes=HALF, dims=ROWS)
def test_int_weight_index(w, x, out, rows, cols, faulty):
    launch = matvec_kernel[128, "int" if faulty else "int64"]
    launch(w, x, out, rows, cols, 16, grid=blocks_for(rows), block=32)
