"""Runs a batch of blocks to completion, always advancing the lanes that are furthest behind."""

import numpy as np

from .._errors import NotReached
from .binding import Bound
from .code import Instruction
from .flow import Block
from .kernel import Kernel
from .loops import LoopWatcher
from .machine import Machine
from .overflow import OverflowTracker
from .slices import address_registers, is_floating, result_registers
from .specials import arrive_for_absent_blocks
from .state import STEP_COST, Abandoned, LaunchState
from .types import Lanes
from .unwritten import UnwrittenTracker


def _prepare(kernel: Kernel, block: Block) -> list[tuple[Bound, bool]]:
    """Each instruction bound, and whether it can have a part in an overflow that matters."""

    def steers(instruction: Instruction) -> bool:
        stores = instruction.opcode == "st" and kernel.shadows_memory
        writes = not kernel.shadowed.isdisjoint(instruction.writes)
        return (
            stores or writes or bool(address_registers(instruction) + result_registers(instruction))
        )

    if block not in kernel.prepared:
        kernel.prepared[block] = [(Bound(each), steers(each)) for each in block.instructions]
    return kernel.prepared[block]


class Scheduler:
    def __init__(self, kernel: Kernel, state: LaunchState, block_numbers: np.ndarray) -> None:
        self._machine = machine = Machine(kernel, state, block_numbers)
        self._overflow = OverflowTracker(machine) if state.tracks_overflow else None
        self._unwritten = UnwrittenTracker(machine)
        self._loops = LoopWatcher(machine)
        self._ready: dict[int, list[Lanes]] = {}
        self._at_barrier: list[tuple[Block, Lanes]] = []
        # Lanes in a loop that waits for a store, and how many stores had been made by then.
        self._sleeping: list[tuple[Block, Lanes, int]] = []

    def run(self) -> None:
        block: Block | None = self._machine.kernel.blocks[0]
        with np.errstate(all="ignore"):
            while block is not None:
                if self._loops.is_in_loop:
                    self._loops.leave_loops_before(block.position)
                if block.instructions:
                    self._execute(block)
                following = self._leave(block)
                if following and (not self._ready or following.position < min(self._ready)):
                    block = following
                    continue
                if following:
                    self._park(following, self._machine.group.lanes)
                block = self._resume(block.live_out)

    def _execute(self, block: Block) -> None:
        machine, unwritten = self._machine, self._unwritten
        self._spend(len(block.instructions))
        watches = self._overflow is not None or bool(self._loops.recording)
        for bound, steers in _prepare(machine.kernel, block):
            if (watches and steers) or unwritten.is_active:
                self._execute_watched(bound, steers)
            else:
                bound.run(machine)

    def _spend(self, steps: int) -> None:
        machine, state = self._machine, self._machine.state
        state.steps += steps
        state.cost += steps * (STEP_COST + machine.group.size)
        if state.cost > state.most_steps * STEP_COST:
            if machine.tainted.any():
                raise Abandoned
            name = machine.launch.program.name
            raise NotReached(f"{name} was still running when the emulator's step budget ran out")

    def _execute_watched(self, bound: Bound, steers: bool) -> None:
        machine, instruction = self._machine, bound.instruction
        overflow = self._overflow if steers else None
        unwritten = self._unwritten if self._unwritten.is_active else None
        sources = [read(machine) for read in bound.readers]
        if overflow and bound.meaning.uses_machine:
            overflow.check_addresses(instruction)
        if overflow and instruction.opcode in ("st", "cvt"):
            overflow.check_results(instruction)
        if unwritten:
            unwritten.check_sources(instruction)
        results = bound.compute(machine, sources)
        if overflow:
            overflow.follow(bound, sources, results)
        if unwritten:
            unwritten.follow(bound, sources)
        if instruction.opcode == "setp" and self._loops.recording and not is_floating(instruction):
            self._loops.note_comparison(instruction, *sources[:2])
        bound.write(machine, results)

    def _leave(self, block: Block) -> Block | None:
        """Where the running lanes all go next, or None if they have been put aside."""
        machine = self._machine
        if block.ending == "branch":
            return self._branch(block)
        if block.ending == "exit":
            machine.alive -= np.bincount(machine.group.slot, minlength=len(machine.alive))
            self._release_barriers()
            return None
        if block.ending == "barrier":
            if self._at_barrier or machine.group.size < machine.alive.sum():
                self._at_barrier.append((block.successors[0], machine.group.lanes))
                self._release_barriers()
                return None
            machine.shared.order_blocks(...)
        if block.ending == "latch":
            self._spend(1)
            if self._loops.at_latch(block) == "sleep":
                self._sleeping.append((block, machine.group.lanes, machine.state.stores))
                return None
        return block.successors[0]

    def _branch(self, block: Block) -> Block | None:
        machine, condition = self._machine, block.condition
        assert condition and block.last
        if self._overflow:
            self._overflow.check_branch(condition, block.last)
        if self._unwritten.is_active:
            self._unwritten.check_branch(condition, block.last)
        if not machine.state.steered_blindly and block in machine.kernel.branches_on_data:
            machine.state.steered_blindly = True
        if_true, if_false = block.successors[:: -1 if condition.negated else 1]
        holds = machine.registers[condition.number]
        count = 0 if holds is None else np.count_nonzero(holds)
        if count == 0 or count == len(holds):
            return if_true if count else if_false
        self._park(if_true, machine.group.lanes[holds])
        self._park(if_false, machine.group.lanes[~holds])
        return None

    def _park(self, block: Block, lanes: Lanes) -> None:
        self._ready.setdefault(block.position, []).append(lanes)

    def _release_barriers(self) -> None:
        """A barrier opens once every thread of its block that has not exited is at one."""
        machine, threads = self._machine, self._machine.launch.threads
        if not self._at_barrier:
            return
        slots = np.concatenate([lanes for _, lanes in self._at_barrier]) // threads
        arrived = np.bincount(slots, minlength=len(machine.alive))
        opened = (arrived == machine.alive) & (arrived > 0)
        machine.shared.order_blocks(opened)
        waiting, self._at_barrier = self._at_barrier, []
        for block, lanes in waiting:
            passes = opened[lanes // threads]
            if passes.any():
                self._park(block, lanes[passes])
            if not passes.all():
                self._at_barrier.append((block, lanes[~passes]))

    def _resume(self, live: int) -> Block | None:
        machine = self._machine
        if not self._ready and self._sleeping:
            self._wake(live)
        if not self._ready:
            return None
        position = min(self._ready)
        parts = self._ready.pop(position)
        machine.switch(
            live, parts[0] if len(parts) == 1 else np.sort(np.concatenate(parts), kind="stable")
        )
        return machine.kernel.blocks[position]

    def _wake(self, live: int) -> None:
        machine = self._machine
        sleeping, self._sleeping = self._sleeping, []
        if all(stores == machine.state.stores for *_, stores in sleeping):
            absent = machine.launch.blocks - len(machine.block_numbers)
            if absent and machine.launch.cooperative:
                arrive_for_absent_blocks(machine, absent)
            elif absent:
                raise Abandoned  # they may be waiting for a block that is not in this batch
            else:
                machine.switch(live, sleeping[0][1])
                why = "nothing will change what it is waiting for"
                self._loops.report_endless(sleeping[0][0], why)
        for latch, lanes, _ in sleeping:
            self._park(latch.successors[0], lanes)
