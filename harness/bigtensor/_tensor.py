"""The tensor a test function receives, the same on every backend."""

from collections.abc import Sequence
from math import prod
from typing import Any, Protocol

import numpy as np

from ._dtypes import DType, as_dtype


class Address(int):
    """A pointer. Unlike a plain integer it is accepted for a pointer parameter."""

    def __add__(self, offset_bytes: int) -> "Address":
        return Address(int(self) + offset_bytes)

    def __sub__(self, other: int) -> int:
        difference = int(self) - int(other)
        return difference if isinstance(other, Address) else Address(difference)

    __radd__ = __add__


class Storage(Protocol):
    """The memory behind a tensor."""

    def to_host(self, tensor: "Tensor") -> np.ndarray: ...

    def native(self, tensor: "Tensor") -> Any: ...

    def note_escape(self) -> None:
        """A raw pointer was taken, so code the harness cannot see may use the memory."""


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * (shape[axis] or 1)
    return tuple(strides)


class Tensor:
    """A strided view of device memory. Strides count elements."""

    __slots__ = ("_address", "_storage", "_strides", "dtype", "shape")

    def __init__(
        self,
        storage: Storage,
        address: int,
        shape: Sequence[int],
        dtype: DType,
        strides: Sequence[int] | None = None,
    ) -> None:
        self._storage = storage
        self._address = address
        self._strides = contiguous_strides(shape) if strides is None else tuple(strides)
        self.shape = tuple(shape)
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def stride(self, axis: int) -> int:
        return self._strides[axis]

    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self._strides, contiguous_strides(self.shape), strict=True)
        return self.size == 0 or all(size == 1 or stride == dense for size, stride, dense in axes)

    def data_ptr(self) -> int:
        self._storage.note_escape()
        return Address(self._address)

    def view(self, *shape: Any) -> "Tensor":
        """The same memory under another shape (one size may be -1), or as another dtype."""
        if not self.is_contiguous():
            raise ValueError(f"view needs a contiguous tensor, not {self!r}")
        if len(shape) == 1 and isinstance(shape[0], tuple | list):
            shape = tuple(shape[0])
        elif len(shape) == 1 and not isinstance(shape[0], int | np.integer):
            return self._reinterpreted(as_dtype(shape[0]))
        sizes = [int(size) for size in shape]
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = self.size // max(1, -prod(sizes))
        if prod(sizes) != self.size or min(sizes, default=0) < 0:
            raise ValueError(f"cannot view shape {self.shape} as {shape}")
        return Tensor(self._storage, self._address, sizes, self.dtype)

    def _reinterpreted(self, dtype: DType) -> "Tensor":
        width, rest = divmod(prod(self.shape[-1:]) * self.dtype.itemsize, dtype.itemsize)
        if rest:
            raise ValueError(f"the rows of {self!r} are not a whole number of {dtype.name}")
        shape = (*self.shape[:-1], width) if self.shape or width != 1 else ()
        return Tensor(self._storage, self._address, shape, dtype)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> "Tensor":
        """A view, by integers and forward slices."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices for {self!r}")
        offset, shape, strides = 0, [], []
        for axis, (size, stride) in enumerate(zip(self.shape, self._strides, strict=True)):
            picked = range(size)[keys[axis] if axis < len(keys) else slice(None)]
            if isinstance(picked, int):
                offset += picked * stride
                continue
            if picked.step < 0:
                raise IndexError("tensors cannot be sliced backwards")
            offset += picked.start * stride
            shape.append(len(picked))
            strides.append(stride * picked.step)
        address = self._address + offset * self.dtype.itemsize
        return Tensor(self._storage, address, shape, self.dtype, strides)

    def numpy(self) -> np.ndarray:
        """Wait for the device and copy to the host."""
        return self._storage.to_host(self)

    def native(self) -> Any:
        """What a launcher should return: a CuPy array outside a test, this tensor inside one."""
        return self._storage.native(self)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype.name}, shape={self.shape}, strides={self._strides})"
