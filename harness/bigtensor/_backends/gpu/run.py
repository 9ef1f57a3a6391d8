"""One run of one shape on the GPU."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..._dtypes import DType
from ..._inputs.placement import OUTPUT_GUARD, POISON, Placement
from ..._launch.program import Launch, Program
from ..._records import Finding
from ..._reference.engine import Array, Box
from ..._reference.source import Source
from ..._reference.windows import slices_of
from ..._sizes import cdiv
from ..._tensor import Address, Tensor, contiguous_strides
from ..base import Damage, Run
from .arena import Slot
from .driver import Gpu, bits_of, cupy, to_host
from .helpers import RUN, launch_helper
from .scans import Scans
from .structs import recipe_struct

_WORKSPACE_GUARD_BYTES = 4096


class GpuRun(Run):
    def __init__(
        self, gpu: Gpu, source: Source, base: int, placed: Sequence[tuple[Placement, Slot]]
    ) -> None:
        super().__init__(gpu.device)
        self._gpu = gpu
        self._source = source
        self._placed = [(place, slot, base) for place, slot in placed]
        self._workspaces: list[Any] = []
        self._early: list[tuple[Tensor, Array]] = []
        self._prints: list[tuple[Array, Array]] = []
        self._scans = Scans(gpu)
        # While timing, workspace is handed out as it would be in production.
        self.guards_workspace = True
        for place, slot in placed:
            tensor = Tensor(self, base + slot.start, place.shape, place.dtype, place.strides)
            self.tensors[place.name] = tensor
            self._lay_guards(place, slot, base)
            if place.is_input:
                self._fill(place, tensor)

    def _write_guard(self, start: int, stop: int, pattern: int) -> None:
        count = stop - start
        launch_helper(self._gpu, "write_guard", (count + 15) // 16, Address(start), count, pattern)

    def _lay_guards(self, place: Placement, slot: Slot, base: int) -> None:
        self._write_guard(base + slot.front, base + slot.start, place.guard)
        self._write_guard(base + slot.stop, base + slot.back, place.guard)
        if not place.is_dense:
            self._write_guard(base + slot.start, base + slot.stop, place.guard)
            if not place.is_input:
                self._fill_pattern(self.tensors[place.name], POISON)
        elif not place.is_input:
            self._write_guard(base + slot.start, base + slot.stop, POISON)

    def _fill_pattern(self, tensor: Tensor, pattern: int) -> None:
        """Repeats a 16-bit pattern over a strided tensor's elements alone."""
        bits = bits_of(tensor)
        if tensor.dtype.itemsize > 1:
            bits[...] = np.full(4, pattern, np.uint16).view(bits.dtype)[0]
            return
        parity = cupy.asarray(tensor._address % 2, np.uint8)
        for axis, size in enumerate(tensor.shape):
            parity = parity[..., None] ^ (cupy.arange(size) * tensor.stride(axis) % 2 == 1)
        bits[...] = cupy.where(parity, np.uint8(pattern >> 8), np.uint8(pattern & 0xFF))

    def _is_plain(self, place: Placement) -> bool:
        return place.is_dense and place.name not in self._source.op.derived

    def _fill(self, place: Placement, tensor: Tensor) -> None:
        source = self._source
        if self._is_plain(place):
            recipe = recipe_struct(source.recipes[place.name])
            arguments = tensor, place.dtype.itemsize, place.size, 0, recipe
            launch_helper(self._gpu, "fill", cdiv(place.size, RUN), *arguments)
            return
        bits = bits_of(tensor)
        for box, window in source.windows_of(place.name):
            bits[slices_of(box)] = source.bits(place.name, window)

    def allocate(self, shape: tuple[int, ...], dtype: DType, zeroed: bool) -> Tensor:
        if not self.guards_workspace:
            return self._gpu.allocate(shape, dtype, zeroed)
        size, guard = prod(shape) * dtype.itemsize, _WORKSPACE_GUARD_BYTES
        memory = cupy.cuda.alloc(size + 2 * guard)
        self._workspaces.append(memory)
        name = f"workspace {len(self._workspaces)}"
        place = Placement(name, shape, dtype, contiguous_strides(shape), 0, False, True)
        self._placed.append((place, Slot(0, guard, guard + size, size + 2 * guard), memory.ptr))
        self._write_guard(memory.ptr, memory.ptr + size + 2 * guard, OUTPUT_GUARD)
        self._write_guard(memory.ptr + guard, memory.ptr + guard + size, 0 if zeroed else POISON)
        return Tensor(self, memory.ptr + guard, shape, dtype)

    def execute(self, launch: Launch) -> None:
        self._gpu.execute(launch)

    def registers(self, program: Program) -> int:
        return self._gpu.registers(program)

    def adopt(self, array: Any) -> Tensor:
        return self._gpu.adopt(array)

    def export(self, tensor: Tensor, framework: str) -> Any:
        self.note_escape()
        return self._gpu.export(tensor, framework)

    def to_host(self, tensor: Tensor) -> np.ndarray:
        return to_host(tensor)

    def repeats_worth_making(self) -> int:
        return 1 if max(tensor.size for tensor in self.tensors.values()) > 2**26 else 4

    def settle(self, outputs: Sequence[Tensor]) -> None:
        # Queued at once on the caller's stream, these see what the caller's next kernel would.
        self._early = [(tensor, self._start_fingerprint(tensor)) for tensor in outputs]
        cupy.cuda.runtime.deviceSynchronize()

    def start_scans(self) -> None:
        self._prints = [(early, self._start_fingerprint(tensor)) for tensor, early in self._early]
        for place, slot, base in self._placed:
            if place.is_input and not place.is_output:
                self._scan_input(place)
            first, size = base + slot.start, slot.stop - slot.start
            self._scans.overwritten(place, "guard", first, slot.front - slot.start, 0)
            self._scans.overwritten(place, "guard", first, size, slot.back - slot.start)

    def unfinished_work(self) -> list[Finding]:
        if all(early.item() == late.item() for early, late in self._prints):
            return []
        message = "an output was still changing after the test function's stream had finished"
        cause = "work was left on another stream; make the current stream wait for it"
        return [Finding("unfinished", message, cause)]

    def _start_fingerprint(self, tensor: Tensor) -> Array:
        bits, total = cupy.asarray(bits_of(tensor), order="C"), cupy.zeros((), np.uint64)
        count = bits.nbytes
        launch_helper(self._gpu, "fingerprint", (count + 15) // 16, bits, count, total)
        return total

    def fingerprint(self, tensor: Tensor) -> int:
        return self._start_fingerprint(tensor).item()

    def read(self, tensor: Tensor, box: Box) -> Array:
        return cupy.asarray(bits_of(tensor[slices_of(box)]), order="C")

    def damage(self) -> list[Damage]:
        for place, slot, base in self._placed:
            if not place.is_dense:
                self._fill_pattern(self.tensors[place.name], place.guard)
                self._scans.overwritten(place, "gap", base + slot.start, 0, slot.stop - slot.start)
        return self._scans.collect()

    def _scan_input(self, place: Placement) -> None:
        scans, source, tensor = self._scans, self._source, self.tensors[place.name]
        if self._is_plain(place):
            scans.changed(place, tensor, source.recipes[place.name])
            return
        pairs = (
            (box, self.read(tensor, box), source.bits(place.name, window))
            for box, window in source.windows_of(place.name)
        )
        scans.different(place, pairs)

    def close(self) -> None:
        """A run and its tensors refer to each other, so dropping it frees no device memory."""
        self._workspaces.clear()
        self._early.clear()
        self._prints.clear()
        self._scans = Scans(self._gpu)
