"""The fused fully connected layer, with each activation, with and without a bias."""

import bigtensor as bt
from bigtensor_kernels import fully_connected
from bigtensor_kernels.fully_connected import operations

TIMED = {"dtype": "float32", "activation": "tanh", "biased": False}


@operations.forward.test(
    dtypes=["float16", "bfloat16", "float32"],
    dims={"outputs": bt.dim(min=0), "inputs": bt.dim(min=0)},
    # Teams that take four rows at once and a short last group: whole rows, then split rows.
    shapes=[{"outputs": 1027, "inputs": 1032}, {"outputs": 10, "inputs": 100_000}],
    layouts={"w": ["offset"], "x": ["offset"]},
    deterministic=True,
    benchmark=[
        {**TIMED, "outputs": 65600, "inputs": 32768},
        {**TIMED, "outputs": 10, "inputs": 2**24},
    ],
)
def test_fully_connected(w, x, bias, out, activation, biased):
    fully_connected.forward(w, x, bias if biased else None, activation, out=out)
