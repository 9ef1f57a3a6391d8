"""Times what one small call costs the host, beside torch eager and torch.compile.

python benchmarks/call_cost.py

The target was set for an H100. The exit status is 1 if it was missed.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import cupy
import torch
from targets import Target, print_targets
from torch.nn import functional

from bigtensor_kernels import cross_entropy, fully_connected, reduce, softmax_mask

# Few enough that the driver's queue never fills, which would make the host wait for the device.
CALLS, ROUNDS = 100, 25
LEAST_SPEED_OVER_EAGER = 0.5


class Call(NamedTuple):
    name: str
    ours: Callable[..., object]
    in_torch: Callable[..., object]
    inputs: tuple[torch.Tensor, ...]


def small_calls() -> Iterator[Call]:
    random = partial(torch.randn, device="cuda")
    scores, logits = random(2, 4, 16, 64), random(32, 1000)
    labelled = logits, torch.randint(1000, (32,), device="cuda")
    yield Call("sum", reduce.sum, torch.sum, (logits,))
    yield Call("sum, in two launches", reduce.sum, torch.sum, (random(2**16),))
    yield Call("row sum", partial(reduce.sum, axis=-1), lambda x: x.sum(-1), (logits,))
    yield Call(
        "softmax-mask",
        softmax_mask.forward,
        lambda x, mask: (x + mask).softmax(-1),
        (scores, random(2, 1, 16, 64)),
    )
    yield Call(
        "softmax backward",
        softmax_mask.backward,
        lambda y, dy: torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype),
        (scores, scores),
    )
    yield Call("cross entropy", cross_entropy.loss, functional.cross_entropy, labelled)
    unchecked = partial(cross_entropy.loss, check_targets=False)
    yield Call("same, not waiting for the check", unchecked, functional.cross_entropy, labelled)
    leaf = logits.clone().requires_grad_()
    yield Call(
        "cross entropy and gradient",
        cross_entropy.loss_and_grad,
        lambda _, target: torch.autograd.grad(functional.cross_entropy(leaf, target), leaf),
        labelled,
    )
    yield Call(
        "fully connected",
        partial(fully_connected.forward, activation="tanh"),
        lambda w, x, bias: functional.linear(x, w, bias).tanh(),
        (random(10, 784), random(784), random(10)),
    )


def host_us(function: Callable[..., object], inputs: tuple[Any, ...]) -> float:
    def one_round() -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(CALLS):
            function(*inputs)
        return (time.perf_counter() - started) / CALLS * 1e6

    one_round()
    return median(one_round() for _ in range(ROUNDS))


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the host's share of one small call.")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    compiles, targets = not parser.parse_args().no_compile, []
    for name, ours, in_torch, inputs in small_calls():
        times = {
            "torch tensors": host_us(ours, inputs),
            "CuPy arrays": host_us(ours, tuple(map(cupy.from_dlpack, inputs))),
        }
        eager = host_us(in_torch, inputs)
        for arrays, spent in times.items():
            measure = f"speed over eager, on {arrays}"
            targets.append(Target(name, measure, LEAST_SPEED_OVER_EAGER, eager / spent))
        times["torch eager"] = eager
        if compiles:
            times["torch.compile"] = host_us(torch.compile(in_torch), inputs)
        print(f"{name}: " + ", ".join(f"{what} {spent:.1f} µs" for what, spent in times.items()))
    print_targets(torch.cuda.get_device_name(), targets)
    return 0 if all(target.verdict == "met" for target in targets) else 1


if __name__ == "__main__":
    raise SystemExit(main())
