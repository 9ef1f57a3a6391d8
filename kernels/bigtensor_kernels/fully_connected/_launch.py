"""Launcher for the fully connected layer."""

from __future__ import annotations

import bigtensor as bt
from bigtensor_kernels._common.arguments import Array, output, require_choice, sizes, tensor
from bigtensor_kernels._common.geometry import PACK_BYTES, streamed_pieces, team_block
from bigtensor_kernels.fully_connected import _baselines

_fused = bt.cuda("fused.cu", "fully_connected_fused")
_finish = bt.cuda("fused.cu", "fully_connected_finish")

_ACTIVATIONS = ("identity", "relu", "tanh", "sigmoid")

# Sharing loads of x among rows relieves the cache, but a small layer needs the extra blocks more.
_ROWS_SHARING_X = 4
_MIN_BYTES_TO_SHARE_X = 2**20


def forward(
    w: Array,
    x: Array,
    bias: Array | None = None,
    activation: str = "identity",
    *,
    out: Array | None = None,
    variant: str | None = None,
) -> Array:
    """Return `activation(w @ x + bias)`, for `w` of shape (outputs, inputs).

    `activation` is "identity", "relu", "tanh" or "sigmoid". All tensors have one dtype, and `out`
    must not overlap `w` or `x`. `variant` is "unfused", "thread_per_output" or "block_per_output".
    """
    require_choice("activation", activation, _ACTIVATIONS)
    require_choice("variant", variant, _VARIANTS)
    w = tensor("w", w)
    outputs, inputs = sizes("w", w, "outputs inputs")
    dtype = w.dtype.name
    x = tensor("x", x, (dtype,), (inputs,))
    bias = None if bias is None else tensor("bias", bias, (dtype,), (outputs,))
    out = output("out", out, dtype, (outputs,))
    if outputs:
        _VARIANTS[variant](w, x, bias, out, _ACTIVATIONS.index(activation))
    return out.native()


def _rows_per_team(w: bt.Tensor) -> int:
    outputs, inputs = w.shape
    aligned_alike = inputs * w.dtype.itemsize % PACK_BYTES == 0
    worthwhile = outputs >= _ROWS_SHARING_X and w.nbytes >= _MIN_BYTES_TO_SHARE_X
    return _ROWS_SHARING_X if aligned_alike and worthwhile else 1


def _launch_fused(
    w: bt.Tensor, x: bt.Tensor, bias: bt.Tensor | None, out: bt.Tensor, activation: int
) -> None:
    outputs, inputs = w.shape
    rows = _rows_per_team(w)
    pieces = streamed_pieces(bt.cdiv(outputs, rows), inputs, w.dtype.itemsize)
    partials = None if pieces.per_row == 1 else bt.empty((outputs, pieces.per_row), "float32")
    geometry = (outputs, inputs, pieces.per_row, pieces.cols)
    _fused[w.dtype, rows](
        w, x, bias, out, partials, *geometry, activation, grid=pieces.grid, block=pieces.block
    )
    if partials is not None:
        block = team_block(pieces.per_row, outputs)
        grid = bt.cdiv(outputs, block.teams)
        _finish[w.dtype](
            partials, bias, out, outputs, pieces.per_row, activation, grid=grid, block=block
        )


_VARIANTS = {
    None: _launch_fused,
    "unfused": _baselines.launch_unfused,
    "thread_per_output": _baselines.launch_thread_per_output,
    "block_per_output": _baselines.launch_block_per_output,
}
