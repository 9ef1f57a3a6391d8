"""Shapes drawn by Hypothesis, and shrunk when one fails."""

import math
import time

import hypothesis
from hypothesis import strategies as st

from .._inputs.problem import Problem
from .._plan.big import with_elements
from .._plan.dealing import telling_values
from .._plan.space import ShapeSpace
from .._plan.ties import UP
from .._records import Outcome
from .runner import Runner

_MOST_SHRINKS = 80


class _Failed(Exception):
    pass


class _Stop(BaseException):
    """Passes through Hypothesis without being taken for a failure to shrink."""


@st.composite
def _small_dims(draw: st.DrawFn, space: ShapeSpace, most_elements: int) -> dict[str, int]:
    sizes = space.snapped({})
    if space.is_tied:
        sizes = space.near(sizes) or sizes
    for name in draw(st.permutations(space.op.dims[::-1])):
        room = max(1, most_elements // max(1, space.op.largest_count(sizes))) * sizes[name]
        reach = min(room, 2 ** draw(st.integers(1, max(1, room.bit_length()))))
        size = draw(st.integers(1, max(1, reach)))
        if not space.is_tied:
            sizes[name] = space.limits[name].at_least(size)
        elif (tied := space.resized(sizes, name, size, UP)) is not None:
            sizes = tied if space.op.largest_count(tied) <= 4 * most_elements else sizes
    return space.near(sizes) or sizes


@st.composite
def _big_dims(draw: st.DrawFn, space: ShapeSpace) -> dict[str, int] | None:
    spec = draw(st.sampled_from(list(space.main_tensors.values())))
    count = 2**31 + draw(st.integers(-(2**12), 2**26))
    return with_elements(space, spec, count, draw(st.integers(0, 20000)) + 777)


def draw_shapes(
    runner: Runner, seed: int, big: bool, until: float = math.inf
) -> list[tuple[Problem, Outcome]]:
    """Every shape that ran. Big ones lie around 2^31 and are not shrunk."""
    space, backend = runner.space, runner.trial.backend
    most_elements, examples = (2**22, 25) if backend.is_fast else (2**13, 10)
    dims, examples = (_big_dims(space), 2) if big else (_small_dims(space, most_elements), examples)
    dtypes = [space.narrowest_dtype] if big else space.attachment.dtypes
    phases = [hypothesis.Phase.generate, *([] if big else [hypothesis.Phase.shrink])]
    ran: dict[str, tuple[Problem, Outcome]] = {}
    stopped_by: list[BaseException] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        derandomize=False,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(dims, st.sampled_from(dtypes), st.sampled_from(space.op.param_choices))
    def search(sizes: dict[str, int] | None, dtype: str, params: dict[str, object]) -> None:
        if sizes is None or not space.admits(sizes):
            return
        problem = Problem(dtype, sizes, params, telling_values(space, sizes, params))
        if not space.suits_gpu(problem):
            return
        if repr(problem) not in ran:
            try:
                ran[repr(problem)] = problem, runner.shape(problem)
            except BaseException as error:
                stopped_by.append(error)
                raise _Stop from None
        # After an illegal access every shape fails, and shrinking would blame the smallest.
        if backend.poisoned or time.monotonic() >= until or len(ran) > examples + _MOST_SHRINKS:
            raise _Stop
        if ran[repr(problem)][1].verdict == "failed":
            raise _Failed

    try:
        search()
    except (_Failed, _Stop):
        if stopped_by:
            raise stopped_by[0] from None
    return list(ran.values())
