"""What the catalogue's files share: the operations, and the way to describe a fault."""

import numpy as np
import pytest

import bigtensor as bt

INT_MAX = 2**31 - 1
HALF = ["float16"]
# Claims that keep a block per row quick on a GPU and still reach past 2^32 elements.
ROWS = {"cols": bt.dim(min=16, max=8192)}
FEW_ROWS = {"rows": bt.dim(max=1024), "cols": bt.dim(max=2**17)}
SHORT = {"n": bt.dim(max=2**16)}
# What a GPU can see of a wrapped offset, depending on where it lands.
WRAPPED = "stray_write illegal_access unwritten wrong_value modified_input"


def fault(group, title, *, cpu, gpu):
    """Runs the test with and without its mistake.

    `cpu` and `gpu` list the kinds of finding that count as catching it. None means that backend
    cannot be expected to see it; on a GPU the faulty kernel is then not launched.
    """
    described = pytest.mark.fault(group=group, title=title, cpu=cpu, gpu=gpu)
    both = pytest.mark.parametrize("faulty", [True, False], ids=["faulty", "twin"])
    return lambda test: described(both(test))


def blocks_for(count, per_block=1, most=2**16):
    return max(1, min(most, bt.cdiv(count, per_block)))


@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x


@bt.op(
    inputs={"x": bt.floats("rows cols")},
    outputs={"y": bt.floats("rows cols")},
    independent="rows cols",
)
def double_rows(x):
    return 2 * x


@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("", "float32")}, summed="n")
def total(x):
    return x.sum()


@bt.op(
    inputs={"x": bt.floats("rows cols")}, outputs={"y": bt.floats("rows cols")}, independent="rows"
)
def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@bt.op(
    inputs={"w": bt.floats("rows cols"), "x": bt.floats("cols")},
    outputs={"out": bt.floats("rows", "float32")},
    independent="rows",
    summed="cols",
)
def matvec(w, x):
    return w @ x


block_totals = bt.cuda("sums.cu", "block_totals")
add_partials = bt.cuda("sums.cu", "add_partials")


def in_two_steps(kernel, x, y, n, *extra, blocks=None):
    """Launches a kernel that leaves one total for each block, then adds those up."""
    blocks = blocks or blocks_for(n, 2048, most=2048)
    partials = bt.empty(blocks, "float32")
    kernel(x, partials, n, *extra, grid=blocks, block=256)
    add_partials["float32", y.dtype](partials, y, blocks, grid=1, block=256)
