"""Narrows a failure down to a size without its fault and a neighbour with it."""

import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial

from .._backends.base import TooLarge
from .._declare.specs import TensorSpec
from .._errors import UsageError
from .._inputs.problem import Problem
from .._integers import last_where
from .._plan.ties import DOWN, UP
from .._records import Envelope, Finding
from .caught import REFUSALS
from .trial import TooSlow, Trial

# Smaller failures are as easy to study as they are.
_LEAST_SIZE = 256
# On a GPU, one bad offset shows as any of these, depending on where it lands.
_SYMPTOMS = ("illegal_access", "modified_input", "stray_write", "unwritten", "wrong_value")
_SIZE = re.compile(r"-?\d{3,}( \(.*?\))?")
_INTEGER_LIMITS = (2**31, 2**32)
_GRID_LIMITS = tuple(65535 << shift for shift in range(11))


@dataclass
class Search:
    """What is known so far. Another process can go on from it, since no size is run twice."""

    # On the monotonic clock.
    until: float = math.inf
    found: dict[tuple[str, int], list[Finding]] = field(default_factory=dict)
    last_run_seconds: float = 0.0


class ContextSpoiled(Exception):
    """The search needs another run, which this process can no longer make."""


class _Abandoned(Exception):
    pass


class _OutOfTime(Exception):
    pass


def fault_behind(finding: Finding, backend: str) -> Hashable:
    """Equal for findings at different sizes that have the same origin."""
    if backend == "gpu" and finding.kind in _SYMPTOMS:
        return _SYMPTOMS
    # All of a kernel's refusals point at its definition, so the argument or axis tells them apart.
    subject = _SIZE.sub("", finding.message) if finding.kind in REFUSALS else finding.tensor
    return finding.kind, finding.file, finding.line, subject


def find_envelope(
    trial: Trial, problem: Problem, finding: Finding, search: Search | None = None
) -> Envelope | None:
    """Tries the longest dim first. None if every least size shows it, or the search cannot end."""
    if trial.subject.op.largest_count(problem.dims) < _LEAST_SIZE:
        return None
    for name in sorted(problem.dims, key=problem.dims.__getitem__, reverse=True):
        try:
            if envelope := _Line(trial, problem, name, finding, search or Search()).envelope():
                return envelope
        except (_Abandoned, _OutOfTime, TooLarge, UsageError):
            break
    return None


def _size_bytes(spec: TensorSpec, dtype: str, dims: dict[str, int]) -> int:
    return spec.size_bytes(dims, dtype)


class _Line:
    """The shapes along one dim, numbered in the steps that the test claims for it."""

    def __init__(
        self, trial: Trial, problem: Problem, name: str, finding: Finding, search: Search
    ) -> None:
        self._trial, self._problem, self._name, self._search = trial, problem, name, search
        self._space, self._backend = trial.subject.space, trial.backend.name
        self._step = self._space.limits[name].multiple_of
        self._fault = fault_behind(finding, self._backend)
        self._absent = self._shape(1, UP)[name] // self._step
        self._present = problem.dims[name] // self._step
        self._too_slow = math.inf

    def envelope(self) -> Envelope | None:
        if self._absent >= self._present or self._shows(self._absent):
            return None
        try:
            bisect_left(self._likely(), True, key=self._shows_or_is_too_slow)
            if self._too_slow < self._present:
                raise _OutOfTime
            bisect_left(range(self._absent + 1, self._present), True, key=self._shows)
        except (_OutOfTime, TooSlow):
            if self._findings(self._absent):
                raise  # a wide pair must have a side that passes
        other = next((found.kind for found in self._findings(self._absent)), None)
        passes, fails = (self._shape(at)[self._name] for at in (self._absent, self._present))
        return Envelope(self._name, passes, fails, self._backend, other)

    def _likely(self) -> list[int]:
        """Around each size at which a count, an offset or a grid axis reaches its limit."""
        dtype, specs = self._problem.dtype, self._space.op.tensors.values()
        measures: list[Callable[[dict[str, int]], int]] = [lambda dims: dims[self._name]]
        measures += [spec.count for spec in specs]
        measures += [partial(_size_bytes, spec, dtype) for spec in specs]
        edges = {self._last_within(each, limit) for each in measures for limit in _INTEGER_LIMITS}
        near = {edge + by for edge in edges for by in (-1, 0, 1, 2)}
        near |= {limit // self._step + by for limit in _GRID_LIMITS for by in (0, 1)}
        return sorted(at for at in near if self._absent < at < self._present)

    def _last_within(self, measure: Callable[[dict[str, int]], int], limit: int) -> int:
        def is_within(at: int) -> bool:
            return measure(self._shape(at)) <= limit

        if is_within(self._present):
            return self._present
        return last_where(is_within, self._absent, self._present)

    def _shape(self, at: int, toward: int = DOWN) -> dict[str, int]:
        dims = self._space.resized(self._problem.dims, self._name, at * self._step, toward)
        if dims is None:
            raise _Abandoned
        return dims

    def _shows_or_is_too_slow(self, at: int) -> bool:
        try:
            return self._shows(at)
        except TooSlow:
            self._too_slow = at
            return True

    def _shows(self, at: int) -> bool:
        """Moves one end of the envelope here."""
        if any(fault_behind(found, self._backend) == self._fault for found in self._findings(at)):
            self._present = at
            return True
        self._absent = at
        return False

    def _findings(self, at: int) -> list[Finding]:
        search, started = self._search, time.monotonic()
        if (self._name, at) not in search.found:
            if started + search.last_run_seconds > search.until:
                raise _OutOfTime
            if self._trial.backend.poisoned:
                raise ContextSpoiled
            outcome = self._trial.run(self._problem.resized(self._shape(at)))
            if outcome.verdict == "not_reached":
                raise _Abandoned
            search.found[self._name, at] = outcome.findings
            search.last_run_seconds = time.monotonic() - started
        return search.found[self._name, at]
