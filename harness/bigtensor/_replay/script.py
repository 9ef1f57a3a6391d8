"""What one call of a launcher allocates and launches, with its addresses left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._dtypes import DType
from .._integers import cdiv
from .._launch.program import Launch, Program
from .._launch.target import Target
from .._tensor import Tensor

_SPACING = 2**48
_ALIGNMENT_BYTES = 256


class Pointer(NamedTuple):
    """Slots count a call's arrays, the results that it allocates, its workspace and its flag."""

    slot: int
    offset_bytes: int


@dataclass(frozen=True)
class Script:
    allocated: list[Tensor]
    workspace_bytes: int
    zeroed: list[tuple[Pointer, int]]
    launches: list[tuple[Launch, list[bytes | Pointer]]]
    # The message of the ValueError that a set flag stands for, if there is a flag.
    refusal: str | None
    # Those after this many launches are not given the flag.
    flagging_launches: int
    results: list[tuple[int, Tensor]]
    returns_tuple: bool


class Recording(Target):
    """Makes every check that `gpu` would, on tensors that have no memory."""

    def __init__(self, gpu: Target) -> None:
        self.device, self._gpu = gpu.device, gpu
        self._given: list[Tensor] = []
        self._made: list[tuple[Tensor, bool]] = []
        self._launches: list[Launch] = []
        self.flag: Tensor | None = None
        self.refusal: str | None = None

    def given(self, shape: Sequence[int], dtype: DType, strides: Sequence[int]) -> Tensor:
        self._given.append(Tensor(self, self._next_address(), shape, dtype, strides))
        return self._given[-1]

    def allocate(self, shape: tuple[int, ...], dtype: DType, zeroed: bool) -> Tensor:
        self._made.append((Tensor(self, self._next_address(), shape, dtype), zeroed))
        return self._made[-1][0]

    def _next_address(self) -> int:
        return (len(self._given) + len(self._made) + 1) * _SPACING

    def registers(self, program: Program) -> int | None:
        return self._gpu.registers(program)

    def execute(self, launch: Launch) -> None:
        self._launches.append(launch)

    def native(self, tensor: Tensor) -> Tensor:
        return tensor

    def to_host(self, tensor: Tensor) -> np.ndarray:
        raise TypeError("a launcher that is replayed cannot read a tensor")

    def note_escape(self) -> None:
        raise TypeError("a launcher that is replayed cannot look at an address")

    def script(self, returned: Tensor | tuple[Tensor, ...]) -> Script:
        """Whatever is allocated, and is neither returned nor the flag, joins one workspace."""
        results = returned if isinstance(returned, tuple) else (returned,)
        allocated = [tensor for tensor, _ in self._made if tensor in results]
        whole = [*self._given, *allocated]
        starts = {tensor._address: Pointer(slot, 0) for slot, tensor in enumerate(whole)}
        workspace_bytes, flag = 0, Pointer(len(whole) + 1, 0)
        for tensor, _ in self._made:
            if tensor is self.flag:
                starts[tensor._address] = flag
            elif tensor not in allocated:
                starts[tensor._address] = Pointer(len(whole), workspace_bytes)
                workspace_bytes += cdiv(tensor.nbytes, _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES

        def pointer(address: int) -> Pointer:
            slot, offset_bytes = starts[address - address % _SPACING]
            return Pointer(slot, offset_bytes + address % _SPACING)

        zeroed = [t for t, is_zeroed in self._made if is_zeroed and t.size and t is not self.flag]
        launches = [(launch, _opened(launch, pointer)) for launch in self._launches]
        flagging = [count for count, (_, values) in enumerate(launches, 1) if flag in values]
        return Script(
            allocated,
            workspace_bytes,
            [(pointer(tensor._address), tensor.nbytes) for tensor in zeroed],
            launches,
            self.refusal,
            max(flagging, default=0),
            [(whole.index(tensor), tensor) for tensor in results],
            isinstance(returned, tuple),
        )


def _opened(launch: Launch, pointer: Callable[[int], Pointer]) -> list[bytes | Pointer]:
    return [
        pointer(int.from_bytes(data, "little")) if parameter.is_pointer and any(data) else data
        for parameter, (data, _) in zip(launch.program.parameters, launch.arguments, strict=True)
    ]
