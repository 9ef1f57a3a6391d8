"""Bisects a size-dependent failure to a passing and a failing size side by side."""

from collections.abc import Callable

from .._backends.base import TooLarge
from .._inputs.problem import Problem
from .._records import Envelope
from .._sizes import last_where
from .trial import Trial

# Smaller failures are as easy to study as they are.
_LEAST_SIZE = 256


class _Abandoned(Exception):
    pass


def find_envelope(trial: Trial, problem: Problem) -> Envelope | None:
    """Tries the longest dim first. None if no dim's least size passes, or the search cannot end."""
    space = trial.subject.space
    if space.op.largest_count(problem.dims) < _LEAST_SIZE:
        return None
    for name in sorted(problem.dims, key=problem.dims.__getitem__, reverse=True):
        step = space.limits[name].multiple_of
        least, failing = max(1, space.limits[name].min // step), problem.dims[name] // step
        passes = _passes_at(trial, problem, name, step)
        try:
            if least < failing and passes(least):
                last = last_where(passes, least, failing - 1)
                return Envelope(name, last * step, (last + 1) * step, trial.backend.name)
        except (_Abandoned, TooLarge):
            return None
    return None


def _passes_at(trial: Trial, problem: Problem, name: str, step: int) -> Callable[[int], bool]:
    def passes(multiple: int) -> bool:
        resized = problem.resized({name: multiple * step})
        if trial.backend.poisoned or not trial.subject.space.admits(resized.dims):
            raise _Abandoned
        verdict = trial.run(resized).verdict
        if verdict == "not_reached":
            raise _Abandoned
        return verdict != "failed"

    return passes
