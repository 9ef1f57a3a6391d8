"""Big problems whose answers are exact in every dtype and every order of addition."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np

import bigtensor as bt
from bigtensor_kernels import cross_entropy, reduce
from bigtensor_kernels._common.arguments import Array
from bigtensor_kernels.cross_entropy._from_probs import UNTUNED as UNTUNED_BACKWARD
from bigtensor_kernels.reduce._variants import UNTUNED as UNTUNED_REDUCE
from bigtensor_kernels.tune._sweep import Workload

# Far more than any L2, and slow enough to read that Python stays ahead of the device.
_MOST_TENSOR_BYTES = 2**31
_ROUNDS = 9
# Inputs repeat a random tile. Its size is odd, so no block or pack lines up with it.
_SUM_TILE = 1_000_003
_PROBS_TILE = (7, 50257)


def _cupy() -> Any:
    return import_module("cupy")


def _tile_count(tile: np.ndarray) -> int:
    free_bytes = _cupy().cuda.runtime.memGetInfo()[0]
    return max(min(_MOST_TENSOR_BYTES, free_bytes // 4) // tile.nbytes, 1)


def _bits(tile: np.ndarray) -> Array:
    """On the device as unsigned integers, since CuPy can do little with bfloat16."""
    return _cupy().asarray(tile.view(f"uint{8 * tile.itemsize}"))


def _repeated(tile: np.ndarray, count: int) -> bt.Tensor:
    """`count` tiles, one after another along the first axis."""
    bits = _cupy().tile(_bits(tile).ravel(), count)
    return bt.as_tensor(bits).view(tile.dtype).view(-1, *tile.shape[1:])


def _median_seconds(run: Callable[[], object]) -> float:
    cuda = _cupy().cuda
    events = [cuda.Event() for _ in range(_ROUNDS + 1)]
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return median(map(cuda.get_elapsed_time, events, events[1:])) / 1000


class _Sum:
    untuned = UNTUNED_REDUCE

    def __init__(self, dtype: str) -> None:
        # The tile's halves cancel and leave one, so partial sums stay small.
        half = np.random.default_rng(0).choice([-3, -2, -1, 1, 2, 3], _SUM_TILE // 2)
        tile = np.concatenate([half, [1], -half]).astype(np.float32).astype(dtype)
        self._total = _tile_count(tile)
        self._x = _repeated(tile, self._total)

    def is_right(self) -> bool:
        total = bt.zeros((), "float32")
        reduce.sum(self._x, out=total)
        return bool(total.numpy() == self._total)

    def seconds(self) -> float:
        return _median_seconds(lambda: reduce.sum(self._x))


class _BackwardFromProbs:
    untuned = UNTUNED_BACKWARD

    def __init__(self, dtype: str) -> None:
        rng, (rows, vocab) = np.random.default_rng(0), _PROBS_TILE
        probs = rng.integers(1, 16, _PROBS_TILE).astype(np.float32) / 16
        target = np.linspace(0, vocab - 1, rows).astype(np.int64)
        dloss = np.exp2(-np.arange(rows)).astype(np.float32)
        gradient = (probs - (np.arange(vocab) == target[:, None])) * dloss[:, None]
        tiles = (probs.astype(dtype), target, dloss)
        count = _tile_count(tiles[0])
        self._inputs = [_repeated(tile, count) for tile in tiles]
        self._expected = _bits(gradient.astype(dtype)).ravel()
        self._out_bits = _cupy().empty((count, probs.size), self._expected.dtype)
        self._out = bt.as_tensor(self._out_bits).view(dtype).view(-1, vocab)

    def _run(self) -> None:
        probs, target, dloss = self._inputs
        cross_entropy.backward_from_probs(probs, target, dloss, out=self._out, check_targets=False)

    def is_right(self) -> bool:
        self._out_bits.fill(0)
        self._run()
        return not (self._out_bits != self._expected).any(axis=0).get().any()

    def seconds(self) -> float:
        return _median_seconds(self._run)


# Named as each launcher names itself to `tuning_for`.
WORKLOADS: dict[str, Callable[[str], Workload]] = {
    "reduce": _Sum,
    "backward_from_probs": _BackwardFromProbs,
}
