"""Tells whoever supervises this process how long the next step may take."""

from .._inputs.problem import Problem


class Watch:
    """Unsupervised, it does nothing. The isolated child forwards these to its parent."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.has_seen_launch = False

    def expect(self, seconds: float, step: str, problem: Problem) -> None:
        pass

    def saw_launch(self) -> None:
        self.has_seen_launch = True
