"""What the fully connected layer computes."""

from __future__ import annotations

import numpy as np

import bigtensor as bt
from bigtensor_kernels._common.arguments import Array


def _add_bias_and_activate(out: Array, bias: Array, biased: bool, activation: str) -> Array:
    z = out + bias if biased else out
    if activation == "relu":
        return np.maximum(z, 0.0)
    if activation == "tanh":
        return np.tanh(z)
    if activation == "sigmoid":
        return np.exp(np.minimum(z, 0.0)) / (1.0 + np.exp(-np.abs(z)))  # neither exp overflows
    return z


@bt.op(
    inputs={
        # Scaled so that w @ x stays near 1, where tanh and sigmoid still show an error in it.
        "w": bt.floats("outputs inputs", scale=lambda inputs: max(inputs, 1) ** -0.5),
        "x": bt.floats("inputs"),
        "bias": bt.floats("outputs"),
    },
    outputs={"out": bt.floats("outputs")},
    independent="outputs",
    summed="inputs",
    # A bias is the usual setting, so it gets two turns in three.
    params={"activation": ["identity", "relu", "tanh", "sigmoid"], "biased": [True, False, True]},
    finish=_add_bias_and_activate,
)
def forward(w: Array, x: Array) -> Array:
    return w @ x
