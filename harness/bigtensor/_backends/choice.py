"""Decides between the backends without creating a CUDA context."""

import os
from dataclasses import dataclass
from importlib.util import find_spec

from .._errors import UsageError
from .base import Backend


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str


def _gpu_obstacle() -> str | None:
    from .gpu import nvml

    if problem := nvml.driver_problem():
        return problem
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if find_spec("cupy") is None:
        extra = f"cuda{nvml.cuda_major_version()}"
        return f"a GPU is present but CuPy is not; install pytest-bigtensor's {extra} extra"
    return None


def choose_backend(requested: str) -> Choice:
    if requested == "cpu":
        return Choice("cpu", "as asked by --bt-backend")
    obstacle = _gpu_obstacle()
    if obstacle is None:
        return Choice("gpu", "a GPU and CuPy are present")
    if requested == "gpu":
        raise UsageError(f"--bt-backend gpu, but {obstacle}")
    return Choice("cpu", obstacle)


def open_backend(name: str, architecture: str) -> Backend:
    if name == "gpu":
        from .gpu.backend import GpuBackend

        return GpuBackend()
    from .cpu.backend import CpuBackend

    return CpuBackend(architecture)
