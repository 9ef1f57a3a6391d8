"""Searches for memory that a kernel should have left alone. All are queued, then read at once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

import numpy as np

from ..._inputs.placement import Placement
from ..._inputs.recipe import Recipe
from ..._reference.engine import Array, Box
from ..._reference.windows import flat_index
from ..._sizes import cdiv
from ..._tensor import Address, Tensor
from ..base import Damage
from .driver import Gpu, cupy
from .helpers import RUN, launch_helper
from .structs import first_of, recipe_struct

_RESULTS_PER_SLAB = 256
_RESULT_BYTES = 16

# A result's number, and the way from the position it holds to an index in the tensor.
_Part = tuple[int, Callable[[int], int]]


class Scans:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._slabs: list[Array] = []
        self._started = 0
        self._regions: list[tuple[str, Literal["input", "guard", "gap"], list[_Part]]] = []

    def overwritten(
        self, place: Placement, where: Literal["guard", "gap"], first: int, start: int, stop: int
    ) -> None:
        """Scans the bytes from `start` to `stop`, counted from the address of the first element."""
        itemsize, size = place.dtype.itemsize, stop - start
        arguments = Address(first + start), size, place.guard, itemsize
        number = self._start("find_overwritten", cdiv(size, 16), *arguments)
        self._regions.append((place.name, where, [(number, lambda at: (start + at) // itemsize)]))

    def changed(self, place: Placement, tensor: Tensor, recipe: Recipe) -> None:
        arguments = tensor, place.size, recipe_struct(recipe)
        number = self._start("find_changed", cdiv(place.size, RUN), *arguments)
        self._regions.append((place.name, "input", [(number, int)]))

    def different(self, place: Placement, windows: Iterable[tuple[Box, Array, Array]]) -> None:
        """Each window comes with the bits that it holds and those it should."""
        parts: list[_Part] = []
        for box, got, wanted in windows:
            number = self._start("find_different", got.size, got, wanted, got.size, got.itemsize)
            parts.append((number, partial(flat_index, box, shape=place.shape)))
        self._regions.append((place.name, "input", parts))

    def _start(self, kernel: str, threads: int, *arguments: Any) -> int:
        row = self._started % _RESULTS_PER_SLAB
        if row == 0:
            self._slabs.append(cupy.zeros((_RESULTS_PER_SLAB, 2), np.uint64))
        result = Address(self._slabs[-1].data.ptr + row * _RESULT_BYTES)
        launch_helper(self._gpu, kernel, threads, *arguments, result)
        self._started += 1
        return self._started - 1

    def collect(self) -> list[Damage]:
        results = [row for slab in self._slabs for row in slab.get().tolist()]
        found = []
        for name, where, parts in self._regions:
            hits = [(results[number], locate) for number, locate in parts if results[number][0]]
            if hits:
                first = min(locate(first_of(inverted)) for (_, inverted), locate in hits)
                found.append(Damage(name, where, first, sum(count for (count, _), _ in hits)))
        return found
