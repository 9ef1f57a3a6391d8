"""Follows the exact value of integer arithmetic beside the bits that the kernel holds.

A register's *excess* is its exact value less its bits read as signed: zero until something
wraps, and NaN where the exact value is anyone's guess. PTX adds and multiplies signed and
unsigned alike, so an excess is no fault by itself. It is judged where an instruction gives the
bits a meaning (widening, dividing, shifting right, comparing), and reported only when a value
that is wrong under that meaning goes on to an address or a branch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._sizes import format_count
from .binding import Bound
from .code import Immediate, Instruction, Pointer, Register
from .instructions.compare import ORDERINGS
from .machine import Machine
from .slices import is_floating
from .types import DTYPES, Lanes, at_lane, signed, spread

_F64 = np.float64
_NONE = np.zeros(1)
# An odd multiplier this large is a hash or a modular inverse.
_HASH_MULTIPLIER = 2**28

_WRAPPING: dict[str, Callable[..., Lanes]] = {
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    "not": lambda a: -a - 1,
    "mul": np.multiply,
    "mad": lambda a, b, c: a * b + c,
    "shl": lambda a, by: a * np.exp2(by),
}
_INTERPRETING: dict[str, Callable[..., Lanes]] = {
    "cvt": lambda a: a,
    "mul": np.multiply,
    "mad": lambda a, b, c: a * b + c,
    "div": lambda a, b: np.trunc(a / b),
    "rem": np.fmod,
    "shr": lambda a, by: np.floor(a / np.exp2(by)),
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.absolute,
}


@dataclass(frozen=True)
class Shadow:
    """`origin` is the number of the instruction to blame. A predicate's excess is 1 if wrong."""

    excess: Lanes
    origin: Lanes


def _modulus(value: Lanes) -> float:
    return 2.0 ** (8 * value.dtype.itemsize)


def _exact(value: Lanes, shadow: Shadow | None) -> Lanes:
    bits = signed(value).astype(_F64)
    return bits if shadow is None else bits + shadow.excess


def _severity(value: Lanes, excess: Lanes) -> Lanes:
    """0 if right, 1 if right only when read as unsigned, 2 if wrong either way."""
    as_unsigned = (excess == _modulus(value)) & (signed(value) < 0)
    return (np.abs(excess) > 0) * (2 - as_unsigned)


def _ambiguous(value: Lanes) -> Shadow | None:
    """For bits of unknown provenance, where a top bit could mean huge or negative."""
    if value.dtype.kind == "b" or value.dtype.itemsize < 4 or signed(value).min() >= 0:
        return None
    return Shadow(np.where(signed(value) < 0, np.nan, 0.0), _NONE)


