"""The shapes a test claims to support, and ways to find one near a wish."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from .._declare.attachment import Attachment
from .._declare.binding import call_by_name
from .._declare.specs import Dim, Sizes, TensorSpec
from .._errors import UsageError
from .._inputs.problem import Problem
from .._reference.traits import Traits, study
from .._reference.windows import can_stream
from .._sizes import MAX_ELEMENTS, format_dims, last_where

_DISTINCT_SIZES = (13, 7, 5, 11, 4, 3, 6, 2)
_MOST_TINY = 4096
# What fits an 80 GB card beside guard bands and the reference.
MAX_DEFAULT_BYTES = 64 * 2**30


class ShapeSpace:
    def __init__(self, attachment: Attachment) -> None:
        self.attachment = attachment
        self.op = attachment.op
        self.limits: Mapping[str, Dim] = attachment.dims
        self._traits: list[tuple[Mapping[str, Any], Traits]] = []

    @cached_property
    def main_tensors(self) -> dict[str, TensorSpec]:
        """One tensor for each set of dims that no other tensor's dims contain."""
        main: dict[str, TensorSpec] = {}
        for name, spec in sorted(self.op.tensors.items(), key=lambda item: -len(item[1].dims)):
            if spec.dims and not any(set(spec.dims) <= set(other.dims) for other in main.values()):
                main[name] = spec
        return main

    @cached_property
    def row_dim(self) -> str | None:
        """The innermost dim of the tensor with most axes."""
        return next((spec.dims[-1] for spec in self.main_tensors.values()), None)

    @cached_property
    def narrowest_dtype(self) -> str:
        sizes = dict.fromkeys(self.op.dims, 64)
        return min(self.attachment.dtypes, key=lambda dtype: self.op.total_bytes(sizes, dtype))

    def admits(self, sizes: Sizes) -> bool:
        if not all(self.limits[name].allows(size) for name, size in sizes.items()):
            return False
        where = self.attachment.where
        try:
            wanted = where is None or bool(call_by_name(where, sizes))
        except Exception as error:
            raise UsageError(f"where raised {error!r} on {format_dims(sizes)}") from None
        return wanted and self.op.largest_count(sizes) <= MAX_ELEMENTS

    def snapped(self, wish: Sizes, default: int = 1) -> dict[str, int]:
        return {name: self.limits[name].at_least(wish.get(name, default)) for name in self.op.dims}

    def near(
        self, wish: Sizes, default: int = 1, keep: Sequence[str] = ()
    ) -> dict[str, int] | None:
        """An admitted shape close to the wish, leaving the dims in `keep` as wished."""
        first = self.snapped(wish, default)
        candidates = itertools.chain([first], self._variations(first, keep))
        most = 64 * self.op.largest_count(first)
        fitting = (sizes for sizes in candidates if self.op.largest_count(sizes) <= most)
        return next(filter(self.admits, fitting), None)

    def _variations(self, sizes: Sizes, keep: Sequence[str]) -> Iterator[dict[str, int]]:
        """Ways to meet a joint limit, such as two dims being equal or one dividing another."""
        free = [name for name in sizes if name not in keep]
        if self.attachment.where is None or not free:
            return
        pool = sorted({1, 2, 4, 8, 16, 32, 64, *sizes.values(), *(2 * n for n in sizes.values())})
        rng = random.Random(0)
        for attempt in range(200):
            changed = rng.sample(free, min(len(free), 1 + attempt // 40))
            yield self.snapped({**sizes, **{name: rng.choice(pool) for name in changed}})
        for name, (a, b) in itertools.product(free, itertools.product(sizes.values(), repeat=2)):
            for size in (a + b, a - b, a * b, a // max(b, 1), a // 2, a + 1, a - 1):
                yield self.snapped({**sizes, name: max(size, 1)})

    def grown(
        self, base: Sizes, order: Sequence[str], spec: TensorSpec, count: int, below: bool = False
    ) -> dict[str, int] | None:
        """`base` with dims raised in turn until the tensor has `count` elements, or just under."""
        sizes = dict(base)
        for name in order:
            limit, most = self.limits[name], count if below else count - 1

            def fits(size: int, name: str = name, most: int = most) -> bool:
                return spec.count({**sizes, name: size}) <= most

            under = last_where(fits, 0, limit.max)
            sizes[name] = max(1, limit.at_most(under) if below else limit.at_least(under + 1))
            if under < limit.max:
                break
        reached = spec.count(sizes)
        close = count * 0.9 <= reached <= count if below else count <= reached <= count * 2
        return sizes if close and self.admits(sizes) else None

    def shrunk(self, sizes: Sizes, most_elements: int = 2**14) -> dict[str, int]:
        """A small shape that keeps each size's remainder by 16, and so likely the same kernels."""
        small = dict(sizes)
        for name in sorted(sizes, key=lambda name: name == self.row_dim):
            others = max(1, self.op.largest_count(small) // max(1, small[name]))
            if small[name] > (room := max(1, most_elements // others)):
                residue = small[name] % 16 if room >= 16 else room % 16
                small[name] = self.limits[name].at_least(max(1, room // 16 * 16 + residue))
        return self.near(small) or self.tiny

    def can_stream(self, problem: Problem) -> bool:
        return can_stream(self.op, problem.dims, self.traits(problem.params).gathers)

    def suits_gpu(self, problem: Problem, most_bytes: int = MAX_DEFAULT_BYTES) -> bool:
        size = self.op.total_bytes(problem.dims, problem.dtype)
        return size <= most_bytes and self.can_stream(problem)

    @cached_property
    def tiny(self) -> dict[str, int]:
        """Small sizes that all differ, so that a reference which mixes dims up is caught."""
        names = sorted(self.op.dims, key=lambda name: name == self.row_dim)[::-1]
        wish = dict(zip(names, itertools.cycle(_DISTINCT_SIZES)))
        sizes = self.near(wish) or self.snapped(wish)
        while self.op.largest_count(sizes) > 2**20:
            largest = max(sizes, key=sizes.__getitem__)
            if sizes[largest] <= _DISTINCT_SIZES[0]:
                break
            sizes[largest] = _MOST_TINY if sizes[largest] > _MOST_TINY else sizes[largest] // 2
        return sizes

    def traits(self, params: Mapping[str, Any]) -> Traits:
        for known, traits in self._traits:
            if all(known[name] is value for name, value in params.items()):
                return traits
        traits = study(self.op, Problem(self.attachment.dtypes[0], self.tiny, params))
        self._traits.append((params, traits))
        return traits
