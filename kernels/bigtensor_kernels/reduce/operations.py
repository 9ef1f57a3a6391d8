"""What the reductions compute."""

from __future__ import annotations

import numpy as np

import bigtensor as bt
from bigtensor_kernels._common.arguments import Array


@bt.op(inputs={"x": bt.floats("length")}, outputs={"y": bt.floats("", "float32")}, summed="length")
def flat_sum(x: Array) -> Array:
    return x.sum()


@bt.op(
    inputs={"x": bt.floats("rows cols")},
    outputs={"y": bt.floats("rows", "float32")},
    independent="rows",
    summed="cols",
)
def row_sum(x: Array) -> Array:
    return x.sum(-1)


@bt.op(
    inputs={"x": bt.floats("length")},
    outputs={"largest": bt.floats(""), "smallest": bt.floats("")},
    streamed="length",
)
def flat_extremes(x: Array) -> tuple[Array, Array]:
    return bt.merge(np.maximum, x.max()), bt.merge(np.minimum, x.min())


@bt.op(
    inputs={"x": bt.floats("rows cols")},
    outputs={"largest": bt.floats("rows"), "smallest": bt.floats("rows")},
    independent="rows",
    streamed="cols",
)
def row_extremes(x: Array) -> tuple[Array, Array]:
    return bt.merge(np.maximum, x.max(-1)), bt.merge(np.minimum, x.min(-1))
