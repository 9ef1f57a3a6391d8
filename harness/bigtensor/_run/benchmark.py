"""Times a verified launch through pytest-benchmark, in device time."""

from dataclasses import replace
from math import prod
from statistics import median, quantiles
from typing import Any

from .._backends.base import Choices
from .._inputs.problem import Problem
from .._launch.devices import WARP, Device
from .._records import LaunchRecord, Outcome
from .._sizes import cdiv
from .runner import Runner

ROUNDS = 15
_elapsed_on_device = 0.0


def device_clock() -> float:
    """pytest-benchmark's timer. It advances only by the device time of timed launches."""
    return _elapsed_on_device


def run_benchmark(
    runner: Runner, problem: Problem, benchmark: Any, cold_cache: bool
) -> tuple[Outcome, dict[str, Any] | None]:
    outcome = runner.shape(problem)
    if outcome.verdict != "verified" or outcome.backend != "gpu":
        return outcome, None
    timing = _time(runner, problem, benchmark, cold_cache)
    timing |= launch_figures(outcome.launches, runner.trial.backend.device)
    # New inputs at the same addresses, so that a result replayed from a cache is caught.
    again = replace(runner, trial=replace(runner.trial, seed=runner.trial.seed + 1)).shape(problem)
    if again.verdict != "verified":
        return again, None
    benchmark.extra_info.update(timing)
    return outcome, timing


def _time(runner: Runner, problem: Problem, benchmark: Any, cold_cache: bool) -> dict[str, Any]:
    from .._backends.gpu.backend import GpuBackend
    from .._backends.gpu.run import GpuRun
    from .._backends.gpu.timing import Stopwatch, copy_bytes_per_second

    trial, subject = runner.trial, runner.trial.subject
    backend, source = trial.backend, trial.source(problem)
    assert isinstance(backend, GpuBackend)
    copy_rate, stopwatch = copy_bytes_per_second(backend), Stopwatch(backend, cold_cache)
    times: list[float] = []
    with trial.started(source, Choices(), subject.allocates_outputs) as run:
        assert isinstance(run, GpuRun)
        run.guards_workspace = False

        def one_round() -> None:
            global _elapsed_on_device
            times.append(stopwatch(lambda: subject.invoke(run, source)))
            _elapsed_on_device += times[-1]

        benchmark.pedantic(one_round, rounds=ROUNDS, warmup_rounds=2)
        clocks = backend.card.clocks()
    times = times[-ROUNDS:]
    tensors = subject.op.tensors.values()
    traffic = sum(s.count(problem.dims) * s.dtype_for(problem.dtype).itemsize for s in tensors)
    low, _, high = quantiles(times, n=4)
    return {
        "median_us": median(times) * 1e6,
        "q1_us": low * 1e6,
        "q3_us": high * 1e6,
        "rounds": ROUNDS,
        "bytes": traffic,
        "gb_per_s": traffic / median(times) / 1e9,
        "copy_gb_per_s": copy_rate / 1e9,
        "share_of_copy": traffic / median(times) / copy_rate,
        "cache": "cold" if cold_cache else "warm",
        "card": backend.device.name,
        **clocks,
    }


def launch_figures(launches: list[LaunchRecord], device: Device) -> dict[str, Any]:
    """Occupancy and waves of the launch with the most threads."""
    if not launches:
        return {}
    launch = max(launches, key=lambda launch: prod(launch.grid) * prod(launch.block))
    threads, blocks = prod(launch.block), prod(launch.grid)
    resident = device.resident_blocks(threads, launch.registers or 1, launch.shared_bytes)
    wave = resident * device.sm_count
    return {
        "kernel": launch.kernel,
        "registers": launch.registers,
        "shared_bytes": launch.shared_bytes,
        "occupancy": resident * cdiv(threads, WARP) * WARP / device.threads_per_sm,
        "waves": blocks / wave,
        "last_wave_fill": ((blocks - 1) % wave + 1) / wave,
    }
