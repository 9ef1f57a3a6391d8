"""Checks on a launcher's arguments, made before anything is launched."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, TypeAlias

import bigtensor as bt

# A CuPy array, anything that speaks DLPack, or a bt.Tensor. They have no common base class.
Array: TypeAlias = Any

FLOATS = ("float16", "bfloat16", "float32")


def tensor(
    name: str,
    array: Array,
    dtypes: Collection[str] = FLOATS,
    shape: tuple[int, ...] | None = None,
) -> bt.Tensor:
    """Return `array` as a contiguous tensor of one of `dtypes`, or say why it is not one."""
    result = bt.as_tensor(array)
    if result.dtype.name not in dtypes:
        wanted = " or ".join(dict.fromkeys(dtypes))
        raise TypeError(f"{name} must be {wanted}, not {result.dtype.name}")
    if shape is not None and tuple(result.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(result.shape)}")
    if result.size and not result.is_contiguous():
        raise ValueError(f"{name} must be contiguous in row-major order; pass a copy")
    return result


def output(name: str, array: Array | None, dtype: str, shape: tuple[int, ...]) -> bt.Tensor:
    """Check the caller's output, or allocate one if there is none."""
    return bt.empty(shape, dtype) if array is None else tensor(name, array, (dtype,), shape)


def sizes(name: str, value: bt.Tensor, dims: str) -> tuple[int, ...]:
    """Return the shape of `value`, which must have one axis for each name in `dims`."""
    names = dims.split()
    if value.ndim != len(names):
        raise ValueError(f"{name} must have shape ({', '.join(names)}), not {tuple(value.shape)}")
    return tuple(value.shape)


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
