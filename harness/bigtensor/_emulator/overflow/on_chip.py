"""Shadows of the words held in shared and local memory."""

from collections.abc import Sequence

import numpy as np

from ..machine import Machine
from ..types import Lanes, spread
from .shadow import Shadow, ambiguous


class OnChipShadows:
    """Both methods concern the access that the machine has just made."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._spaces: dict[str, Shadow] = {}

    def _words(self, values: Sequence[Lanes], item_bytes: int) -> tuple[str, list[Lanes]]:
        """The space, or "" if untracked, and for each item the number of its first word."""
        if self._machine.last_on_chip is None or item_bytes < 4:
            return "", []
        space, held = self._machine.last_on_chip
        return space, [(held + item_bytes * item) // 4 for item in range(len(values))]

    def load(self, values: Sequence[Lanes], item_bytes: int) -> list[Shadow | None]:
        space, words = self._words(values, item_bytes)
        if space not in self._spaces:
            return [None if space else ambiguous(value) for value in values]
        held = self._spaces[space]
        return [Shadow(held.excess[at], held.origin[at]) for at in words]

    def store(self, values: Sequence[Lanes], shadows: Sequence[Shadow | None]) -> None:
        space, words = self._words(values, values[0].itemsize)
        if not space or (space not in self._spaces and not any(shadows)):
            return
        if space not in self._spaces:
            memory = self._machine.shared if space == "shared" else self._machine.local
            self._spaces[space] = Shadow(*np.zeros((2, len(memory.data) // 4)))
        held = self._spaces[space]
        for at, shadow in zip(words, shadows, strict=True):
            held.excess[at] = spread(shadow.excess, len(at)) if shadow else 0
            held.origin[at] = spread(shadow.origin, len(at)) if shadow else 0
            if values[0].itemsize == 8:
                held.excess[at + 1] = 0
