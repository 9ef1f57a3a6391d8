"""Launchers for softmax-mask, and the choice between V1 and V2."""

from __future__ import annotations

import math

import bigtensor as bt
from bigtensor._replay.calls import replayed
from bigtensor_kernels._common.arguments import Array, output, require_choice, sizes, tensor
from bigtensor_kernels._common.geometry import PACK_BYTES, WARP_THREADS
from bigtensor_kernels._common.long_rows import launch_tiles
from bigtensor_kernels._common.tiling import (
    HELD_LANE_BYTES,
    MAX_HELD_BYTES,
    TilePolicy,
    cut_of,
    shared_bytes,
    tiles_of_any_row,
)
from bigtensor_kernels.softmax_mask._plan import forward_plan

_v1 = bt.cuda("forward.cu", "softmax_mask_v1")
_v2 = bt.cuda("forward.cu", "softmax_mask_v2")
_backward = bt.cuda("backward.cu", "softmax_backward")

_V1_MAX_ELEMENTS = 2**31 - 1
_V1_MAX_GRID_YZ = 65535

# The best over a sweep of widths on an H100.
_HELD = TilePolicy(36 * 1024, HELD_LANE_BYTES)
_SWEPT = TilePolicy(28 * 1024, 192)
_DIRECT = TilePolicy(0, 4 * PACK_BYTES)
_MAX_DIRECT_BYTES = 16 * 1024
_LEAST_DIRECT_FILL = 0.9
_BACKWARD = TilePolicy(16 * 1024, 128, reads_singly=True)


@replayed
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

    rows, itemsize, mask_itemsize = x.size // keys, x.dtype.itemsize, mask.dtype.itemsize
    is_held = keys * itemsize <= MAX_HELD_BYTES
    policy = _HELD if is_held else _DIRECT if _suits_direct(keys * itemsize) else _SWEPT
    tiles = tiles_of_any_row(rows, keys, itemsize, itemsize + mask_itemsize, 0, policy)
    plan = forward_plan(shape, itemsize, mask_itemsize, tiles)
    is_v2 = variant == "v2" or obstacle
    kernel = (_v2 if is_v2 else _v1)[x.dtype, mask.dtype, is_held]
    grid = math.prod(plan.grid) if is_v2 else plan.grid
    launch_tiles(kernel, (x, mask, y, plan.fields), rows, tiles, grid, plan.shared)
    return y.native()


@replayed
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

    rows, keys, itemsize = y.size // shape[-1], shape[-1], y.dtype.itemsize
    tiles = tiles_of_any_row(rows, keys, itemsize, 2 * itemsize, 0, _BACKWARD)
    arguments = (y, dy, dx, cut_of(rows, keys, tiles))
    grid = bt.cdiv(rows, tiles.rows) * tiles.pieces
    shared = 2 * shared_bytes(tiles.rows * tiles.cols * itemsize)
    launch_tiles(_backward[y.dtype], arguments, rows, tiles, grid, shared)
    return dx.native()


def _suits_direct(row_bytes: int) -> bool:
    """Whether a row is whole packs, which nearly fill the registers of some warps."""
    warps = row_bytes / (_DIRECT.lane_bytes * WARP_THREADS)
    is_full = warps >= _LEAST_DIRECT_FILL * math.ceil(warps)
    return is_full and row_bytes % PACK_BYTES == 0 and row_bytes <= _MAX_DIRECT_BYTES


def _v1_obstacle(shape: tuple[int, ...]) -> str | None:
    """Why V1 cannot take this shape, or None if it can."""
    if math.prod(shape) > _V1_MAX_ELEMENTS:
        return f"its 32-bit offsets reach only {_V1_MAX_ELEMENTS} elements"
    if max(shape[:2]) > _V1_MAX_GRID_YZ:
        return f"its grid holds only {_V1_MAX_GRID_YZ} batches and as many heads"
    return None
