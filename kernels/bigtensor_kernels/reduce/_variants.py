"""The ways to reduce each row of a tensor, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import bigtensor as bt
from bigtensor_kernels._common.geometry import (
    BLOCK_THREADS,
    MAX_PIECE_BYTES,
    WARP_THREADS,
    Pieces,
    streamed_pieces,
    team_block,
    wave_pieces,
)
from bigtensor_kernels._common.tiling import TilePolicy, row_tiles, shared_bytes
from bigtensor_kernels._common.tuning import Tuning, tuning_for

_vectorised = bt.cuda("vectorised.cu", "reduce_vectorised")
_short_rows = bt.cuda("short_rows.cu", "reduce_short_rows")
_shared_tree = bt.cuda("scalar.cu", "reduce_shared_tree")
_warp_shuffle = bt.cuda("scalar.cu", "reduce_warp_shuffle")
_async_copy = bt.cuda("async_copy.cu", "reduce_async_copy")
_cooperative = bt.cuda("cooperative.cu", "reduce_cooperative")
_kahan = bt.cuda("kahan.cu", "reduce_kahan")

UNTUNED = Tuning(BLOCK_THREADS, packs_per_thread=4)
_MULTI_ELEMENT_ITEMS = 16
_ASYNC_COPY_ARCH = 80
_OPS = ("Sum", "Max", "Min")
# The best over a sweep of widths on an H100.
_MAX_SHORT_ROW_BYTES = 8 * 1024
_CUT_ROW_PIECE_BYTES = 32 * 1024
_TILES = TilePolicy(16 * 1024, 128, WARP_THREADS, reads_singly=True)


class Reduction(NamedTuple):
    """`op` over each `cols` elements of `x` into `out`, by way of results of `partial_dtype`."""

    op: str
    x: bt.Tensor
    out: bt.Tensor
    cols: int
    partial_dtype: str

    @property
    def extent(self) -> tuple[int, int, int]:
        """Rows, columns and the bytes of an element."""
        return self.out.size, self.cols, self.x.dtype.itemsize


def _launch(kernel: Any, job: Reduction, results: bt.Tensor, pieces: Pieces) -> None:
    geometry = (job.out.size, job.cols, pieces.per_row, pieces.cols)
    kernel(job.x, results, *geometry, grid=pieces.grid, block=pieces.block)


def _by_pieces(template: Any, job: Reduction, pieces: Pieces, *constants: int) -> None:
    """Reduce each piece with `template`, then the pieces' results the default way."""
    shape = (job.out.size, pieces.per_row)
    results = job.out if pieces.per_row == 1 else bt.empty(shape, job.partial_dtype)
    _launch(template[job.x.dtype, results.dtype, job.op, *constants], job, results, pieces)
    if results is not job.out:
        _streamed(job._replace(x=results, cols=pieces.per_row), UNTUNED)


def _streamed(job: Reduction, tuning: Tuning) -> None:
    rows, cols, itemsize = job.extent
    is_cut = rows > 1 and cols * itemsize > MAX_PIECE_BYTES
    most_bytes = _CUT_ROW_PIECE_BYTES if is_cut else MAX_PIECE_BYTES
    pieces = streamed_pieces(rows, cols, itemsize, tuning.block_threads, most_bytes)
    if rows == 1 and cols * itemsize <= MAX_PIECE_BYTES:
        # A second launch would cost more than the other blocks save.
        pieces = pieces._replace(per_row=1, cols=max(cols, pieces.cols), grid=1)
    _by_pieces(_vectorised, job, pieces, tuning.launch_bound, tuning.packs_per_thread)


def _by_tiles(job: Reduction) -> None:
    rows, cols, itemsize = job.extent
    tiles = row_tiles(rows, cols, itemsize, 0, _TILES)
    arguments = (job.x, job.out, rows, cols, tiles.rows, _OPS.index(job.op))
    grid, shared = bt.cdiv(rows, tiles.rows), shared_bytes(tiles.rows * cols * itemsize)
    _short_rows[job.x.dtype, job.out.dtype](*arguments, grid=grid, block=tiles.block, shared=shared)


def _default(job: Reduction) -> None:
    if job.out.size > 1 and 0 < job.cols * job.x.dtype.itemsize <= _MAX_SHORT_ROW_BYTES:
        _by_tiles(job)
    else:
        _streamed(job, tuning_for("reduce", job.x.dtype.name) or UNTUNED)


def _scalar_pieces(job: Reduction, items_per_lane: int) -> Pieces:
    rows, piece_cols = job.out.size, BLOCK_THREADS * items_per_lane
    per_row = max(bt.cdiv(job.cols, piece_cols), 1)
    lanes = bt.cdiv(min(job.cols, piece_cols), items_per_lane)
    # Short rows share a block, or there could be more blocks than a grid holds.
    block = team_block(lanes if lanes == BLOCK_THREADS else min(lanes, WARP_THREADS), rows)
    return Pieces(per_row, piece_cols, block, bt.cdiv(rows * per_row, block.teams))


def _by_shared_tree(job: Reduction) -> None:
    _by_pieces(_shared_tree, job, _scalar_pieces(job, 1))


def _by_warp_shuffle(job: Reduction, items_per_lane: int) -> None:
    _by_pieces(_warp_shuffle, job, _scalar_pieces(job, items_per_lane), items_per_lane)


def _wave(kernel: Any) -> int:
    return kernel.resident_blocks(BLOCK_THREADS) * bt.device().sm_count


def _by_one_wave(job: Reduction) -> None:
    wave = _wave(_vectorised[job.x.dtype, job.partial_dtype, job.op, *UNTUNED])
    _by_pieces(_vectorised, job, wave_pieces(*job.extent, wave), *UNTUNED)


def _by_async_copy(job: Reduction) -> None:
    if (arch := bt.device().arch) < _ASYNC_COPY_ARCH:
        raise ValueError(
            f"variant 'async_copy' needs sm_{_ASYNC_COPY_ARCH} or later, and this GPU is sm_{arch}"
        )
    _by_pieces(_async_copy, job, streamed_pieces(*job.extent))


def _by_cooperative_grid(job: Reduction) -> None:
    rows, kernel = job.out.size, _cooperative[job.x.dtype, job.out.dtype, job.op]
    wave = _wave(kernel)
    pieces = wave_pieces(*job.extent, wave)
    partials = None if pieces.per_row == 1 else bt.empty((rows, pieces.per_row), "float32")
    arguments = (job.x, job.out, partials, rows, job.cols, pieces.per_row, pieces.cols)
    kernel(*arguments, grid=min(pieces.grid, wave), block=pieces.block, cooperative=True)


def _by_kahan(job: Reduction) -> None:
    pieces = streamed_pieces(*job.extent)
    terms = 2 * pieces.per_row
    results = job.out if pieces.per_row == 1 else bt.empty((job.out.size, terms), "float32")
    _launch(_kahan[job.x.dtype, results.dtype], job, results, pieces)
    if results is not job.out:
        _by_kahan(job._replace(x=results, cols=terms))


VARIANTS: dict[str | None, Callable[[Reduction], None]] = {
    None: _default,
    "shared_tree": _by_shared_tree,
    "warp_shuffle": partial(_by_warp_shuffle, items_per_lane=1),
    "multi_element": partial(_by_warp_shuffle, items_per_lane=_MULTI_ELEMENT_ITEMS),
    "vectorised": _by_one_wave,
    "async_copy": _by_async_copy,
    "cooperative": _by_cooperative_grid,
}
SUM_VARIANTS = {**VARIANTS, "kahan": _by_kahan}
