"""Launchers for the simple variants. Each takes w, x, bias, out and the activation's number."""

from __future__ import annotations

import bigtensor as bt
from bigtensor_kernels._common.geometry import BLOCK_THREADS, next_power_of_two, team_block

_zero = bt.cuda("unfused.cu", "fully_connected_zero")
_multiply_add = bt.cuda("unfused.cu", "fully_connected_multiply_add")
_activate = bt.cuda("unfused.cu", "fully_connected_activate")
_thread_per_output = bt.cuda("per_output.cu", "fully_connected_thread_per_output")
_block_per_output = bt.cuda("per_output.cu", "fully_connected_block_per_output")

# Enough for a tile's rows to use all of each 32-byte sector that they touch.
_LEAST_TILE_COLS = 16
_MAX_GRID_X = 2**31 - 1


def launch_unfused(
    w: bt.Tensor, x: bt.Tensor, bias: bt.Tensor | None, out: bt.Tensor, activation: int
) -> None:
    outputs, inputs = w.shape
    dots = bt.empty((outputs,), "float64")
    block = team_block(1, outputs)
    grid = bt.cdiv(outputs, block.teams)
    _zero(dots, outputs, grid=grid, block=block)
    if inputs:
        most_rows = BLOCK_THREADS // min(next_power_of_two(inputs), _LEAST_TILE_COLS)
        tile_rows = min(next_power_of_two(outputs), most_rows)
        tile = (tile_rows, BLOCK_THREADS // tile_rows)
        row_tiles = bt.cdiv(outputs, tile_rows)
        tiles = row_tiles * bt.cdiv(inputs, tile[1])
        _multiply_add[w.dtype](w, x, dots, outputs, inputs, row_tiles, grid=tiles, block=tile)
    _activate[w.dtype](dots, bias, out, outputs, activation, grid=grid, block=block)


def launch_thread_per_output(
    w: bt.Tensor, x: bt.Tensor, bias: bt.Tensor | None, out: bt.Tensor, activation: int
) -> None:
    block = team_block(1, out.size)
    grid = bt.cdiv(out.size, block.teams)
    _thread_per_output[w.dtype](w, x, bias, out, *w.shape, activation, grid=grid, block=block)


def launch_block_per_output(
    w: bt.Tensor, x: bt.Tensor, bias: bt.Tensor | None, out: bt.Tensor, activation: int
) -> None:
    grid, block = min(out.size, _MAX_GRID_X), min(max(x.size, 1), BLOCK_THREADS)
    _block_per_output[w.dtype](w, x, bias, out, *w.shape, activation, grid=grid, block=block)
