"""References of many kinds. Each takes x and w as (rows, cols), and a column in each row."""

import math

import numpy as np

from bigtensor._reference.values import Arithmetic
from bigtensor_kernels.cross_entropy import operations as cross_entropy
from bigtensor_kernels.softmax_mask import operations as softmax_mask


def softmax(x, w, picks):
    return softmax_mask.forward(x, w[:1]), softmax_mask.backward(x, w)


def cross_entropy_terms(x, w, picks):
    onehot = np.arange(x.shape[1]) == picks[:, None]
    loss = np.log(np.exp(x).sum(-1)) - cross_entropy._pick(x, onehot)[:, 0]
    return loss, np.where(picks > 1, loss, 0).mean(), (picks != 2).sum(), onehot.astype(float) * w


def layer_norm(x, w, picks):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * w[0], x.var(0)


def spreads(x, w, picks):
    along = np.var(x + 100, axis=-1, keepdims=True), x.std(0, ddof=1), np.std(x * w, (0, 1))
    return *along, x.var(), np.var(x, 1, np.float64), picks.var()


def scans_and_products(x, w, picks):
    return np.cumsum(x * w, -1) + x, np.tanh(x @ (w[0] / 8)), (x + 1) @ w.T, (x * w).sum(0)


def gathers(x, w, picks):
    return np.take_along_axis(x * 2, picks[:, None], -1) - w, (x + w)[:, picks] * picks


def views(x, w, picks):
    return x.T[::-1] * w.T, (x + w).reshape(-1)[::3] * 2, np.minimum(x[:, None], w).max((0, 2))


def updates_in_place(x, w, picks):
    before, total, row = np.exp(x) + 1, x.sum(), x[1] * 2
    x -= w
    doubled = x * 2
    later = doubled + 1
    doubled[0] = 7
    view = w[1:]
    old = w * 1
    np.multiply(view, 3, out=view, where=view > 0)
    return before, total, row, x, doubled, later, old, w


def functions_that_write(x, w, picks):
    before, tripled, halved = x + 1, w * 3, w / 2
    x.sort()
    np.copyto(w, x)
    kept = halved + 1
    np.add.at(halved, picks % len(x), 1.0)
    return before, tripled, kept, halved, x, w


def through_the_host(x, w, picks):
    ramp = np.linspace(0, 1, x.shape[1])
    return (
        np.asarray(x * ramp) + w,
        x * float((w * w).max()),
        x[int((picks * 0).max())] + len(x + w),
    )


def vectorised(x, w, picks):
    shifted, signs = np.vectorize(math.erf)(x * 2), np.vectorize(lambda v: int(v > 0))(w)
    before = 1 + shifted
    shifted += 1
    signs += 1
    return before * w, shifted + w, signs * x


def ties(x, w, picks):
    steps = np.rint(w)
    return np.where(steps == 1, x, 0) + (steps != 0) * x, x * (x >= x.max(-1, keepdims=True))


def integers_and_truths(x, w, picks):
    inside = (picks >= 1) & ~(picks == 3)
    return picks * 3 - 1, picks / 2, picks // 2, inside + 1, inside * x.T, np.where(picks, 1, 2.5)


def long_chain(x, w, picks):
    total = x
    for k in range(70):
        total = total * 0.5 + w[k % len(w)]
    return (total,)


REFERENCES = [
    *(softmax, cross_entropy_terms, layer_norm, scans_and_products, gathers, views),
    *(updates_in_place, functions_that_write, through_the_host, integers_and_truths, long_chain),
    *(vectorised, ties, spreads),
]


def plain_inputs(shape):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape), rng.normal(size=shape), rng.integers(0, shape[1], shape[0])


def evaluate(reference, engine, shape, **noise):
    arithmetic = Arithmetic(engine, **noise)
    results = reference(*arithmetic.wrap(plain_inputs(shape)))
    return [engine.to_host(arithmetic.unwrap(result)) for result in results]
