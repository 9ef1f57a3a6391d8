"""The engine on CuPy, with purpose-written kernels where CuPy's own are slow or absent."""

import struct
from math import prod
from typing import Any

import numpy as np

from ..._dtypes import DType, bits_dtype, float_info, is_float
from ..._inputs.placement import poison_bits
from ..._inputs.recipe import Recipe
from ..._reference.engine import Allowance, Array, Box, Engine, Tally
from ..._reference.host_engine import wide_dtype
from ..._sizes import cdiv
from ..._tensor import contiguous_strides
from .driver import Gpu, cupy
from .helpers import first_of, format_struct, launch_helper, recipe_struct

_FOLDS: dict[np.ufunc, int] = {np.add: 0, np.maximum: 1, np.minimum: 2}
_TERMS_PER_THREAD = 64
_TALLY_WORDS = 6
_TALLIES_PER_SLAB = 1024


def _dense(array: Array, dtype: Any = None) -> Array:
    return cupy.asarray(array, dtype, order="C")


class GpuEngine(Engine):
    xp = cupy
    # Six float64 temporaries of this size stay well under 1 GiB.
    window_elements = 2**24
    pass_elements = 2**62

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._slab: Array = None
        self._tallies_used = _TALLIES_PER_SLAB

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    def generate(self, recipe: Recipe, box: Box) -> Array:
        strides = contiguous_strides(recipe.shape)
        first = sum(span.start * stride for span, stride in zip(box, strides, strict=True))
        last = sum((span.stop - 1) * stride for span, stride in zip(box, strides, strict=True))
        shape = tuple(map(len, box))
        if prod(shape) not in (0, last - first + 1):
            return super().generate(recipe, box)
        return self._generate(recipe, shape, None, first)

    def generate_at(self, recipe: Recipe, flat_index: Array) -> Array:
        return self._generate(recipe, flat_index.shape, _dense(flat_index, np.int64), 0)

    def _generate(self, recipe: Recipe, shape: Any, indices: Array, start: int) -> Array:
        out = cupy.empty(shape, np.float64 if is_float(recipe.dtype) else np.int64)
        arguments = out, out.size, indices, start, recipe_struct(recipe)
        launch_helper(self._gpu, "generate", out.size, *arguments)
        return out.astype(wide_dtype(recipe.dtype), copy=False)

    def encode(self, values: Array, dtype: DType) -> Array:
        wide = _dense(values, np.float64 if is_float(dtype) else np.int64)
        out = cupy.empty(wide.shape, bits_dtype(dtype))
        launch_helper(self._gpu, "encode", out.size, out, wide, out.size, format_struct(dtype))
        return out

    def decode(self, bits: Array, dtype: DType) -> Array:
        out = cupy.empty(bits.shape, np.float64 if is_float(dtype) else np.int64)
        arguments = out, _dense(bits), out.size, format_struct(dtype)
        launch_helper(self._gpu, "decode", out.size, *arguments)
        return out.astype(wide_dtype(dtype), copy=False)

    def reduce(self, ufunc: np.ufunc, values: Array, axis: int) -> Array:
        values = _dense(values)
        before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
        inner = prod(after)
        lanes = 1 if inner > 1 else min(32, 1 << (cdiv(length, 4) - 1).bit_length())
        segment = lanes * _TERMS_PER_THREAD
        segments = cdiv(length, segment)
        out = cupy.empty((*before, segments, *after))
        arguments = out, values, out.size, length, inner, segment, segments, lanes, _FOLDS[ufunc]
        launch_helper(self._gpu, "fold_segments", out.size * lanes, *arguments, capped=False)
        return out if segments == 1 else self.reduce(ufunc, out, axis)

    def jitter(self, values: Array, relative: float, absolute: Array | None, key: int) -> Array:
        values = _dense(values)
        out = cupy.empty(values.shape)
        reach = None if absolute is None else _dense(absolute, np.float64)
        launch_helper(self._gpu, "jitter", out.size, out, values, reach, out.size, relative, key)
        return out

    def compare(
        self,
        got_bits: Array,
        expected: Array,
        conditioning: Array | None,
        allowance: Allowance,
        bad: Array | None = None,
    ) -> Any:
        if self._tallies_used == _TALLIES_PER_SLAB:
            self._slab = cupy.zeros((_TALLIES_PER_SLAB, _TALLY_WORDS), np.uint64)
            self._tallies_used = 0
        row, count = self._tallies_used, expected.size
        self._tallies_used += 1
        spread = None if conditioning is None else _dense(conditioning)
        arrays = got_bits, _dense(expected), spread, bad
        launch_helper(
            self._gpu, "compare", count, *arrays, count, _rule(allowance), self._slab[row]
        )
        return self._slab, row

    def collect(self, started: list[Any]) -> list[Tally]:
        slabs = {id(slab): slab for slab, _ in started}
        copies = {key: slab.get() for key, slab in slabs.items()}
        return [_tally(copies[id(slab)][row]) for slab, row in started]


def _rule(allowance: Allowance) -> bytes:
    dtype = allowance.dtype
    info = float_info(dtype if is_float(dtype) else np.dtype(np.float64))
    terms = allowance.ulps, allowance.absolute, allowance.relative, allowance.gain
    limits = float(info.tiny), float(info.max), float(info.eps)
    return struct.pack("<7dQ", *terms, *limits, poison_bits(dtype)) + format_struct(dtype)


def _tally(words: np.ndarray) -> Tally:
    wrong, first_wrong, unwritten, first_unwritten, _, zeros_would_fail = words.tolist()
    first = first_of(max(first_wrong, first_unwritten)) if wrong or unwritten else -1
    return Tally(wrong, unwritten, first, float(words.view(np.float64)[4]), bool(zeros_would_fail))
