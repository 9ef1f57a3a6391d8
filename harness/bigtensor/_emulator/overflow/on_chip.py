"""Shadows of the words held in shared and local memory."""

from collections.abc import Sequence

import numpy as np

from ..machine import Machine
from ..types import DTYPES, Lanes, signed, spread
from .shadow import Shadow, ambiguous, exact_value, misread


class OnChipShadows:
    """Both methods concern the access that the machine has just made."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._spaces: dict[str, Shadow] = {}
        # Which words begin a 64-bit value. Two that were stored apart make no one number.
        self._is_wide: dict[str, np.ndarray] = {}

    def _words(self, values: Sequence[Lanes], item_bytes: int) -> tuple[str, list[Lanes]]:
        """The space, or "" if untracked, and for each item the number of its first word."""
        if self._machine.last_on_chip is None or item_bytes < 4:
            return "", []
        space, held = self._machine.last_on_chip
        return space, [(held + item_bytes * item) // 4 for item in range(len(values))]

    def load(self, values: Sequence[Lanes], type_name: str) -> list[Shadow | None]:
        item_bytes = DTYPES[type_name].itemsize
        space, words = self._words(values, item_bytes)
        if space not in self._spaces:
            return [None if space else ambiguous(value) for value in values]
        held, shadows = self._spaces[space], list[Shadow | None]()
        for value, at in zip(values, words, strict=True):
            shadow = Shadow(held.excess[at], held.origin[at])
            if item_bytes == 8:
                shadow = Shadow(np.where(self._is_wide[space][at], shadow.excess, 0), shadow.origin)
            elif value.itemsize == 8:
                shadow = _widened(value, shadow, type_name)
            shadows.append(shadow)
        return shadows

    def store(self, values: Sequence[Lanes], shadows: Sequence[Shadow | None]) -> None:
        space, words = self._words(values, values[0].itemsize)
        if not space or (space not in self._spaces and not any(shadows)):
            return
        if space not in self._spaces:
            memory = self._machine.shared if space == "shared" else self._machine.local
            self._spaces[space] = Shadow(*np.zeros((2, len(memory.data) // 4)))
            self._is_wide[space] = np.zeros(len(memory.data) // 4, bool)
        held = self._spaces[space]
        for at, shadow in zip(words, shadows, strict=True):
            held.excess[at] = spread(shadow.excess, len(at)) if shadow else 0
            held.origin[at] = spread(shadow.origin, len(at)) if shadow else 0
            self._is_wide[space][at] = values[0].itemsize == 8
            if values[0].itemsize == 8:
                held.excess[at + 1] = 0


def _widened(value: Lanes, shadow: Shadow, type_name: str) -> Shadow:
    """A word that is loaded into a 64-bit register is judged as any other widening is."""
    word = value.astype(np.int32)
    is_wrong = misread(word, shadow, type_name)
    return Shadow(np.where(is_wrong, exact_value(word, shadow) - signed(value), 0), shadow.origin)
