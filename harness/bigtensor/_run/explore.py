"""The cases that search among drawn shapes. Hypothesis is slow to import, so each does that."""

import itertools
import math
import time

from .._inputs.problem import Problem
from .runner import CaseOutcome, Runner

# With less time left, no big shape is drawn.
_BIG_SHAPE_SECONDS = 10


def explore(runner: Runner, start: Problem, big: bool = False) -> CaseOutcome:
    from .drawing import draw_shapes

    ran = draw_shapes(runner, runner.trial.seed, big)
    return runner.gather(ran) if ran else runner.once(start)


def explore_until_time_is_up(runner: Runner, start: Problem) -> CaseOutcome:
    """Rounds of new shapes, until one fails. Every fourth round is big."""
    from .drawing import draw_shapes

    until, result = runner.limits.search_until, runner.once(start)
    if result.outcome.verdict in ("failed", "not_reached"):
        return result
    for turn in itertools.count(1):
        big = turn % 4 == 0 and until - time.monotonic() > _BIG_SHAPE_SECONDS
        drawn = draw_shapes(runner, runner.trial.seed << 32 | turn, big, until or math.inf)
        reached = [pair for pair in drawn if pair[1].verdict != "not_reached"]
        count = result.shapes_run + len(reached)
        result = runner.gather([(result.problem, result.outcome), *reached])
        result.shapes_run = count
        if result.outcome.findings or time.monotonic() >= until:
            break
    return result
