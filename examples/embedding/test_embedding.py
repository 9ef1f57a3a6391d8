"""A gather. The table may be huge: the reference is given only the rows that the ids select."""

import bigtensor as bt

embed = bt.cuda("embedding.cu", "embed")


@bt.op(
    inputs={
        "table": bt.floats("vocab width"),
        "ids": bt.indices("tokens", into="vocab", dtype="int32"),
    },
    outputs={"out": bt.floats("tokens width")},
    independent="tokens width",
)
def embedding(table, ids):
    return table[ids]


@embedding.test(
    dtypes="float16",
    dims={"tokens": bt.dim(max=2**31 - 1), "width": bt.dim(max=16384)},
    tolerance={"out": bt.tol(ulps=0)},  # a copy must be exact
)
def test_embedding(table, ids, out, tokens, width):
    embed(table, ids, out, width, grid=tokens, block=128)
