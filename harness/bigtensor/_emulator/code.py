"""A linked kernel: flat instructions over numbered registers and placed variables."""

from dataclasses import dataclass, field

from .._errors import NotReached

SPACES = ("global", "shared", "local", "param", "const")


@dataclass(frozen=True)
class Register:
    number: int
    # 0 for a predicate.
    size_bytes: int
    negated: bool = False


@dataclass(frozen=True)
class Immediate:
    value: int | float
    # For a float written as its bits, how many bytes those are.
    float_bytes: int = 0


@dataclass(frozen=True)
class Special:
    """A special register such as %tid.x, or the address of a variable in global memory."""

    name: str


@dataclass(frozen=True)
class Pointer:
    base: Register | Immediate | Special
    offset: int


Operand = Register | Immediate | Special | Pointer


@dataclass(eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    # None stands for the sink, `_`.
    results: list[Register | None]
    sources: list[Operand]
    ptx_line: int
    file: str | None = None
    line: int | None = None
    guard: Register | None = None
    # A branch's label number.
    target: int | None = None
    number: int = 0

    def __post_init__(self) -> None:
        bases = [source.base if isinstance(source, Pointer) else source for source in self.sources]
        self.source_numbers = [base.number if isinstance(base, Register) else -1 for base in bases]
        self.reads = [number for number in self.source_numbers if number >= 0]
        self.writes = [result.number for result in self.results if result]

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def space(self) -> str:
        named = (modifier.partition("::")[0] for modifier in self.modifiers)
        return next((name for name in named if name in SPACES), "generic")

    def unsupported(self, what: str = "") -> NotReached:
        return NotReached(
            f"the emulator does not support {what or self.mnemonic} (PTX line {self.ptx_line})"
        )


@dataclass(frozen=True)
class Variable:
    name: str
    address: int
    # None for dynamic shared memory.
    size_bytes: int | None
    initial: bytes = b""


@dataclass
class Code:
    # Instructions, and among them the numbers of labels.
    body: list[Instruction | int] = field(default_factory=list)
    register_count: int = 0
    parameter_offsets: list[int] = field(default_factory=list)
    shared: list[Variable] = field(default_factory=list)
    in_global: dict[str, Variable] = field(default_factory=dict)
    local_bytes: int = 0
