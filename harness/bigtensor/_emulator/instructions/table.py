"""The table of instruction meanings.

An entry is a function from a Form, which holds the modifiers, to a Meaning. Any modifier that
the entry does not take makes the instruction unsupported, so none is ever silently ignored.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..code import Instruction
from ..types import DTYPES


@dataclass(frozen=True)
class Meaning:
    """Operand types, and a function from the sources to the result, or to a sequence of them.

    A source of type "address" arrives as int64. With `uses_machine`, the machine comes first.
    """

    results: Sequence[str]
    sources: Sequence[str]
    compute: Callable[..., Any]
    uses_machine: bool = False


class Form:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.types = [modifier for modifier in instruction.modifiers if modifier in DTYPES]
        self.type = self.types[-1] if self.types else ""
        self.untaken = [modifier for modifier in instruction.modifiers if modifier not in DTYPES]

    def take(self, *choices: str) -> str | None:
        """The first of the instruction's modifiers that is among the choices."""
        for modifier in self.untaken:
            if modifier in choices:
                self.untaken.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        if (modifier := self.take(*choices)) is None:
            raise self.instruction.unsupported()
        return modifier

    def ignore(self, *prefixes: str) -> None:
        """For hints about caching and ordering, which change no result here."""
        self.untaken = [m for m in self.untaken if m.partition("::")[0] not in prefixes]

    def uniform(self, arity: int, compute: Callable[..., Any]) -> Meaning:
        """The result and all sources have the instruction's type."""
        return Meaning([self.type], [self.type] * arity, compute)


Entry = Callable[[Form], Meaning]
TABLE: dict[str, list[tuple[Collection[str] | None, Entry]]] = defaultdict(list)


def entry(opcodes: str, types: Collection[str] | None = None) -> Callable[[Entry], Entry]:
    """Registers a meaning for these opcodes, where their last type is one of `types`."""

    def register(function: Entry) -> Entry:
        for opcode in opcodes.split():
            TABLE[opcode].append((types, function))
        return function

    return register


def meaning_of(instruction: Instruction) -> Meaning:
    if instruction.opcode == "unsupported":
        raise instruction.unsupported(instruction.modifiers[0])
    form = Form(instruction)
    for types, function in TABLE.get(instruction.opcode, ()):
        if types is None or form.type in types:
            meaning = function(form)
            if not form.untaken:
                return meaning
    raise instruction.unsupported()
