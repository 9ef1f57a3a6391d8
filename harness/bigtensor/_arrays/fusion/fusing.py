"""The part of an engine that builds graphs and runs them."""

import struct
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any
from weakref import WeakSet

import numpy as np

from ..._dtypes import DType
from ..._integers import cdiv
from ..._launch.program import Argument, Launch, Program
from ..engine import Array, Engine
from .codegen import Structure, bytecode, interpreter, start_specialising
from .graph import MOST_READS, MOST_STEPS, Constant, Fold, Node, is_pending, only_widens, stored
from .layout import MOST_ELEMENTS, Layout, Shape, lay_out
from .operators import DTYPES, LETTERS, OPERATORS, WIDEN, Operator, resolve
from .trace import Trace

_FOLDS: dict[np.ufunc, int] = {np.add: 0, np.maximum: 1, np.minimum: 2}
_TERMS_PER_THREAD = 64
_BLOCK = 256
_MOST_MAP_BLOCKS = 2**13
_READ_BYTES = 32
# Compiling begins this many times earlier than it is waited for, so structures compile together.
_HEAD_START = 64

_broadcast = lru_cache(maxsize=1024)(np.broadcast_shapes)


class FusingEngine(Engine):
    # A structure is interpreted until it has seen this many elements, so small cases compile
    # nothing of their own.
    compile_after_elements = 2**27

    def __init__(self, arch: int) -> None:
        self._arch = arch
        self._pending: WeakSet[Node] = WeakSet()
        self._elements_seen: Counter[Structure] = Counter()

    @abstractmethod
    def address_of(self, array: Array) -> int: ...

    @abstractmethod
    def allocation_of(self, array: Array) -> int:
        """The same number for all views of the same memory."""

    @abstractmethod
    def execute(self, launch: Launch) -> None: ...

    def defer(self, function: Any, operands: Sequence[Any]) -> Array | None:
        if function is np.power and type(operands[1]) in (int, float) and operands[1] == 2:
            is_float = self._type_of(operands[0]) == "f"
            return self.defer(np.square, operands[:1]) if is_float else None
        types = tuple(map(self._type_of, operands))
        operator = None if None in types else resolve(function, types)
        return operator and self._apply(operator, operands)

    def defer_cast(self, array: Array, dtype: DType) -> Array | None:
        operator = OPERATORS.get((f"to_{LETTERS.get(dtype)}", LETTERS.get(array.dtype, "?")))
        return operator and self._apply(operator, [array])

    def widened(self, floats: Array) -> Array:
        """A float32 array as float64, which kernels read at half the cost."""
        if not 0 < floats.size <= MOST_ELEMENTS:
            return floats.astype(np.float64)
        return self._node(WIDEN, [floats], floats.shape, DTYPES["f"])

    def jitter(self, values: Array, relative: float, absolute: Array | None, key: int) -> Array:
        if not values.size:
            return values
        operands = values, relative, 0.0 if absolute is None else absolute, key
        return self._require(self._apply(OPERATORS["jitter", "fffi"], operands))

    def reduce(self, ufunc: np.ufunc, values: Array, axis: int) -> Array:
        before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
        if length == 1 or values.size > MOST_ELEMENTS:
            return self._require(self.defer_cast(values, values.dtype))
        fold = Fold(_FOLDS[ufunc], length, prod(after))
        return self._node(fold, [values], (*before, 1, *after), values.dtype)

    def widen_spread(self, spread: Array | None, noisy: Array, clean: Array) -> Array:
        change = self._map(np.absolute, self._map(np.subtract, noisy, clean))
        change = self._map(np.where, self._map(np.isfinite, change), change, 0.0)
        return self.force(self._map(np.maximum, 0.0 if spread is None else spread, change))

    def squeeze(self, array: Array, axes: tuple[int, ...]) -> Array:
        if not (is_pending(array) and isinstance(array.action, Fold)):
            return self.force(array).squeeze(axes)
        shape = tuple(size for axis, size in enumerate(array.shape) if axis not in axes)
        return self._node(array.action, array.operands, shape, array.dtype)

    def dense(self, array: Array) -> Array:
        is_dense = only_widens(array) and stored(array.operands[0]).flags.c_contiguous
        return array if is_dense else super().dense(array)

    def strided(
        self, dense: Array, shape: Sequence[int], strides: Sequence[int], offset: int
    ) -> Array:
        if only_widens(dense):
            return self.widened(super().strided(stored(dense.operands[0]), shape, strides, offset))
        return super().strided(dense, shape, strides, offset)

    def force(self, array: Array) -> Array:
        if is_pending(array):
            array.store(self._compute(array))
            self._pending.discard(array)
        return stored(array)

    def before_writing(self, array: Array) -> None:
        """Storing the nodes that read it directly also frees all others from it."""
        allocation = self.allocation_of(array)
        for node in list(self._pending):
            arrays = (each for each in map(stored, node.operands) if self._is_real(each))
            if allocation in map(self.allocation_of, arrays):
                self.force(node)

    def _is_real(self, operand: Any) -> bool:
        return isinstance(operand, self.xp.ndarray)

    def _map(self, function: Any, *operands: Any) -> Node:
        return self._require(self.defer(function, operands))

    def _require(self, node: Node | None) -> Node:
        if node is None:
            raise MemoryError(f"the reference made an array of over {MOST_ELEMENTS} elements")
        return node

    def _type_of(self, operand: Any) -> str | type | None:
        kind = type(operand)
        if kind is float or (kind is int and -(2**63) <= operand < 2**63):
            return kind
        if isinstance(operand, Node | np.generic) or self._is_real(operand):
            return LETTERS.get(operand.dtype)
        return "b" if kind is bool else None

    def _apply(self, operator: Operator, operands: Sequence[Any]) -> Node | None:
        shape = _broadcast(*(getattr(operand, "shape", ()) for operand in operands))
        if not 0 < prod(shape) <= MOST_ELEMENTS:
            return None
        converted = list(map(self._converted, operands, operator.operands))
        return self._node(operator, converted, shape, DTYPES[operator.result])

    def _converted(self, operand: Any, letter: str) -> Any:
        if isinstance(operand, Node) or self._is_real(operand):
            dtype = DTYPES[letter]
            return operand if operand.dtype == dtype else self.defer_cast(operand, dtype)
        if letter == "f":
            return Constant(struct.pack("<d", operand))
        return Constant(struct.pack("<q", bool(operand) if letter == "b" else int(operand)))

    def _node(
        self, action: Operator | Fold, operands: list[Any], shape: Shape, dtype: DType
    ) -> Node:
        node = Node(action, operands, shape, dtype)
        while node.is_too_large and (pending := list(filter(is_pending, operands))):
            self.force(max(pending, key=lambda operand: (operand.depth, operand.steps)))
            node = Node(action, operands, shape, dtype)
        self._pending.add(node)
        return node

    def _compute(self, node: Node) -> Array:
        if isinstance(node.action, Operator):
            out = self.xp.empty(node.shape, node.dtype)
            self._launch(node, node.shape, out, min(cdiv(node.size, _BLOCK), _MOST_MAP_BLOCKS))
            return out
        fold = node.action
        length, inner = fold.length, fold.inner
        lanes = 1 if inner > 1 else min(32, 1 << (cdiv(length, 4) - 1).bit_length())
        segment = lanes * _TERMS_PER_THREAD
        segments = cdiv(length, segment)
        out = self.xp.empty(node.shape if segments == 1 else (node.size * segments,))
        folding = fold.code, length, inner, segment, segments, lanes
        self._launch(node, node.operands[0].shape, out, cdiv(out.size * lanes, _BLOCK), folding)
        if segments == 1:
            return out
        return self._compute(Node(Fold(fold.code, segments, inner), [out], node.shape, node.dtype))

    def _launch(
        self, node: Node, domain: Shape, out: Array, blocks: int, folding: Sequence[int] = (0,) * 6
    ) -> None:
        trace = Trace(node, self.force)
        arrays, layout = self._laid_out(trace.arrays, domain)
        steps, itemsizes = tuple(trace.steps), tuple(array.itemsize for array in arrays)
        reads = b"".join(
            struct.pack("<Qi4x", self.address_of(array), array.itemsize) + strides
            for array, strides in zip(arrays, layout.packed_strides, strict=True)
        )
        head = self.address_of(out), out.size, out.itemsize, len(steps), *folding
        plan = (
            struct.pack("<Q9I4x", *head),
            layout.packed_axes,
            reads.ljust(MOST_READS * _READ_BYTES, b"\0"),
            b"".join(trace.constants).ljust(MOST_STEPS * 8, b"\0"),
            bytecode(steps),
        )
        folds = isinstance(node.action, Fold)
        structure = Structure(steps, itemsizes, layout.is_flat, layout.rank, folds)
        program = self._program(structure, prod(domain))
        self.execute(Launch(program, (Argument(b"".join(plan)),), (blocks, 1, 1), (_BLOCK, 1, 1)))

    def _laid_out(self, arrays: list[Array], domain: Shape) -> tuple[list[Array], Layout]:
        views = tuple((array.shape, array.strides, array.itemsize) for array in arrays)
        if layout := lay_out(domain, views):
            return arrays, layout
        dense = [self.xp.broadcast_to(array, domain).copy(order="C") for array in arrays]
        return self._laid_out(dense, domain)

    def _program(self, structure: Structure, elements: int) -> Program:
        seen = self._elements_seen[structure] = self._elements_seen[structure] + elements
        if seen * _HEAD_START >= self.compile_after_elements:
            compiled = start_specialising(structure, self._arch)
            if seen >= self.compile_after_elements:
                return compiled.result()
        return interpreter(structure.folds, self._arch)
