"""Launchers for softmax-mask, and the choice between V1 and V2."""

from __future__ import annotations

import math
from typing import NamedTuple

import bigtensor as bt
from bigtensor_kernels import reduce
from bigtensor_kernels._common.arguments import Array, output, require_choice, sizes, tensor
from bigtensor_kernels._common.geometry import (
    BLOCK_THREADS,
    MAX_BLOCK_THREADS,
    PACK_BYTES,
    next_power_of_two,
    team_block,
)

_v1 = bt.cuda("forward.cu", "softmax_mask_v1")
_v2 = bt.cuda("forward.cu", "softmax_mask_v2")
_merge = bt.cuda("forward.cu", "softmax_mask_merge")
_backward = bt.cuda("backward.cu", "softmax_backward")

_V1_MAX_ELEMENTS = 2**31 - 1
_V1_MAX_GRID_YZ = 65535

# What a lane holds in registers. It must fit the 64 that a block of 1024 threads allows.
_FORWARD_PACKS = 4
_BACKWARD_ELEMENTS = 16
_UNALIGNED_ELEMENTS = 12

# V2 covers about this many contiguous bytes of one head before it moves to the next head. The
# mask's share stays in L2 meanwhile. The best of 2^11 to 2^23 on an H100.
_V2_TILE_BYTES = 2**21


class _Layout(NamedTuple):
    """A row is `pieces` pieces, in each of which `lanes` lanes hold `packs` packs of `width`."""

    width: int
    packs: int
    lanes: int
    pieces: int


def forward(
    x: Array, mask: Array, *, out: Array | None = None, variant: str | None = None
) -> Array:
    """Return `softmax(x + mask)` over the last axis. A row that is all -inf gives NaN.

    `x` is (batch, heads, queries, keys). `mask` is (batch, 1, queries, keys), in x's dtype or
    float32. `out` may be `x`. Variant "v1" has 32-bit offsets and a 3-D grid, and refuses shapes
    that overflow them; "v2" takes any shape. The default is V1 wherever it is valid.
    """
    require_choice("variant", variant, (None, "v1", "v2"))
    x = tensor("x", x)
    batch, _, queries, keys = shape = sizes("x", x, "batch heads queries keys")
    mask = tensor("mask", mask, (x.dtype.name, "float32"), (batch, 1, queries, keys))
    obstacle = _v1_obstacle(shape)
    if variant == "v1" and obstacle:
        raise ValueError(f"variant 'v1' cannot take x of shape {shape}: {obstacle}; use 'v2'")
    y = output("out", out, x.dtype.name, shape)
    if x.size == 0:
        return y.native()

    launch = _launch_v2 if variant == "v2" or obstacle else _launch_v1
    layout = _layout((x, mask, y), _FORWARD_PACKS * PACK_BYTES // x.dtype.itemsize)
    row_sums = None
    if layout.pieces > 1:
        rows = x.size // keys
        piece_sums = bt.empty((2, rows, layout.pieces), "float32")
        row_sums = bt.empty((rows, 2), "float32")
        launch(x, mask, y, piece_sums, None, layout)
        block = team_block(layout.pieces, rows)
        grid = bt.cdiv(rows, block.teams)
        _merge(piece_sums, row_sums, rows, layout.pieces, grid=grid, block=block)
    launch(x, mask, y, None, row_sums, layout)
    return y.native()


def backward(y: Array, dy: Array, *, out: Array | None = None, variant: str | None = None) -> Array:
    """Return `y * (dy - sum(dy * y))` over the last axis: the gradient of `forward` for `x`.

    `y` and `dy` have one shape and dtype. `out` may be either of them.
    """
    require_choice("variant", variant, (None,))
    y = tensor("y", y)
    shape = tuple(y.shape)
    if not shape:
        raise ValueError("y must have at least one axis")
    dy = tensor("dy", dy, (y.dtype.name,), shape)
    dx = output("out", out, y.dtype.name, shape)
    if y.size == 0:
        return dx.native()

    rows, keys = y.size // shape[-1], shape[-1]
    width, packs, lanes, pieces = _layout((y, dy, dx), _BACKWARD_ELEMENTS)
    kernel = _backward[y.dtype, width, packs]
    block = team_block(lanes, rows)
    grid = bt.cdiv(rows * pieces, block.teams)
    row_dots = None
    if pieces > 1:
        piece_dots = bt.empty((rows, pieces), "float32")
        row_dots = bt.empty((rows,), "float32")
        kernel(y, dy, dx, piece_dots, None, rows, keys, pieces, grid=grid, block=block)
        reduce.sum(piece_dots, axis=-1, out=row_dots)
    kernel(y, dy, dx, None, row_dots, rows, keys, pieces, grid=grid, block=block)
    return dx.native()


def _v1_obstacle(shape: tuple[int, ...]) -> str | None:
    """Why V1 cannot take this shape, or None if it can."""
    if math.prod(shape) > _V1_MAX_ELEMENTS:
        return f"its 32-bit offsets reach only {_V1_MAX_ELEMENTS} elements"
    if max(shape[:2]) > _V1_MAX_GRID_YZ:
        return f"its grid holds only {_V1_MAX_GRID_YZ} batches and as many heads"
    return None


def _layout(tensors: tuple[bt.Tensor, ...], aligned_elements: int) -> _Layout:
    """Lay a row out in registers. The first tensor has the narrowest dtype."""
    keys = tensors[0].shape[-1]
    width = PACK_BYTES // tensors[0].dtype.itemsize
    elements = aligned_elements
    if keys % width or any(each.data_ptr() % PACK_BYTES for each in tensors):
        width, elements = 1, _UNALIGNED_ELEMENTS
    lanes = bt.cdiv(keys, elements)
    if lanes <= MAX_BLOCK_THREADS:
        return _Layout(width, elements // width, lanes, 1)
    return _Layout(width, elements // width, BLOCK_THREADS, bt.cdiv(lanes, BLOCK_THREADS))


def _launch_v1(
    x: bt.Tensor,
    mask: bt.Tensor,
    y: bt.Tensor,
    piece_sums: bt.Tensor | None,
    row_sums: bt.Tensor | None,
    layout: _Layout,
) -> None:
    batch, heads, queries, keys = x.shape
    block = team_block(layout.lanes, queries)
    grid = (bt.cdiv(queries, block.teams) * layout.pieces, heads, batch)
    geometry = (batch * heads * queries, queries, keys, layout.pieces)
    _v1[x.dtype, mask.dtype, layout.width, layout.packs](
        x, mask, y, piece_sums, row_sums, *geometry, grid=grid, block=block
    )


def _launch_v2(
    x: bt.Tensor,
    mask: bt.Tensor,
    y: bt.Tensor,
    piece_sums: bt.Tensor | None,
    row_sums: bt.Tensor | None,
    layout: _Layout,
) -> None:
    batch, heads, queries, keys = x.shape
    tile = next_power_of_two(min(queries, _V2_TILE_BYTES // (keys * x.dtype.itemsize)))
    while -queries % tile > queries // 64:  # the last tile's spare teams would be wasted
        tile //= 2
    teams = batch * heads * bt.cdiv(queries, tile) * tile * layout.pieces
    block = team_block(layout.lanes, teams)
    geometry = (batch * heads * queries, *x.shape, layout.pieces, tile.bit_length() - 1)
    _v2[x.dtype, mask.dtype, layout.width, layout.packs](
        x, mask, y, piece_sums, row_sums, *geometry, grid=bt.cdiv(teams, block.teams), block=block
    )
