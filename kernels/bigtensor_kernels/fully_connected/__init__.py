"""A fully connected layer with its bias and activation fused in."""

from bigtensor_kernels.fully_connected._launch import forward

__all__ = ["forward"]
