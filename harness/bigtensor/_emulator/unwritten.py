"""Follows values read from shared memory that nothing wrote.

Compilers load such values and then discard them, so the read is a finding only if the value
goes on to a store, an address or a branch.
"""

from collections.abc import Sequence

import numpy as np

from .binding import Bound
from .code import Instruction, Pointer, Register
from .machine import Machine
from .memory.access import Access
from .registers import Plane
from .types import Lanes, at_lane

_CLEAN = np.zeros(1, np.int32)


class UnwrittenTracker:
    """A register's mark is the number of the load it came from, plus one."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._marks: Plane | None = None
        self._just_loaded: Instruction | None = None
        machine.on_unwritten = self._mark

    @property
    def is_active(self) -> bool:
        return self._marks is not None

    def _mark(self, access: Access, items: Lanes) -> None:
        load = access.instruction
        if not items.any():
            return
        if access.is_atomic:
            self._report(items.any(1) * (load.number + 1), load, "an atomic update")
        self._marks = self._machine.new_plane() if self._marks is None else self._marks
        self._just_loaded = load
        for result, column in zip(load.results, items.T, strict=True):
            if result:
                self._marks[result.number] = column * np.int32(load.number + 1)

    def _of(self, number: int) -> Lanes | None:
        return self._marks[number] if self._marks is not None and number >= 0 else None

    def _report(self, marks: Lanes | None, sink: Instruction, reached: str) -> None:
        if marks is None or not marks.any():
            return
        load = self._machine.kernel.code.body[at_lane(marks, int((marks > 0).argmax())) - 1]
        assert isinstance(load, Instruction)
        where = f" on line {sink.line}" if sink.line and sink.line != load.line else ""
        message = f"shared memory is read where nothing wrote it, and reaches {reached}{where}"
        cause = "fewer slots are written than read, as when a warp count is rounded"
        if any(instruction.opcode == "cp" for instruction in self._machine.kernel.instructions):
            cause = f"an asynchronous copy that was not waited for; or {cause}"
        self._machine.fault("uninitialized", load, marks > 0, message, cause)

    def check_branch(self, condition: Register, branch: Instruction) -> None:
        self._report(self._of(condition.number), branch, "a branch")

    def check_sources(self, instruction: Instruction) -> None:
        self._just_loaded = None
        stores = instruction.opcode in ("st", "atom", "red") and instruction.space != "local"
        for source, number in zip(instruction.sources, instruction.source_numbers, strict=True):
            if stores or isinstance(source, Pointer):
                reached = "an address" if isinstance(source, Pointer) else "a store"
                self._report(self._of(number), instruction, reached)

    def follow(self, bound: Bound, sources: Sequence[Lanes]) -> None:
        instruction = bound.instruction
        if self._marks is None or instruction is self._just_loaded:
            return
        found = [self._of(number) for number in instruction.source_numbers]
        marks = [_CLEAN if mark is None else mark for mark in found]
        if all(mark is None for mark in found):
            made = None
        elif instruction.opcode == "selp":
            made = np.maximum(np.where(sources[2], marks[0], marks[1]), marks[2])
        elif instruction.opcode == "shfl":
            made = self._machine.last_shuffle(marks[0])
        elif instruction.opcode in ("and", "or") and bound.meaning.results[0] == "pred":
            decides = instruction.opcode == "or"  # a sound operand with this value settles it
            settled = ((sources[0] == decides) & (marks[0] == 0)) | (
                (sources[1] == decides) & (marks[1] == 0)
            )
            made = np.maximum(*marks) * ~settled
        else:
            made = np.maximum.reduce(np.broadcast_arrays(*marks))
        for position, number in enumerate(instruction.writes):
            self._marks[number] = None if position and instruction.opcode == "shfl" else made
