"""Tells whoever supervises this process how long the next step may take."""

import math
from dataclasses import dataclass

from .._inputs.problem import Problem


@dataclass(frozen=True)
class TimeLimits:
    """Moments on the monotonic clock, which the processes of one host share."""

    # When the case is stopped, finished or not.
    deadline: float = math.inf
    # Until when a search for fresh shapes goes on. It always makes one round.
    search_until: float = 0.0


class Watch:
    """Unsupervised, it does nothing. The isolated child forwards these to its parent."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.has_seen_launch = False

    def expect(self, seconds: float, step: str, problem: Problem) -> None:
        pass

    def saw_launch(self) -> None:
        self.has_seen_launch = True
