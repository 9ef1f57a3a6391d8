"""Softmax of attention scores plus an additive mask, and its gradient."""

from bigtensor_kernels.softmax_mask._launch import backward, forward

__all__ = ["backward", "forward"]
