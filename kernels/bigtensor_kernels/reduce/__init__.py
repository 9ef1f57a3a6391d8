"""Sum, max and min, of a whole tensor or of each row."""

from bigtensor_kernels.reduce._launch import max, min, sum

__all__ = ["max", "min", "sum"]
