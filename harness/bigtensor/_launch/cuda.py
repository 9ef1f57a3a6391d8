"""`bt.cuda`: a kernel in a .cu or .ptx file."""

import operator
import os
import shlex
import sys
from collections.abc import Iterable
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import C_NAMES, as_dtype
from .._errors import UsageError
from .build import build_program
from .program import Dim3, Program
from .target import current_target


class CudaKernel:
    def __init__(self, path: Path, name: str, options: tuple[str, ...]) -> None:
        self._path = path
        self._name = name
        self._options = options
        self._instances: dict[Any, CudaKernel] = {}
        self._programs: dict[int, Program | UsageError] = {}

    def __getitem__(self, arguments: Any) -> "CudaKernel":
        """The instantiation of a template, for dtypes, integers, truth values or C++ text."""
        listed = arguments if isinstance(arguments, tuple) else (arguments,)
        key = (*listed, *map(type, listed))  # True equals 1, but names another instantiation
        if key not in self._instances:
            name = f"{self._name}<{', '.join(map(_template_argument, listed))}>"
            self._instances[key] = CudaKernel(self._path, name, self._options)
        return self._instances[key]

    def __call__(
        self, *arguments: Any, grid: Any, block: Any, shared: int = 0, cooperative: bool = False
    ) -> None:
        target = current_target()
        program = self._program(target.device.arch)
        sizes = as_dim3(grid, "grid"), as_dim3(block, "block")
        target.launch(program, arguments, *sizes, operator.index(shared), cooperative)

    def resident_blocks(self, block: Any, shared: int = 0) -> int:
        """How many such blocks one SM holds at a time."""
        target = current_target()
        threads = prod(as_dim3(block, "block"))
        return target.resident_blocks(self._program(target.device.arch), threads, shared)

    def _program(self, arch: int) -> Program:
        if arch not in self._programs:
            try:
                self._programs[arch] = build_program(self._path, self._name, arch, self._options)
            except UsageError as error:
                self._programs[arch] = error
        program = self._programs[arch]
        if isinstance(program, UsageError):
            raise UsageError(str(program))
        return program

    def __repr__(self) -> str:
        return f"bt.cuda({str(self._path)!r}, {self._name!r})"


def _template_argument(argument: object) -> str:
    if isinstance(argument, bool | np.bool_):
        return str(argument).lower()
    if isinstance(argument, Integral):
        return str(argument)
    try:
        return C_NAMES[as_dtype(argument).name] if argument != "long" else "long"
    except UsageError:
        if isinstance(argument, str):
            return argument
        raise


def as_dim3(sizes: Any, what: str) -> Dim3:
    listed = list(sizes) if isinstance(sizes, tuple | list) else [sizes]
    if not 1 <= len(listed) <= 3 or not all(isinstance(size, Integral) for size in listed):
        raise UsageError(f"{what}={sizes!r} must be an integer, or up to three of them")
    x, y, z = (*map(int, listed), 1, 1)[:3]
    return x, y, z


def cuda(path: str | os.PathLike[str], name: str, options: str | Iterable[str] = ()) -> CudaKernel:
    """A kernel in a .cu or .ptx file, compiled on first use.

    `path` and any `-I` option are relative to the calling file.
    """
    home = Path(sys._getframe(1).f_globals.get("__file__", "prompt")).resolve().parent
    words = iter(shlex.split(options) if isinstance(options, str) else map(str, options or ()))
    flags = []
    for word in words:
        if word in ("-I", "-D", "-U", "--include-path"):
            word = f"{word}=" * word.startswith("--") or word
            word += next(words, "")
        if word.startswith(("-I", "--include-path=")):
            folder = word.removeprefix("-I").removeprefix("--include-path=").strip()
            word = f"-I{(home / folder).resolve()}"
        flags.append(word)
    return CudaKernel((home / path).resolve(), name, tuple(flags))
