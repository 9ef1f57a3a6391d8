"""Tries every candidate on one workload and picks the winner."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Protocol

from bigtensor_kernels._common.tuning import BLOCK_SIZES, PACK_COUNTS, Tuning, trying

# A smaller gain over the untuned settings may be noise.
_LEAST_SPEEDUP = 1.01


class Workload(Protocol):
    untuned: Tuning

    def is_right(self) -> bool:
        """Runs the kernel afresh and checks all of its output."""

    def seconds(self) -> float:
        """The device time of one run."""


def sweep(workload: Workload) -> Iterator[tuple[Tuning, float | None]]:
    """Each candidate with its seconds, or with None if it gave a wrong result."""
    for candidate in map(Tuning._make, product(BLOCK_SIZES, PACK_COUNTS)):
        with trying(candidate):
            seconds = workload.seconds() if workload.is_right() else None
        yield candidate, seconds


def winner(times: Mapping[Tuning, float | None], untuned: Tuning) -> Tuning | None:
    """The fastest candidate that was right, or None if none was."""
    right = {tuning: seconds for tuning, seconds in times.items() if seconds is not None}
    best = min(right, key=right.__getitem__, default=None)
    if best and untuned in right and right[untuned] < right[best] * _LEAST_SPEEDUP:
        return untuned
    return best
