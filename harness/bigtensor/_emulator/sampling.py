"""Chooses the blocks of a probe."""

from math import prod

from .._launch.program import Dim3
from .memory.buffer import Buffer
from .memory.global_memory import Usage


def _axis_steps(grid: Dim3) -> dict[int, int]:
    """For each axis that has several blocks: its step in block numbers, and its length."""
    return {prod(grid[:axis]): size for axis, size in enumerate(grid) if size > 1}


def first_sample(grid: Dim3) -> set[int]:
    """Both ends, one block well inside, and the second and last along each axis."""
    blocks = prod(grid)
    chosen = {0, blocks - 1, max(0, blocks - 2), blocks * 31 // 32}
    for step, size in _axis_steps(grid).items():
        chosen |= {step, step * (size - 1)}
    return chosen


def blocks_at_ends(grid: Dim3, usage: dict[Buffer, Usage]) -> set[int]:
    """The blocks that should touch the last element of each buffer that the sample fell short of.

    Offsets are taken to grow evenly along each axis, and in a grid-stride loop to start over
    after the last block. A wrong guess costs a block's time and nothing else.
    """
    chosen: set[int] = set()
    for buffer, seen in usage.items():
        firsts = seen.first_offsets
        if seen.highest_offset >= buffer.stop - 1 or 0 not in firsts:
            continue
        axes = [
            (firsts.get(step, firsts[0]) - firsts[0], step, size)
            for step, size in _axis_steps(grid).items()
        ]
        axes = sorted((axis for axis in axes if axis[0] > 0), reverse=True)
        rest, number = buffer.stop - 1 - firsts[0], 0
        for slope, step, size in axes:
            along, rest = divmod(rest, slope)
            number += along % size * step
        chosen |= {number} if axes else set()
    return chosen