class OverflowTracker:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._excess, self._origin = machine.new_plane(), machine.new_plane()
        # For each instruction to blame: an exact value, and what the kernel had instead.
        self._evidence: dict[int, tuple[float, int, int]] = {}
        self._on_chip: dict[str, Shadow] = {}

    def _shadow(self, number: int) -> Shadow | None:
        excess = self._excess[number] if number >= 0 else None
        return None if excess is None else Shadow(excess, self._origin[number])

    def check_addresses(self, instruction: Instruction) -> None:
        for source, number in zip(instruction.sources, instruction.source_numbers, strict=True):
            if isinstance(source, Pointer) and (shadow := self._shadow(number)):
                self._report(shadow, instruction, "an address")

    def check_branch(self, condition: Register, branch: Instruction) -> None:
        if shadow := self._shadow(condition.number):
            self._report(shadow, branch, "a branch")

    def _report(self, shadow: Shadow, sink: Instruction, reached: str) -> None:
        offending, machine = np.abs(shadow.excess) > 0, self._machine
        if not offending.any() or machine.state.learns_wraps:
            return
        number = int(at_lane(shadow.origin, int(offending.argmax())))
        culprit = machine.kernel.code.body[number]
        assert isinstance(culprit, Instruction)
        exact, held, bits = self._evidence.get(number, (np.nan, 0, 32))
        shown = format_count(int(exact)) if abs(exact) < 2**53 else f"about {exact:.6g}"
        where = f" on line {sink.line}" if sink.line and sink.line != culprit.line else ""
        message = f"{shown} wrapped to {held} in {bits} bits, and reached {reached}{where}"
        narrows = culprit.opcode in ("cvt", "ld", "and", "mov")
        cause = (
            "a 64-bit value is narrowed to 32 bits; keep it in a 64-bit variable"
            if narrows
            else "32-bit index arithmetic; widen an operand to 64 bits before the operation"
        )
        cause = cause if bits == 32 else "the index arithmetic overflows 64 bits"
        blamed = sink if culprit.opcode == "ld" or not culprit.line else culprit
        machine.fault("overflow", blamed, offending, message, cause)

    def follow(self, bound: Bound, sources: Sequence[Lanes], results: Sequence[Lanes]) -> None:
        instruction = bound.instruction
        shadows = [self._shadow(number) for number in instruction.source_numbers]
        if instruction.opcode == "st":
            self._store(sources[1:], shadows[1:], bound)
            return
        made = self._results(bound, sources, shadows, results)
        for register, shadow in zip(instruction.results, made, strict=True):
            if register:
                keeps = shadow is not None and shadow.excess.any()
                self._excess[register.number] = shadow.excess if shadow and keeps else None
                self._origin[register.number] = shadow.origin if shadow and keeps else None

    def _results(
        self,
        bound: Bound,
        sources: Sequence[Lanes],
        shadows: list[Shadow | None],
        results: Sequence[Lanes],
    ) -> list[Shadow | None]:
        instruction, meaning = bound.instruction, bound.meaning
        opcode, modifiers = instruction.opcode, instruction.modifiers
        if not results or is_floating(instruction):
            return [None] * len(results)
        if opcode == "ld":
            return self._load(bound, sources[0], results)
        first, result = shadows[0] if shadows else None, results[0]
        made: Shadow | None
        if opcode == "setp":
            made = self._comparison(bound, sources, shadows, result)
            return [made] * len(results)
        if result.dtype.kind == "b":
            made = self._logic(bound, sources, shadows, result)
        elif opcode == "selp":
            made = self._selection(sources, shadows, result)
        elif result.dtype.itemsize < 4 or "cc" in modifiers:
            made = None
        elif opcode == "cvta" or (opcode == "mov" and len(sources) == len(results) == 1):
            made = first
        elif opcode == "shfl":
            move = self._machine.last_shuffle
            made = first and Shadow(move(first.excess), move(first.origin))
        elif self._narrows(bound):
            made = self._narrowed(bound, first, result)
        elif opcode in ("and", "or"):
            made = self._masked(instruction, sources, shadows, result)
        elif opcode in _WRAPPING and "wide" not in modifiers and "hi" not in modifiers:
            made = self._wrapping(instruction, sources, shadows, result)
        elif opcode in _INTERPRETING and not (opcode == "mad" and "hi" in modifiers):
            made = self._interpreting(instruction, meaning.sources, sources, shadows, result)
        else:
            made = _ambiguous(result)
        return [made, *map(_ambiguous, results[1:])]

    def _blame(
        self,
        instruction: Instruction,
        exact: Lanes,
        result: Lanes,
        inputs: Sequence[tuple[Lanes, Shadow | None]],
    ) -> Shadow | None:
        """The shadow of a result. It is this instruction's doing if worse than every source."""
        state = self._machine.state
        excess = exact - signed(result)
        fits = np.abs(exact + 0.5) < _modulus(result) / 2
        inherited = [(value, shadow) for value, shadow in inputs if shadow]
        if not inherited and fits.all():
            return None
        worst, origin = np.zeros(1, int), _NONE
        for value, shadow in inherited:
            severity = _severity(value, shadow.excess)
            worst, origin = (
                np.maximum(worst, severity),
                np.where(severity > worst, shadow.origin, origin),
            )
        # Past 2^53 the exact value is itself rounded, and only its range can be trusted.
        excess = np.where(fits & (worst == 0), 0.0, excess)
        fresh = _severity(result, excess) > worst
        if fresh.any() and state.learns_wraps:
            state.benign_wraps.add(instruction.number)
        if instruction.number in state.benign_wraps or self._machine.kernel.is_suppressed(
            instruction
        ):
            return _ambiguous(result)
        if fresh.any():
            lane = int(fresh.argmax())
            held = at_lane(signed(result), lane)
            self._evidence[instruction.number] = at_lane(exact, lane), held, 8 * result.itemsize
        return Shadow(excess, np.where(fresh, float(instruction.number), origin))

    def _wrapping(
        self,
        instruction: Instruction,
        sources: Sequence[Lanes],
        shadows: list[Shadow | None],
        result: Lanes,
    ) -> Shadow | None:
        multiplies = instruction.opcode in ("mul", "mad")
        if (
            result.itemsize == 8
            and not any(shadows)
            and not (multiplies or instruction.opcode == "shl")
        ):
            return None
        for factor in sources[:2] if multiplies else ():
            is_constant = len(factor) == 1 and any(
                isinstance(s, Immediate) for s in instruction.sources[:2]
            )
            if is_constant and factor[0] & 1 and abs(int(signed(factor)[0])) >= _HASH_MULTIPLIER:
                if isinstance(instruction.sources[0 if factor is sources[0] else 1], Immediate):
                    return Shadow(np.full(1, np.nan), _NONE)
        exact = _WRAPPING[instruction.opcode](*map(_exact, sources, shadows))
        return self._blame(instruction, exact, result, list(zip(sources, shadows, strict=True)))

    def _narrows(self, bound: Bound) -> bool:
        instruction = bound.instruction
        source = instruction.sources[0] if instruction.sources else None
        if instruction.opcode not in ("cvt", "mov") or "sat" in instruction.modifiers:
            return False
        types = (*bound.meaning.sources, *bound.meaning.results)
        from_wide = isinstance(source, Register) and source.size_bytes == 8
        return from_wide and min(DTYPES[name].itemsize for name in types) == 4

    def _narrowed(self, bound: Bound, shadow: Shadow | None, result: Lanes) -> Shadow | None:
        """Also cvt.s64.s32 of a 64-bit register, which narrows and widens in one."""
        wide = self._machine.registers[bound.instruction.reads[0]]
        if wide is None:
            return None
        exact = _exact(wide, shadow)
        exact = np.where(np.abs(exact) < 2**53, exact, np.nan)
        if bound.meaning.sources[0] == "u32":
            exact = np.where((exact < 0) & (exact >= -(2**31)), signed(result), exact)
        made = self._blame(bound.instruction, exact, result, [(wide, shadow)])
        if (evidence := self._evidence.get(bound.instruction.number)) and made:
            self._evidence[bound.instruction.number] = (*evidence[:2], 32)
        return made

    def _masked(
        self,
        instruction: Instruction,
        sources: Sequence[Lanes],
        shadows: list[Shadow | None],
        result: Lanes,
    ) -> Shadow | None:
        """Rounding down and adding disjoint bits keep an excess. Keeping the low bits drops it."""
        (a, b), (first, second) = map(signed, sources), shadows
        if instruction.opcode == "and" and a.itemsize == 8 and len(b) == 1 and b[0] >> 31 == 1:
            exact = _exact(a, first) - (a & (b ^ 0xFFFFFFFF))  # a narrowing to unsigned
            exact = np.where((exact < 2**53) & (exact >= 0), exact, signed(result))
            made = self._blame(instruction, exact, result, [(a, first)])
            if (evidence := self._evidence.get(instruction.number)) and made:
                self._evidence[instruction.number] = (*evidence[:2], 32)
            return made
        shadow, other = (first, b) if first else (second, a)
        if shadow is None or (first and second):
            return _ambiguous(result)
        # Or-ing in a high word puts a split 64-bit value together again.
        keeps = other < 0 if instruction.opcode == "and" else (a & b == 0) & (other >> 31 == 0)
        return Shadow(np.where(keeps, shadow.excess, 0.0), shadow.origin)

    def _judged(
        self, value: Lanes, shadow: Shadow | None, type_name: str
    ) -> tuple[Lanes, Lanes | None]:
        """The value as it should have been, and the lanes in which the bits mean something else."""
        meant = value.astype(_F64)
        if shadow is None:
            return meant, None
        wrong = _severity(value, shadow.excess) > (type_name[0] != "s")
        if not wrong.any():
            return meant, None
        exact, lane = _exact(value, shadow), int(wrong.argmax())
        if value.itemsize == 4 and abs(at_lane(shadow.excess, lane)) % 2**32 == 0:
            origin = int(at_lane(shadow.origin, lane))
            self._evidence[origin] = at_lane(exact, lane), at_lane(value, lane), 32
        return np.where(wrong, exact, meant), wrong

    def _judge_all(
        self, types: Sequence[str], sources: Sequence[Lanes], shadows: Sequence[Shadow | None]
    ) -> tuple[list[Lanes], Lanes, Lanes]:
        ideals, any_wrong, origin = [], np.zeros(1, bool), _NONE
        for value, shadow, type_name in zip(sources, shadows, types, strict=True):
            ideal, wrong = self._judged(value, shadow, type_name)
            ideals.append(ideal)
            if shadow and wrong is not None:
                any_wrong, origin = any_wrong | wrong, np.where(wrong, shadow.origin, origin)
        return ideals, any_wrong, origin

    def _interpreting(
        self,
        instruction: Instruction,
        types: Sequence[str],
        sources: Sequence[Lanes],
        shadows: list[Shadow | None],
        result: Lanes,
    ) -> Shadow | None:
        honest = _NONE
        if result.dtype.kind == "u" and signed(result).min() < 0:
            honest = (signed(result) < 0) * (2.0**32 if result.itemsize == 4 else np.nan)
            honest = np.where(signed(result) < 0, honest, 0.0)
        here = np.full(1, float(instruction.number))
        if not any(shadows):
            return None if honest is _NONE else Shadow(honest, here)
        ideals, wrong, origin = self._judge_all(types, sources, shadows)
        if self._machine.kernel.is_suppressed(instruction):
            return Shadow(honest, here)
        exact = _INTERPRETING[instruction.opcode](*ideals)
        exact = np.floor(exact / _modulus(result)) if "hi" in instruction.modifiers else exact
        return Shadow(
            np.where(wrong, exact - signed(result), honest), np.where(wrong, origin, here)
        )

    def _comparison(
        self, bound: Bound, sources: Sequence[Lanes], shadows: list[Shadow | None], result: Lanes
    ) -> Shadow | None:
        instruction = bound.instruction
        holds = ORDERINGS.get(instruction.modifiers[0])
        # Equality is modular, and is how carries are detected.
        if holds is None or not any(shadows[:2]) or self._machine.kernel.is_suppressed(instruction):
            return None
        types, bound_operand = list(bound.meaning.sources[:2]), instruction.sources[1]
        if isinstance(bound_operand, Immediate) and bound_operand.value in (0, -1):
            # The compiler tests an unsigned value's top bit with a signed comparison.
            if shadows[0] and _severity(sources[0], shadows[0].excess).max() < 2:
                return None
        ideals, wrong, origin = self._judge_all(types, sources[:2], shadows[:2])
        return Shadow((wrong & (holds(*ideals) != holds(*sources[:2]))).astype(_F64), origin)

    def _logic(
        self, bound: Bound, sources: Sequence[Lanes], shadows: list[Shadow | None], result: Lanes
    ) -> Shadow | None:
        if not any(shadows) or bound.meaning.uses_machine or set(bound.meaning.sources) != {"pred"}:
            return None
        ideals, origin = [], _NONE
        for value, shadow in zip(sources, shadows, strict=True):
            ideals.append(value ^ (shadow.excess > 0) if shadow else value)
            origin = np.where(shadow.excess > 0, shadow.origin, origin) if shadow else origin
        return Shadow((bound.meaning.compute(*ideals) != result).astype(_F64), origin)

    def _selection(
        self, sources: Sequence[Lanes], shadows: list[Shadow | None], result: Lanes
    ) -> Shadow | None:
        if not any(shadows):
            return None
        a, b, choice = (shadow or Shadow(_NONE, _NONE) for shadow in shadows)
        misled = choice.excess > 0
        first = sources[2] ^ misled
        exact = np.where(first, _exact(sources[0], a), _exact(sources[1], b))
        origin = np.where(misled, choice.origin, np.where(first, a.origin, b.origin))
        kept = np.where(first, a.excess, b.excess)
        return Shadow(np.where(misled, exact - signed(result), kept), origin)

    def _load(self, bound: Bound, address: Lanes, results: Sequence[Lanes]) -> list[Shadow | None]:
        machine, instruction = self._machine, bound.instruction
        if instruction.space == "param" and len(results) == 1 and results[0].itemsize >= 4:
            offsets = machine.kernel.code.parameter_offsets
            if len(address) == 1 and address[0] in offsets:
                meant = machine.launch.arguments[offsets.index(address[0])].value
                if meant is not None and abs(meant) < 2**53:
                    made = self._blame(instruction, np.array([float(meant)]), results[0], [])
                    if made and (evidence := self._evidence.get(instruction.number)):
                        self._evidence[instruction.number] = (*evidence[:2], 32)
                    return [made]
        words = self._words(bound.meaning.results)
        if words is None or words[0] not in self._on_chip:
            return [None if words else _ambiguous(result) for result in results]
        held = self._on_chip[words[0]]
        return [Shadow(held.excess[at], held.origin[at]) for at in words[1]]

    def _store(self, values: Sequence[Lanes], shadows: list[Shadow | None], bound: Bound) -> None:
        words = self._words([name for name in bound.meaning.sources if name in DTYPES])
        if words is None or (words[0] not in self._on_chip and not any(shadows)):
            return
        space, machine = words[0], self._machine
        if space not in self._on_chip:
            count = len((machine.shared if space == "shared" else machine.local).data) // 4
            self._on_chip[space] = Shadow(np.zeros(count), np.zeros(count))
        held = self._on_chip[space]
        for at, value, shadow in zip(words[1], values, shadows, strict=False):
            held.excess[at] = spread(shadow.excess, len(at)) if shadow else 0
            held.origin[at] = spread(shadow.origin, len(at)) if shadow else 0
            if value.itemsize == 8:
                held.excess[at + 1] = 0

    def _words(self, types: Sequence[str]) -> tuple[str, list[Lanes]] | None:
        """The on-chip space just accessed, and for each item the number of its first word."""
        if self._machine.last_on_chip is None or DTYPES[types[0]].itemsize < 4:
            return None
        (space, held), size = self._machine.last_on_chip, DTYPES[types[0]].itemsize
        return space, [(held + size * item) // 4 for item in range(len(types))]
