"""What softmax-mask computes."""

from __future__ import annotations

import numpy as np

import bigtensor as bt
from bigtensor_kernels._common.arguments import Array

_SCORES = "batch heads queries keys"
_MASK = "batch 1 queries keys"
_ROWS = "batch heads queries"


def _softmax(z: Array) -> Array:
    # Rebinding z frees each window-sized temporary as soon as the next one exists.
    z = z - bt.merge(np.maximum, z.max(-1, keepdims=True))
    z = np.exp(z)
    return z / bt.merge(np.add, z.sum(-1, keepdims=True))


@bt.op(
    inputs={"x": bt.floats(_SCORES), "mask": bt.floats(_MASK)},
    outputs={"y": bt.floats(_SCORES)},
    independent=_ROWS,
    streamed="keys",
)
def forward(x: Array, mask: Array) -> Array:
    return _softmax(x + mask)


@bt.op(
    inputs={"x": bt.floats(_SCORES), "mask": bt.floats(_MASK, "float32")},
    outputs={"y": bt.floats(_SCORES)},
    independent=_ROWS,
    streamed="keys",
)
def forward_float32_mask(x: Array, mask: Array) -> Array:
    return _softmax(x + mask)


@bt.op(
    inputs={
        # The formula holds for any y. True probabilities would underflow float16 in a long row and
        # make sum(dy * y) vanish beside dy; at this scale both terms matter at every length.
        "y": bt.floats(_SCORES, values="uniform", scale=lambda keys: max(keys, 1) ** -0.5),
        "dy": bt.floats(_SCORES, values=["uniform", "positive", "large", "tiny"]),
    },
    outputs={"dx": bt.floats(_SCORES)},
    independent=_ROWS,
    streamed="keys",
)
def backward(y: Array, dy: Array) -> Array:
    return y * (dy - bt.merge(np.add, (dy * y).sum(-1, keepdims=True)))
