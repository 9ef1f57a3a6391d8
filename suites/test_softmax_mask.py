"""Softmax-mask: V1 within its limits, V2, the dispatch between them, and the backward pass."""

from contextlib import nullcontext
from unittest.mock import patch

import bigtensor as bt
from bigtensor_kernels import softmax_mask
from bigtensor_kernels._common import long_rows
from bigtensor_kernels.softmax_mask import operations

DTYPES = ["float16", "bfloat16", "float32"]
NAMES = ("batch", "heads", "queries", "keys")
ANY_SIZE = dict.fromkeys(NAMES, bt.dim(min=0))
MISALIGNED = {"x": ["offset"], "mask": ["offset"], "y": ["offset"]}


def shape(*sizes, **pinned):
    return dict(zip(NAMES, sizes, strict=True), **pinned)


# Rows too long for one block, with the mask aligned as x is and not.
SPLIT_ROWS = [shape(2, 2, 1, 40_000), shape(1, 2, 1, 30_001)]
# Rows that go straight to the registers of one warp, with a warp to spare, and of several.
DIRECT_ROWS = [shape(2, 3, 1, 1000), shape(2, 2, 3, 2000)]


def crowded_at(x):
    """Blocks give up waiting for each other only on a crowded GPU, so at one shape they must."""
    is_chosen = x.shape[-1] == SPLIT_ROWS[-1]["keys"]
    return patch.object(long_rows, "_MOST_POLLS", 0) if is_chosen else nullcontext()


@operations.forward.test(
    dtypes=DTYPES,
    dims=ANY_SIZE,
    layouts=MISALIGNED,
    benchmark=[
        shape(65, 32, 1024, 1024, dtype="float16"),
        shape(65537, 2, 128, 128, dtype="float16"),
        shape(9, 32, 1024, 8192, dtype="float16"),
    ],
)
def test_softmax_mask(x, mask, y):
    softmax_mask.forward(x, mask, out=y)


@operations.forward.test(
    dtypes=DTYPES,
    dims={**ANY_SIZE, "batch": bt.dim(min=0, max=65535), "heads": bt.dim(min=0, max=65535)},
    where=lambda batch, heads, queries, keys: batch * heads * queries * keys < 2**31,
    shapes=SPLIT_ROWS + DIRECT_ROWS,
    layouts=MISALIGNED,
)
def test_softmax_mask_v1(x, mask, y):
    with crowded_at(x):
        softmax_mask.forward(x, mask, out=y, variant="v1")


@operations.forward_float32_mask.test(
    dtypes=DTYPES, dims=ANY_SIZE, shapes=SPLIT_ROWS + DIRECT_ROWS, layouts=MISALIGNED
)
def test_softmax_mask_v2(x, mask, y):
    with crowded_at(x):
        softmax_mask.forward(x, mask, out=y, variant="v2")


@operations.backward.test(
    dtypes=DTYPES,
    dims=ANY_SIZE,
    shapes=SPLIT_ROWS,
    layouts={"y": ["offset"], "dy": ["offset"], "dx": ["offset"]},
    benchmark=[shape(65, 32, 1024, 1024, dtype="float16")],
)
def test_softmax_backward(y, dy, dx):
    with crowded_at(y):
        softmax_mask.backward(y, dy, out=dx)
