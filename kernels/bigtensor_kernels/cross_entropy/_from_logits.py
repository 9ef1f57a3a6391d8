"""Launchers for cross entropy fused from logits."""

from __future__ import annotations

from typing import NamedTuple

import bigtensor as bt
from bigtensor_kernels import reduce
from bigtensor_kernels._common.arguments import Array, output, require_choice, sizes, tensor
from bigtensor_kernels._common.geometry import (
    BLOCK_THREADS,
    MAX_BLOCK_THREADS,
    PACK_BYTES,
    WARP_THREADS,
    Block,
    next_power_of_two,
    streamed_pieces,
    team_block,
)
from bigtensor_kernels.cross_entropy._targets import bad_target_flag

_fused = bt.cuda("from_logits.cu", "cross_entropy_fused")
_split_summarise = bt.cuda("from_logits.cu", "cross_entropy_split_summarise")
_split_loss = bt.cuda("from_logits.cu", "cross_entropy_split_loss")
_split_gradient = bt.cuda("from_logits.cu", "cross_entropy_split_gradient")
_weigh_targets = bt.cuda("from_logits.cu", "cross_entropy_weigh_targets")

# A longer row falls out of L2 between the passes anyway, so it is shared among many blocks.
_MAX_FUSED_ROW_BYTES = 2**20
_FUSED_BYTES_PER_LANE = 256
# An SM runs 1024 of these threads. The stash leaves the rest of its memory to L1, without which
# too few loads can be in flight.
_STASH_BYTES_PER_LANE = 160
_STATIC_SHARED_BYTES = 1024
_TARGETS_PER_BLOCK = 2048


class _Problem(NamedTuple):
    """The arguments that end the kernels' parameter lists, in order."""

    target: bt.Tensor
    rows: int
    weight: bt.Tensor | None
    weight_sum: bt.Tensor | None
    divisor: bt.Tensor | None
    vocab: int
    ignore_index: int
    smoothing: float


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
    if reduction == "mean":
        problem = problem._replace(divisor=_mean_divisor(problem))
    if problem.smoothing and problem.weight is not None:
        problem = problem._replace(weight_sum=_total(problem.weight))

    split = problem.rows > 0 and problem.vocab * logits.dtype.itemsize > _MAX_FUSED_ROW_BYTES
    launch = _launch_split if split else _launch_fused
    row_losses = result if reduction == "none" else None
    with bad_target_flag(check_targets, problem.vocab) as flag:
        block_losses = launch(logits, grad, row_losses, flag, problem)
        if block_losses is not None:
            reduce.sum(block_losses, out=result)
    return result


def _total(values: bt.Tensor) -> bt.Tensor:
    total = bt.empty((), "float32")
    reduce.sum(values, out=total)
    return total


def _mean_divisor(problem: _Problem) -> bt.Tensor:
    grid = max(bt.cdiv(problem.rows, _TARGETS_PER_BLOCK), 1)
    partials = bt.empty((grid,), "float32")
    scalars = (problem.rows, problem.vocab, problem.ignore_index, _TARGETS_PER_BLOCK)
    _weigh_targets(
        problem.target, problem.weight, partials, *scalars, grid=grid, block=BLOCK_THREADS
    )
    return partials if grid == 1 else _total(partials)


def _stash_bytes(block: Block, row_bytes: int) -> int:
    if block.lanes <= WARP_THREADS:
        return 0
    available = bt.device().shared_per_block_optin - _STATIC_SHARED_BYTES
    per_lane = min(_STASH_BYTES_PER_LANE, available // MAX_BLOCK_THREADS)
    return min(per_lane * block.lanes, row_bytes) // PACK_BYTES * PACK_BYTES


def _launch_fused(
    logits: bt.Tensor,
    grad: bt.Tensor | None,
    row_losses: bt.Tensor | None,
    flag: bt.Tensor | None,
    problem: _Problem,
) -> bt.Tensor | None:
    """Run a team per row. Return the blocks' shares of the loss, unless `row_losses` is given."""
    itemsize = logits.dtype.itemsize
    row_bytes = problem.vocab * itemsize
    # Short rows get a lane per four packs, to keep loads coalesced; long ones give a lane more.
    lanes = max(
        min(bt.cdiv(row_bytes, 4 * PACK_BYTES), WARP_THREADS),
        next_power_of_two(bt.cdiv(row_bytes, _FUSED_BYTES_PER_LANE)),
    )
    block = team_block(lanes, problem.rows)
    grid = max(bt.cdiv(problem.rows, block.teams), 1)  # no rows still have a sum and a mean
    shared = 0 if grad is None else _stash_bytes(block, row_bytes)
    block_losses = bt.empty((grid,), "float32") if row_losses is None else None
    tensors = (logits, grad, row_losses, block_losses, flag)
    _fused[logits.dtype, problem.smoothing > 0](
        *tensors, shared // itemsize, *problem, grid=grid, block=block, shared=shared
    )
    return block_losses


def _launch_split(
    logits: bt.Tensor,
    grad: bt.Tensor | None,
    row_losses: bt.Tensor | None,
    flag: bt.Tensor | None,
    problem: _Problem,
) -> bt.Tensor | None:
    """Run many blocks per row. Takes and returns what `_launch_fused` does."""
    rows, vocab, smoothed = problem.rows, problem.vocab, problem.smoothing > 0
    pieces = streamed_pieces(rows, vocab, logits.dtype.itemsize)
    cut = (pieces.per_row, pieces.cols)
    summaries = bt.empty((3, rows, pieces.per_row), "float32")
    _split_summarise[logits.dtype, smoothed](
        logits, problem.weight, summaries, rows, vocab, *cut, grid=pieces.grid, block=pieces.block
    )

    block = team_block(pieces.per_row, rows)
    grid = bt.cdiv(rows, block.teams)
    row_sums = bt.empty((rows, 2), "float32")
    block_losses = bt.empty((grid,), "float32") if row_losses is None else None
    tensors = (logits, summaries, row_sums, row_losses, block_losses, flag)
    _split_loss[logits.dtype](*tensors, pieces.per_row, *problem, grid=grid, block=block)

    if grad is not None:
        _split_gradient[logits.dtype, smoothed](
            logits, grad, row_sums, *cut, *problem, grid=pieces.grid, block=pieces.block
        )
    return block_losses
