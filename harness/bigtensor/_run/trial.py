"""Runs one shape on one backend and checks everything about it."""

import math
import sys
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backends import bridge
from .._backends.base import Backend, Buffer, Rotation, Sandbox, TooLarge
from .._backends.cpu.sandbox import CpuSandbox
from .._check.accuracy import Accuracy, AccuracyCheck
from .._check.coverage import CoverageCheck
from .._check.sameness import Sameness
from .._errors import KernelFault, NotReached, UsageError
from .._inputs.problem import Problem
from .._plan.ties import UP
from .._records import ONLY_ADDRESSES, Outcome
from .._reference.contents import InputContents
from .._reference.inputs import Inputs
from .._text import format_dims
from .call import Check, Outputs, concluding, exception_finding, run_call, wants_torch
from .subject import Subject
from .watch import Step, Watch

_TWIN_ELEMENTS = 2**23
# Up to here no 32-bit counter wraps, even in bytes, so the plain timeout will do.
_MOST_UNTIMED_ELEMENTS = 2**28
_LEAST_TIMEOUT_SECONDS = 5.0
_TIMEOUT_MARGIN = 30


class TooSlow(TooLarge):
    """A launch would not end by `Trial.launches_end_by`."""


@dataclass
class Trial:
    subject: Subject
    backend: Backend
    watch: Watch
    seed: int
    # On the monotonic clock.
    launches_end_by: float = math.inf

    def inputs(self, problem: Problem) -> Inputs:
        gathers = self.subject.space.traits(problem.params).gathers
        return Inputs(self.subject.op, problem, self.seed, self.backend.engine, gathers)

    def run(self, problem: Problem) -> Outcome:
        """Raises TooLarge if the device cannot hold it, and UsageError for the user's mistakes."""
        outcome = self._run_each_choice(problem)
        if outcome.findings and outcome.findings[0].kind == "overflow":
            # Hashes wrap on purpose, and do so at every size.
            twin = replace(problem, dims=self.subject.space.shrunk(problem.dims), layouts={})
            if self.backend.learn_benign_wraps(partial(self._is_verified, twin)):
                return self._run_each_choice(problem)
        return outcome

    def _is_verified(self, problem: Problem) -> bool:
        return self._run_each_choice(problem).verdict == "verified"

    def _run_each_choice(self, problem: Problem) -> Outcome:
        rotation, outcomes = Rotation(), []
        while rotation.turn < rotation.turns:
            try:
                outcomes.append(self._attempt(problem, rotation, self.subject.allocates_outputs))
            except TooLarge:
                if self.subject.allocates_outputs:
                    raise
                outcomes.append(self._attempt(problem, rotation, frugal=True))
            if outcomes[-1].verdict == "failed":
                break
            rotation.turn += 1
        compared = outcomes[-1].elements_compared  # each choice compares the same elements
        return replace(combine(outcomes), elements_compared=compared)

    def _attempt(self, problem: Problem, rotation: Rotation, frugal: bool) -> Outcome:
        with concluding(self.backend) as outcome:
            inputs, sameness = self.inputs(problem), Sameness()
            self._require_runnable(problem)
            call = partial(self.call, inputs, self._allowed_seconds(problem, rotation))
            checks: list[Check] = [partial(self._check_values, inputs)]
            checks.append(partial(self._check_coverage, inputs))
            if self.subject.attachment.deterministic:
                checks.append(sameness)
            run_call(self.start(inputs, rotation, frugal), call, checks, outcome)
            for repeat in range(1, 0 if outcome.findings else sameness.repeats + 1):
                run_call(self.start(inputs, rotation, frugal, repeat), call, [sameness], outcome)
        return outcome

    def _require_runnable(self, problem: Problem) -> None:
        framework = self.subject.attachment.framework
        if framework and not self.backend.is_real and (obstacle := bridge.obstacle(framework)):
            raise NotReached(obstacle)
        if self.backend.compares_everything and not self.subject.space.can_stream(problem):
            raise NotReached(
                "the reference cannot be cut into windows that fit; declare its dims as "
                "independent=, summed= or streamed="
            )

    def start(self, inputs: Inputs, rotation: Rotation, frugal: bool, repeat: int = 0) -> Sandbox:
        problem, patience = inputs.problem, 10 * self.watch.timeout_seconds
        self.watch.expect(patience, Step.INPUTS, problem)
        buffers = [
            Buffer(place, InputContents(inputs, place.name) if place.is_input else None)
            for place in self.subject.placements(problem)
        ]
        sandbox = self.backend.start(buffers, frugal, self.subject.op.largest_count(problem.dims))
        sandbox.rotation, sandbox.repeat = rotation, repeat
        sandbox.on_launch = self.watch.saw_launch
        sandbox.on_idle = partial(self.watch.expect, patience, Step.CHECKING, problem)
        return sandbox

    def call(self, inputs: Inputs, seconds: float, sandbox: Sandbox) -> Outputs:
        """Calls the test, whose kernels then have `seconds` to finish."""
        problem = inputs.problem
        # With no GPU, a wrapper's kernels are compiled and emulated within its call.
        is_slow = self.subject.attachment.framework and not self.backend.is_real
        self.watch.expect(self.watch.timeout_seconds * (10 if is_slow else 1), Step.TEST, problem)
        try:
            returned = self.subject.invoke(sandbox, inputs)
        except (KernelFault, NotReached, UsageError):
            raise
        except Exception as error:
            raise self._raised_by_test(error, sandbox) from None
        if not sandbox.launches:
            self._explain_idleness(sandbox, problem, returned)
        outputs = self.subject.outputs(returned, sandbox, problem)
        self.watch.expect(seconds, Step.KERNEL, problem)
        return outputs

    def _raised_by_test(self, error: Exception, sandbox: Sandbox) -> Exception:
        diagnosed = self.backend.diagnose(error)
        if diagnosed is not error:
            return diagnosed
        if sandbox.is_opaque:
            return NotReached(f"a launcher that takes data_ptr() needs a GPU; it raised {error!r}")
        if not (sandbox.is_real or self.subject.attachment.framework) and wants_torch(error):
            return UsageError(
                f"{exception_finding(error).message}. Code that is written for torch tensors "
                "needs a test with framework='torch'"
            )
        return KernelFault(exception_finding(error))

    def _explain_idleness(self, sandbox: Sandbox, problem: Problem, returned: object) -> None:
        if not any(spec.count(problem.dims) for spec in self.subject.op.outputs.values()):
            return
        if sandbox.is_opaque:
            raise NotReached("the test hands data_ptr() to code that only a GPU can run")
        if returned is not None or sandbox.pointer_escaped:
            return
        for error, _ in sandbox.errors:
            raise error  # why nothing was launched, which the launcher kept to itself
        # Giving up on some sizes is a fault; never launching is a mistake in the test.
        tiny = self.inputs(problem.resized(self.subject.space.tiny))
        if not self.subject.record(tiny, self.backend.device)[0].launches:
            raise UsageError(
                f"the test launched nothing and returned nothing at {format_dims(problem.dims)}"
            )

    def _compare(
        self,
        inputs: Inputs,
        sandbox: Sandbox,
        outputs: Outputs,
        only: dict[str, np.ndarray] | None = None,
    ) -> Accuracy:
        problem, tolerance = inputs.problem, self.subject.attachment.tolerance
        exact = self.subject.space.traits(problem.params).exact
        exact = exact if problem.values == "exact" else frozenset()
        return AccuracyCheck(sandbox, inputs, outputs, tolerance, exact, only)()

    def _check_coverage(
        self, inputs: Inputs, sandbox: Sandbox, outputs: Outputs, outcome: Outcome
    ) -> None:
        is_explained = any(finding.kind != "unwritten" for finding in outcome.findings)
        if not isinstance(sandbox, CpuSandbox) or outcome.verdict == "verified" or is_explained:
            return

        def first_wrong(name: str, flat: np.ndarray) -> int | None:
            findings = self._compare(inputs, sandbox, outputs, {name: flat}).findings
            return findings[0].first_index if findings else None

        small = partial(self.inputs, inputs.problem.resized(self.subject.space.tiny))
        if sandbox.launches:
            CoverageCheck(sandbox, inputs, small, first_wrong)(outputs, outcome)

    def _check_values(
        self, inputs: Inputs, sandbox: Sandbox, outputs: Outputs, outcome: Outcome
    ) -> None:
        accuracy = self._compare(inputs, sandbox, outputs)
        outcome.findings += accuracy.findings
        outcome.warnings += accuracy.warnings
        outcome.elements_compared = accuracy.compared
        share = accuracy.worst_share
        outcome.error_share = None if share is None else min(share, sys.float_info.max)
        is_whole = accuracy.compared >= sum(tensor.size for tensor in outputs.values())
        if is_whole and not sandbox.is_partial:
            outcome.verdict = "verified"
        elif not accuracy.compared and not sandbox.unchecked:
            outcome.warnings.append(ONLY_ADDRESSES)

    def _allowed_seconds(self, problem: Problem, rotation: Rotation) -> float:
        """Times a scaled-down twin, so that an endless loop costs only seconds."""
        limit, op = self.watch.timeout_seconds, self.subject.op
        count = op.largest_count(problem.dims)
        if not self.backend.has_clock or count <= _MOST_UNTIMED_ELEMENTS:
            return limit
        name = max(problem.dims, key=problem.dims.__getitem__)
        wish = max(1, problem.dims[name] * _TWIN_ELEMENTS // count)
        dims = self.subject.space.resized(problem.dims, name, wish, UP)
        if dims is None:
            return limit
        twin, size = problem.resized(dims), dims[name]
        try:
            seconds = min(self._time(twin, rotation) for _ in ("compiling", "warm"))
        except UsageError:
            raise
        except Exception as error:
            if (
                isinstance(fault := self.backend.diagnose(error), KernelFault)
                and self.backend.poisoned
            ):
                fault.finding.message += f", already at {format_dims(twin.dims)}"
                raise fault from None
            return limit
        predicted = seconds * problem.dims[name] / size
        if time.monotonic() + predicted > self.launches_end_by:
            raise TooSlow(f"a launch would take about {predicted:.0f} s")
        if predicted > limit:
            raise NotReached(
                f"a launch would take about {predicted:.0f} s, judging by {name}={size}; "
                f"--bt-timeout is {limit:g} s"
            )
        return min(limit, max(_LEAST_TIMEOUT_SECONDS, _TIMEOUT_MARGIN * predicted))

    def _time(self, problem: Problem, rotation: Rotation) -> float:
        inputs = self.inputs(problem)
        with self.start(inputs, rotation, frugal=False) as sandbox:
            self.watch.expect(self.watch.timeout_seconds, Step.TWIN, problem)
            return self.backend.seconds_on_device(partial(self.subject.invoke, sandbox, inputs))


def combine(outcomes: list[Outcome]) -> Outcome:
    """The weakest of several outcomes, with their counts added."""
    order = ("failed", "not_reached", "probed", "verified")
    weakest = min(reversed(outcomes), key=lambda outcome: order.index(outcome.verdict))
    shares = [outcome.error_share for outcome in outcomes if outcome.error_share is not None]
    weakest.elements_compared = sum(outcome.elements_compared for outcome in outcomes)
    weakest.error_share = max(shares, default=None)
    weakest.warnings = list(dict.fromkeys(w for outcome in outcomes for w in outcome.warnings))
    partial_ones = [outcome for outcome in outcomes if outcome.verdict != "verified"]
    weakest.proved = [w for w in weakest.proved if all(w in each.proved for each in partial_ones)]
    weakest.undecided = list(dict.fromkeys(why for each in outcomes for why in each.undecided))
    return weakest
