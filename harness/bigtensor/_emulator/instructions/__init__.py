"""What each instruction computes. Importing a module here adds its entries to the table."""

from . import access, atomics, bits, compare, control, convert, floating, integer, warp  # noqa: F401
from .table import TABLE, Meaning, meaning_of

__all__ = ["TABLE", "Meaning", "meaning_of"]
