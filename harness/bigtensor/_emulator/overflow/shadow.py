"""What is known about a register beyond its bits."""

from dataclasses import dataclass

import numpy as np

from ..types import Lanes, signed

NONE = np.zeros(1)


@dataclass(frozen=True)
class Shadow:
    """`origin` is the number of the instruction to blame. A predicate's excess is 1 if wrong."""

    excess: Lanes
    origin: Lanes


def modulus(value: Lanes) -> float:
    return 2.0 ** (8 * value.dtype.itemsize)


def exact_value(value: Lanes, shadow: Shadow | None) -> Lanes:
    bits = signed(value).astype(np.float64)
    return bits if shadow is None else bits + shadow.excess


def severity(value: Lanes, excess: Lanes) -> Lanes:
    """0 if right, 1 if right only when read as unsigned, 2 if wrong either way."""
    as_unsigned = (excess == modulus(value)) & (signed(value) < 0)
    return (np.abs(excess) > 0) * (2 - as_unsigned)


def misread(value: Lanes, shadow: Shadow, type_name: str) -> Lanes:
    """The lanes in which the bits, read as this type, are not the exact value."""
    return severity(value, shadow.excess) > (type_name[0] != "s")


def ambiguous(value: Lanes) -> Shadow | None:
    """For bits of unknown provenance, where a top bit could mean huge or negative."""
    if value.dtype.kind == "b" or value.dtype.itemsize < 4 or signed(value).min() >= 0:
        return None
    return Shadow(np.where(signed(value) < 0, np.nan, 0.0), NONE)
