"""Tells when something else is taking a share of the card's memory bandwidth.

Everything runs slow for a while after much memory is freed, which happens between big cases.
"""

import time
from collections.abc import Callable
from math import inf
from statistics import median

_PROBES_PER_SAMPLE = 5
_QUIET_WITHIN = 1.04
_QUIET_SAMPLES = 3


class Gauge:
    def __init__(self, probe_seconds: Callable[[], float], patience_seconds: float = 2.0) -> None:
        self._probe_seconds = probe_seconds
        self._patience_seconds = patience_seconds
        self.quickest = inf

    def sample(self) -> float:
        seconds = median(self._probe_seconds() for _ in range(_PROBES_PER_SAMPLE))
        self.quickest = min(self.quickest, seconds)
        return seconds

    def wait_until_quiet(self) -> bool:
        """False if patience ran out before a few samples in a row matched the quickest so far."""
        deadline = time.monotonic() + self._patience_seconds
        while not all(
            self.sample() <= _QUIET_WITHIN * self.quickest for _ in range(_QUIET_SAMPLES)
        ):
            if time.monotonic() >= deadline:
                return False
        return True
