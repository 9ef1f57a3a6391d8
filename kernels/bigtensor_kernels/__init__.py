"""GPU kernels with no size limit but memory, as plain functions on CuPy or DLPack arrays."""

from bigtensor_kernels import cross_entropy, fully_connected, reduce, softmax_mask

__all__ = ["cross_entropy", "fully_connected", "reduce", "softmax_mask"]
