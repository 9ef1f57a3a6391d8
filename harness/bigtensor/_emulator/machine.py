"""The state of a batch of blocks: registers, on-chip memory, and which lanes are running."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from .._errors import KernelFault
from .._records import Finding, Kind
from .code import Instruction
from .group import Group
from .memory.access import Access, AccessFault
from .memory.async_copies import CopiesInFlight
from .memory.layout import REGION_BITS, WINDOWS
from .memory.local import LocalMemory, require_within
from .memory.shared import SharedMemory, Threads
from .registers import Plane
from .state import Abandoned, LaunchState
from .types import Lanes, spread, uninitialised

if TYPE_CHECKING:
    from .kernel import Kernel

_ALL = slice(None)


class Machine:
    def __init__(self, kernel: "Kernel", state: LaunchState, block_numbers: np.ndarray) -> None:
        self.kernel = kernel
        self.state = state
        self.launch = launch = state.launch
        self.block_numbers = block_numbers
        blocks = len(block_numbers)
        self.lane_count = blocks * launch.threads
        self.group = self._everyone = Group(np.arange(self.lane_count), launch.threads)
        self.registers = Plane(self.lane_count, uninitialised)
        self.planes = [self.registers]
        self.alive = np.full(blocks, launch.threads)
        # Blocks that have used a value which the work left out would have changed.
        self.tainted = np.zeros(blocks, bool)
        self.shared = SharedMemory(
            kernel.code.shared,
            launch.shared_bytes,
            blocks,
            launch.threads,
            kernel.shared_granule,
            reports_races=not launch.program.compiler_places_barriers,
        )
        self.local = LocalMemory(kernel.code.local_bytes, self.lane_count)
        # What the last instruction did, for trackers that follow values through it.
        self.last_shuffle: Callable[[Lanes], Lanes] = lambda value: value
        self.last_on_chip: tuple[str, Lanes] | None = None
        self.on_unwritten: Callable[[Access, Lanes], None] = lambda access, items: None

    @cached_property
    def copies(self) -> CopiesInFlight:
        return CopiesInFlight(self.lane_count)

    def new_plane(self) -> Plane:
        """Room for one more thing to know about each register, following the running lanes."""
        plane = Plane(self.lane_count)
        plane.switch(0, self.group.lanes)
        self.planes.append(plane)
        return plane

    def switch(self, live: int, lanes: Lanes) -> None:
        for plane in self.planes:
            plane.switch(live, lanes)
        whole = len(lanes) == self.lane_count
        self.group = self._everyone if whole else Group(lanes, self.launch.threads)

    def describe_lane(self, position: int) -> str:
        def coordinates(number: int, sizes: tuple[int, int, int]) -> str:
            along = [int(at) for at in np.unravel_index(number, sizes, order="F")]
            return str(tuple(along)) if sizes[1:] != (1, 1) else str(along[0])

        block = coordinates(self.block_numbers[self.group.slot[position]], self.launch.grid)
        return (
            f"block {block}, thread {coordinates(self.group.thread[position], self.launch.block)}"
        )

    def fault(
        self, kind: Kind, at: Instruction, offending: Lanes, message: str, cause: str | None
    ) -> NoReturn:
        """Raises a finding, unless made-up data may be all that led to it."""
        position = int(spread(offending, self.group.size).argmax())
        by_data = kind in ("crash", "endless_loop") or self.kernel.is_steered_by_data(at)
        if by_data and self.tainted[self.group.slot[position]]:
            raise Abandoned
        program = self.launch.program
        file, line = (at.file, at.line) if at.file else (program.path, None)
        if not at.file and program.path.lower().endswith(".ptx"):
            line = at.ptx_line
        file = os.path.normpath(file)
        message = f"{program.name}: {message} ({self.describe_lane(position)})"
        raise KernelFault(Finding(kind, message, cause, file, line))

    def _by_space(
        self, access: Access, addresses: Lanes, chosen: Lanes
    ) -> Iterator[tuple[str, Lanes, Lanes, Lanes]]:
        """Each space touched: its rows of the access, its lanes of the group, its addresses."""
        if access.space != "generic":
            yield access.space, _ALL, chosen, addresses
            return
        regions, rest = addresses >> REGION_BITS, np.ones(len(addresses), bool)
        for space, window in (*WINDOWS.items(), ("global", 0)):
            rows = regions == window >> REGION_BITS if window else rest
            if rows.all():
                yield space, _ALL, chosen, addresses - window
                return
            if rows.any():
                yield (
                    space,
                    rows,
                    np.arange(self.group.size)[chosen][rows],
                    addresses[rows] - window,
                )
            rest = rest & ~rows

    def _report(self, access: Access, fault: AccessFault, chosen: Lanes) -> NoReturn:
        offending = np.zeros(self.group.size, bool)
        offending[chosen] = fault.offending
        self.fault(fault.kind, access.instruction, offending, str(fault), fault.cause)

    def _sampled_blocks(self, chosen: Lanes) -> Lanes | None:
        return self.block_numbers[self.group.slot[chosen]] if self.state.is_sampling else None

    def is_global(self, access: Access, addresses: Lanes) -> bool:
        return all(space == "global" for space, *_ in self._by_space(access, addresses, _ALL))

    def distinct_addresses(self, access: Access, addresses: Lanes) -> Lanes:
        """Equal only for lanes that mean the same memory."""
        is_shared = addresses >> REGION_BITS == WINDOWS["shared"] >> REGION_BITS
        return addresses + (is_shared | (access.space == "shared")) * (self.group.slot << 32)

    def load(self, access: Access, addresses: Lanes, chosen: Lanes = _ALL) -> Lanes:
        """`chosen` picks the running lanes that the addresses belong to."""
        if access.space != "param" and chosen is _ALL:
            addresses = spread(addresses, self.group.size)
        result = None
        for space, rows, lanes, own in self._by_space(access, addresses, chosen):
            try:
                loaded = self._load_from(space, access, own, lanes)
            except AccessFault as fault:
                self._report(access, fault, lanes)
            if rows is _ALL:
                return loaded
            if result is None:
                result = np.empty((len(addresses), access.count), access.dtype)
            result[rows], self.last_on_chip = loaded, None
        return result

    def _load_from(self, space: str, access: Access, addresses: Lanes, lanes: Lanes) -> Lanes:
        group, state = self.group, self.state
        self.last_on_chip = None
        if space == "param":
            require_within(access, addresses, len(state.parameters), "the parameters")
            return access.gather(state.parameters, addresses)
        if space == "local":
            held = self.local.locate(access, addresses, group.lanes[lanes])
            self.last_on_chip = space, held
            return access.gather(self.local.data, held)
        if space == "shared":
            held = self.shared.locate(access, addresses, group.slot[lanes])
            self.last_on_chip = space, held
            rows, unwritten = self.shared.load(access, held, Threads.of(group, lanes))
            if unwritten is not None and lanes is _ALL:
                self.on_unwritten(access, unwritten & ~self.tainted[group.slot, None])
            return rows
        blocks = self._sampled_blocks(lanes)
        rows, doubted = state.memory.load(access, addresses, blocks, state.skipped_loops)
        if doubted is not None:
            self.tainted[group.slot[lanes][doubted]] = True
        return rows

    def store(self, access: Access, addresses: Lanes, data: Lanes, chosen: Lanes = _ALL) -> None:
        for space, rows, lanes, own in self._by_space(access, spread(addresses, len(data)), chosen):
            try:
                self._store_to(space, access, own, data[rows], lanes)
            except AccessFault as fault:
                self._report(access, fault, lanes)
            self.last_on_chip = self.last_on_chip if rows is _ALL else None

    def _store_to(
        self, space: str, access: Access, addresses: Lanes, data: Lanes, lanes: Lanes
    ) -> None:
        group = self.group
        if space == "local":
            held = self.local.locate(access, addresses, group.lanes[lanes])
            access.scatter(self.local.data, held, data)
            self.last_on_chip = space, held
        elif space == "shared":
            held = self.shared.locate(access, addresses, group.slot[lanes])
            self.shared.store(access, held, data, Threads.of(group, lanes))
            self.last_on_chip = space, held
        elif space == "param":
            raise access.instruction.unsupported("a store to a kernel parameter")
        else:
            doubted = self.tainted[group.slot[lanes]] if self.tainted.any() else None
            self.state.memory.store(access, addresses, data, self._sampled_blocks(lanes), doubted)
            self.last_on_chip = None
