"""CuPy on the default cases. Needs a GPU."""

import operations as ops

import bigtensor as bt

HALF = {"dtypes": "float16", "dims": ops.SIZES, "framework": "cupy"}
EXACT = {"y": bt.tol(ulps=0)}


@ops.cumsum_in_place.test(dtypes="float64", dims=ops.SIZES, framework="cupy")
def test_cumsum_in_place(x):
    x.cumsum(axis=1, out=x)


@ops.add_bias.test(**HALF)
def test_add(x, bias):
    return x + bias


@ops.transpose.test(**HALF, tolerance=EXACT)
def test_transpose(x, y):
    y[...] = x.T


@ops.embedding.test(dtypes="float16", dims=ops.TABLE_SIZES, framework="cupy", tolerance=EXACT)
def test_take(table, ids, y):
    table.take(ids, axis=0, out=y)
