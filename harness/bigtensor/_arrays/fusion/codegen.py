"""The kernels that run a trace: an interpreter for any, or straight-line code for one.

Both are built from the same operators with no contraction, so they agree bit for bit.
"""

import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

from ..._launch.cache import cached
from ..._launch.program import Program
from ..._launch.toolchain import compile_with_nvrtc, nvrtc_version
from .graph import MOST_STEPS
from .layout import MOST_AXES
from .operators import OPERATORS, Operator
from .trace import Step

_SKELETON = Path(__file__).with_name("skeleton.cuh")
_OPTIONS = ("--fmad=false",)
_C_TYPES = {"f": "double", "i": "i64", "b": "bool"}
_OPCODES = {action: code for code, action in enumerate(["read", "constant", *OPERATORS.values()])}
_STEP_BYTES = 8
_COMPILERS = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "bigtensor-fuse")


@dataclass(frozen=True)
class Structure:
    """All that a specialised kernel depends on."""

    steps: tuple[Step, ...]
    itemsizes: tuple[int, ...]
    is_flat: tuple[bool, ...]
    rank: int
    folds: bool


@lru_cache(maxsize=1024)
def bytecode(steps: tuple[Step, ...]) -> bytes:
    packed = (
        bytes([_OPCODES[action], *taken]).ljust(_STEP_BYTES, b"\0") for action, taken in steps
    )
    return b"".join(packed).ljust(MOST_STEPS * _STEP_BYTES, b"\0")


@cache
def interpreter(folds: bool, arch: int) -> Program:
    cases = "\n".join(
        f"      case {_OPCODES[operator]}: result = "
        f"{_call(operator, (f'values[step.operands[{n}]]' for n in range(len(operator.operands))))}"
        "; break;"
        for operator in OPERATORS.values()
    )
    body = f"""
  u64 values[MOST_STEPS], result = 0;
  for (int number = 0; number < plan.step_count; ++number) {{
    const Step& step = plan.steps[number];
    switch (step.opcode) {{
      case {_OPCODES["read"]}: {{
        const Read& from = plan.reads[step.operands[0]];
        result = load(from.data, from.itemsize, position.offset(from));
        break;
      }}
      case {_OPCODES["constant"]}: result = plan.constants[step.operands[0]]; break;
{cases}
    }}
    values[number] = result;
  }}
  return result;"""
    return _build(_source(OPERATORS.values(), body, MOST_AXES, folds, unroll=1), arch)


@cache
def start_specialising(structure: Structure, arch: int) -> Future[Program]:
    return _COMPILERS.submit(specialised, structure, arch)


def specialised(structure: Structure, arch: int) -> Program:
    lines = [
        f"  u64 v{number} = {_expression(step, structure)};"
        for number, step in enumerate(structure.steps)
    ]
    body = "\n".join(["", *lines, f"  return v{len(lines) - 1};"])
    used = dict.fromkeys(action for action, _ in structure.steps if isinstance(action, Operator))
    unroll = 4 if len(lines) <= 8 else 1
    return _build(_source(used, body, structure.rank, structure.folds, unroll), arch)


def _expression(step: Step, structure: Structure) -> str:
    action, taken = step
    if isinstance(action, Operator):
        return _call(action, (f"v{number}" for number in taken))
    (which,) = taken
    if action == "constant":
        return f"plan.constants[{which}]"
    offset = "index" if structure.is_flat[which] else f"position.offset(plan.reads[{which}])"
    return f"load(plan.reads[{which}].data, {structure.itemsizes[which]}, {offset})"


def _call(operator: Operator, words: Iterable[str]) -> str:
    typed = (f"as_{letter}({word})" for letter, word in zip(operator.operands, words, strict=True))
    return f"word({operator.name}_{operator.operands}({', '.join(typed)}, index))"


def _definition(operator: Operator) -> str:
    named = zip(operator.operands, "abcd", strict=False)
    parameters = ", ".join(f"{_C_TYPES[letter]} {name}" for letter, name in named)
    return (
        f"__device__ inline {_C_TYPES[operator.result]} {operator.name}_{operator.operands}"
        f"({parameters}, unsigned index) {{ return {operator.expression}; }}"
    )


def _source(operators: Iterable[Operator], body: str, rank: int, folds: bool, unroll: int) -> str:
    definitions = "\n".join(map(_definition, operators))
    return f"""#include "{_SKELETON.name}"
{definitions}
__device__ __forceinline__ u64 value_at(const Plan& plan, unsigned index) {{
  Position<{rank}> position(plan, index);{body}
}}
extern "C" __global__ void fused(const __grid_constant__ Plan plan) {{
  {"fold" if folds else "map"}<{unroll}>(plan);
}}
"""


@cache
def _headers() -> tuple[str, str]:
    return _SKELETON.read_text(), (_SKELETON.parents[1] / "elements.cuh").read_text()


def _build(source: str, arch: int) -> Program:
    path = _SKELETON.with_name("fused.cu")
    key = nvrtc_version(arch), _headers(), source, arch, _OPTIONS
    binary = cached(key, partial(compile_with_nvrtc, source, path, arch, _OPTIONS))
    return Program("fused", "fused", binary.ptx, binary.cubin, (), None, 0, str(path))
