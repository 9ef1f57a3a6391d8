"""Per-lane values, seen through the group of lanes that is running.

Instructions work on arrays that hold the running lanes only, so they need no masks. A register
is gathered when first read and written back when the group changes, if it is still live.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .types import Lanes, spread


class Plane(dict[int, Lanes]):
    """Maps a register's number to its value in the running lanes. Arrays are never changed."""

    def __init__(self, lane_count: int, blank: Callable[[int, Any], Lanes] = np.zeros) -> None:
        """`blank` gives the values of lanes that have not written a register which others have."""
        super().__init__()
        self._lane_count = lane_count
        self._blank = blank
        self._all_lanes: dict[int, Lanes] = {}
        self._as_gathered: dict[int, Lanes] = {}
        # Arrays in _all_lanes that nothing else refers to, and so may be changed in place.
        self._owned: set[int] = set()
        self._lanes: Lanes | None = None

    def __missing__(self, number: int) -> Lanes:
        """None if it was never written."""
        value = self._all_lanes.get(number)
        if value is None or len(value) == 1 or self._lanes is None:
            self._owned.discard(number)
        else:
            value = value[self._lanes]
        self[number] = self._as_gathered[number] = value
        return value

    def switch(self, live: int, lanes: Lanes) -> None:
        """Saves the registers in the bit mask `live`, then shows `lanes`."""
        for number, value in self.items():
            if live >> number & 1 and value is not self._as_gathered.get(number, self):
                self._save(number, value)
        self.clear()
        self._as_gathered.clear()
        self._lanes = None if len(lanes) == self._lane_count else lanes

    def _save(self, number: int, value: Any) -> None:
        saved = self._all_lanes.get(number)
        if self._lanes is None or (saved is None and value is None):
            self._all_lanes[number] = value
            self._owned.discard(number)
            return
        if saved is None:
            saved = self._blank(self._lane_count, value.dtype)
        elif number not in self._owned:
            saved = spread(saved, self._lane_count).copy()
        saved[self._lanes] = (
            self._blank(1, saved.dtype) if value is None else value.view(saved.dtype)
        )
        self._all_lanes[number] = saved
        self._owned.add(number)
