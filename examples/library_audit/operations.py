"""The references that the audited libraries are held to."""

import numpy as np

import bigtensor as bt

MATRIX = bt.floats("rows cols")
EPS = 1e-5
IGNORED = -100

# Enough to pass 2^32 elements, while no call is left with one endless row.
SIZES = {"rows": bt.dim(max=2**25), "cols": bt.dim(max=65536)}
TABLE_SIZES = {"vocab": bt.dim(max=2**23), "tokens": bt.dim(max=2**23), "width": bt.dim(max=8192)}

by_row = bt.op({"x": MATRIX}, {"y": MATRIX}, independent="rows")


def _log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@by_row
def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@by_row
def log_softmax(x):
    return _log_softmax(x, -1)


@by_row
def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + EPS)


@by_row
def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS)


@by_row
def silu(x):
    return x / (1 + np.exp(-x))


@by_row
def flip(x):
    return x[:, ::-1]


@by_row
def cumsum(x):
    return x.cumsum(-1)


@bt.op({"x": MATRIX}, {"y": bt.floats("rows cols", overwrites="x")}, independent="rows")
def cumsum_in_place(x):
    return x.cumsum(-1)


@bt.op({"x": MATRIX, "bias": bt.floats("cols")}, {"y": MATRIX}, independent="rows cols")
def add_bias(x, bias):
    return x + bias


@bt.op({"x": MATRIX}, {"y": bt.floats("cols rows")}, independent="rows cols")
def transpose(x):
    return x.T


@bt.op({"x": MATRIX}, {"y": bt.floats("rows", "float32")}, independent="rows", summed="cols")
def row_sum(x):
    return x.sum(-1)


@bt.op(
    {"w": MATRIX, "x": bt.floats("cols")},
    {"y": bt.floats("rows")},
    independent="rows",
    summed="cols",
)
def matrix_vector(w, x):
    return w @ x


@bt.op(
    {"table": bt.floats("vocab width"), "ids": bt.indices("tokens", into="vocab")},
    {"y": bt.floats("tokens width")},
    independent="tokens width",
)
def embedding(table, ids):
    return table[ids]


@bt.op(
    inputs={
        "logits": bt.floats("batch classes length"),
        "target": bt.indices("batch length", into="classes"),
    },
    outputs={"loss": bt.floats("")},
    independent="batch length",
)
def mean_cross_entropy(logits, target, batch, length):
    is_target = bt.positions("classes")[None, :, None] == target[:, None, :]
    return -np.where(is_target, _log_softmax(logits, 1), 0.0).sum() / (batch * length)


@bt.op(
    inputs={"logits": MATRIX, "target": bt.indices("rows", into="cols", also=IGNORED)},
    outputs={
        "loss": bt.floats("rows", "float32"),
        "grad": bt.floats("rows cols", overwrites="logits"),
    },
    independent="rows",
)
def cross_entropy_in_place(logits, target):
    is_target = bt.positions("cols") == target[:, None]
    log_probs = _log_softmax(logits, -1)
    probs = np.exp(log_probs)
    grad = np.where((target != IGNORED)[:, None], np.where(is_target, probs - 1, probs), 0.0)
    return -np.where(is_target, log_probs, 0.0).sum(-1), grad
