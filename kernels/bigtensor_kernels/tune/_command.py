"""The tuner's command line."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from itertools import product

import bigtensor as bt
from bigtensor_kernels._common.arguments import FLOATS
from bigtensor_kernels._common.tuning import (
    Tuning,
    TuningFileError,
    read_tunings,
    store_tuning,
    tuning_path,
)
from bigtensor_kernels.tune._sweep import sweep, winner
from bigtensor_kernels.tune._workloads import WORKLOADS


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bigtensor_kernels.tune",
        description="Find the fastest block size and loads per thread for the current GPU.",
        epilog=f"Winners are stored in {tuning_path()}; BIGTENSOR_TUNING_FILE names another file.",
    )
    parser.add_argument("--kernel", action="append", choices=WORKLOADS, help="default: all")
    parser.add_argument("--dtype", action="append", choices=FLOATS, help="default: all")
    options = parser.parse_args(arguments)
    try:
        read_tunings()  # so that a file which must not be overwritten costs no sweep
        card = _card()
        jobs = product(options.kernel or WORKLOADS, options.dtype or FLOATS)
        wrong = sum(_tune(card, kernel, dtype) for kernel, dtype in jobs)
    except TuningFileError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    if wrong:
        print(f"error: {wrong} candidates gave wrong results and were left out", file=sys.stderr)
    return 1 if wrong else 0


def _card() -> str:
    try:
        return bt.device().name
    except Exception as error:
        raise SystemExit(f"error: tuning needs a GPU and CuPy: {error}") from None


def _tune(card: str, kernel: str, dtype: str) -> int:
    """Stores the winner, and returns how many candidates were wrong."""
    print(f"{kernel}, {dtype}, on {card}")
    workload, times = WORKLOADS[kernel](dtype), {}
    for candidate, seconds in sweep(workload):
        times[candidate] = seconds
        result = "wrong result" if seconds is None else f"{seconds * 1e6:9.1f} us"
        print(f"  {_describe(candidate)}  {result}{'  untuned' * (candidate == workload.untuned)}")
    if best := winner(times, workload.untuned):
        store_tuning(card, kernel, dtype, best)
        print(f"  {_describe(best)}  stored in {tuning_path()}")
    return list(times.values()).count(None)


def _describe(tuning: Tuning) -> str:
    return f"block {tuning.block_threads:4}, packs per thread {tuning.packs_per_thread}"
