"""Launching the harness's own kernels, and the structs they take."""

import struct
from functools import cache
from pathlib import Path
from typing import Any

from ..._dtypes import BFLOAT16, DType
from ..._inputs.recipe import Recipe
from ..._launch.build import build_program
from ..._launch.checks import pack_arguments
from ..._launch.program import Launch, Program
from ..._sizes import cdiv
from ..._tensor import Address
from .driver import Gpu, cupy

_BLOCK = 256
_BLOCKS_PER_SM = 16
_FILES = {
    "generate.cu": ("fill", "find_changed", "generate"),
    "arithmetic.cu": ("encode", "decode", "jitter", "fold_segments", "compare"),
    "memory.cu": ("write_guard", "find_overwritten", "find_different", "fingerprint", "spin"),
}


@cache
def _program(name: str, arch: int) -> Program:
    file = next(file for file, names in _FILES.items() if name in names)
    return build_program(Path(__file__).with_name(file), name, arch, ())


def launch_helper(gpu: Gpu, name: str, threads: int, *values: Any, capped: bool = True) -> None:
    """Runs one thread per item, or with `capped` a grid that strides over them."""
    if threads == 0:
        return
    program, blocks = _program(name, gpu.device.arch), cdiv(threads, _BLOCK)
    if capped:
        blocks = min(blocks, gpu.device.sm_count * _BLOCKS_PER_SM)
    plain = [Address(item.data.ptr) if isinstance(item, cupy.ndarray) else item for item in values]
    gpu.execute(Launch(program, pack_arguments(program, plain), (blocks, 1, 1), (_BLOCK, 1, 1)))


def format_struct(dtype: DType) -> bytes:
    kind = 1 if dtype == BFLOAT16 else {"f": 0, "i": 2}.get(dtype.kind, 3)
    return struct.pack("<ii", kind, dtype.itemsize)


def recipe_struct(recipe: Recipe) -> bytes:
    also = (*recipe.also, 0, 0, 0, 0)[:4]
    head = recipe.key, recipe.line_length, recipe.line_stride, recipe.span, recipe.low
    numbers = struct.pack("<4Q5q2i", *head, *also, len(recipe.also), recipe.formula)
    return numbers + format_struct(recipe.dtype) + struct.pack("<f4x", recipe.scale)


def first_of(inverted: int) -> int:
    """The index that a `Mismatches` struct holds."""
    return 2**64 - 1 - int(inverted)
