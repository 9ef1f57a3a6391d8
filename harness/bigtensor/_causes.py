"""Likely causes that both backends report, worded once.

Failures are grouped by their cause, so none may hold a figure that differs between cases.
"""

MODIFIED_INPUT = "a store through the wrong pointer or offset; if meant, declare overwrites="
WRITTEN_GAP = "the kernel assumes a contiguous tensor"
MISALIGNED = "a vector access assumes an alignment that this width or pointer lacks"
# From here up, a 32-bit offset can wrap once a tile or a stride is added to it.
NEAR_2_31 = 2**31 - 2**24


def stray_access(index: int) -> str:
    """For an access outside a tensor, `index` elements from its start."""
    if index < -(2**20):
        return "a signed 32-bit offset passed 2^31 and wrapped to a negative one"
    return "a missing bounds check, or a vector access that overruns the tail"
