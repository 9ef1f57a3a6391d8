"""Launchers for cross entropy fused from logits."""

from __future__ import annotations

from typing import NamedTuple

import bigtensor as bt
from bigtensor_kernels import reduce
from bigtensor_kernels._common.arguments import Array, output, require_choice, sizes, tensor
from bigtensor_kernels._common.geometry import BLOCK_THREADS
from bigtensor_kernels._common.long_rows import launch_tiles
from bigtensor_kernels._common.tiling import (
    HELD_LANE_BYTES,
    MAX_HELD_BYTES,
    TilePolicy,
    cut_of,
    shared_bytes,
    tiles_of_any_row,
)
from bigtensor_kernels._common.tuning import replayed_as_tuned
from bigtensor_kernels.cross_entropy._targets import bad_target_flag

_held = bt.cuda("from_logits.cu", "cross_entropy_held")
_swept = bt.cuda("from_logits.cu", "cross_entropy_swept")
_weigh_targets = bt.cuda("from_logits.cu", "cross_entropy_weigh_targets")

# The best over a sweep of widths on an H100.
_HELD = TilePolicy(24 * 1024, HELD_LANE_BYTES)
_SWEPT = TilePolicy(28 * 1024, 224)
_L2_SHARE_AHEAD = 1 / 6
_TARGET_BYTES = 8
_TARGETS_PER_BLOCK = 2048


class _Problem(NamedTuple):
    """What the caller chose, and the sums that follow from it."""

    target: bt.Tensor
    rows: int
    weight: bt.Tensor | None
    weight_sum: bt.Tensor | None
    divisor: bt.Tensor | None
    vocab: int
    ignore_index: int
    smoothing: float


@replayed_as_tuned
def loss(
    logits: Array,
    target: Array,
    *,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    check_targets: bool = True,
    out: Array | None = None,
    variant: str | None = None,
) -> Array:
    """Return the float32 cross entropy of `logits` (rows, vocab) against int64 `target` (rows).

    `weight` (float32, one per class), `ignore_index`, `reduction` ("none", "sum" or "mean") and
    `label_smoothing` mean what they do in PyTorch. A target out of range raises ValueError, which
    means waiting for the device; with `check_targets=False` that row's loss is NaN instead.
    """
    require_choice("variant", variant, (None,))
    logits = tensor("logits", logits)
    problem = _problem(logits, target, weight, ignore_index, reduction, label_smoothing)
    return _launch(logits, None, out, problem, reduction, check_targets).native()


@replayed_as_tuned
def loss_and_grad(
    logits: Array,
    target: Array,
    *,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    check_targets: bool = True,
    out: Array | None = None,
    grad_out: Array | None = None,
    variant: str | None = None,
) -> tuple[Array, Array]:
    """Return what `loss` does, and its gradient with the shape and dtype of `logits`.

    `grad_out=logits` works in place. With `reduction="none"` each row of the gradient is that of
    the row's own loss. A row whose target is ignored or out of range gets zeros.
    """
    require_choice("variant", variant, (None,))
    logits = tensor("logits", logits)
    problem = _problem(logits, target, weight, ignore_index, reduction, label_smoothing)
    grad = output("grad_out", grad_out, logits.dtype.name, tuple(logits.shape))
    return _launch(logits, grad, out, problem, reduction, check_targets).native(), grad.native()


def _problem(
    logits: bt.Tensor,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> _Problem:
    require_choice("reduction", reduction, ("none", "sum", "mean"))
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {smoothing!r}")
    rows, vocab = sizes("logits", logits, "rows vocab")
    target = tensor("target", target, ("int64",), (rows,))
    weight = None if weight is None else tensor("weight", weight, ("float32",), (vocab,))
    return _Problem(target, rows, weight, None, None, vocab, ignore_index, float(smoothing))


def _launch(
    logits: bt.Tensor,
    grad: bt.Tensor | None,
    out: Array | None,
    problem: _Problem,
    reduction: str,
    check_targets: bool,
) -> bt.Tensor:
    result = output("out", out, "float32", (problem.rows,) if reduction == "none" else ())
    with bad_target_flag(check_targets, problem.vocab) as flag:
        if reduction == "mean":
            # This reads every target first, so the host need not wait for the logits.
            problem, flag = problem._replace(divisor=_mean_divisor(problem, flag)), None
        if problem.smoothing and problem.weight is not None:
            problem = problem._replace(weight_sum=_total(problem.weight))
        _launch_tiles(logits, grad, result, flag, problem)
    return result


def _total(values: bt.Tensor) -> bt.Tensor:
    total = bt.empty((), "float32")
    reduce.sum(values, out=total)
    return total


def _mean_divisor(problem: _Problem, flag: bt.Tensor | None) -> bt.Tensor:
    grid = max(bt.cdiv(problem.rows, _TARGETS_PER_BLOCK), 1)
    partials = bt.empty((grid,), "float32")
    scalars = (problem.rows, problem.vocab, problem.ignore_index, _TARGETS_PER_BLOCK)
    _weigh_targets(
        problem.target, problem.weight, partials, flag, *scalars, grid=grid, block=BLOCK_THREADS
    )
    return partials if grid == 1 else _total(partials)


def _launch_tiles(
    logits: bt.Tensor,
    grad: bt.Tensor | None,
    result: bt.Tensor,
    flag: bt.Tensor | None,
    problem: _Problem,
) -> None:
    """`result` is each row's loss or, if it is a scalar, their sum or mean."""
    rows, itemsize = problem.rows, logits.dtype.itemsize
    cols = problem.vocab if rows else 0  # no rows still have a sum and a mean
    is_held = 0 < cols * itemsize <= MAX_HELD_BYTES
    policy = _HELD if is_held else _SWEPT
    tiles = tiles_of_any_row(rows, cols, itemsize, itemsize, _TARGET_BYTES, policy)
    grid = max(bt.cdiv(rows, tiles.rows), 1) * tiles.pieces
    shared = shared_bytes(tiles.rows * tiles.cols * itemsize, tiles.rows * _TARGET_BYTES)

    if result.ndim == 0:
        parts = bt.empty((grid,), "float32")
    else:
        parts = result if tiles.pieces == 1 else bt.empty((rows, tiles.pieces), "float32")
    row_losses, block_losses = (parts, None) if result.ndim else (None, parts)
    options = (
        problem.weight,
        problem.weight_sum,
        problem.divisor,
        problem.ignore_index,
        problem.smoothing,
    )
    cut = cut_of(rows, problem.vocab, tiles)
    arguments = (logits, grad, row_losses, block_losses, flag, cut, problem.target, *options)
    if is_held:
        _held[logits.dtype](*arguments, grid=grid, block=tiles.block, shared=shared)
    else:
        ahead_bytes = int(_L2_SHARE_AHEAD * bt.device().l2_bytes)
        ahead = ahead_bytes // (tiles.cols * itemsize) if tiles.pieces > 1 else 0
        launch_tiles(_swept[logits.dtype], (*arguments, ahead), rows, tiles, grid, shared)
    if parts is not result:
        reduce.sum(parts, axis=-1, out=result)
