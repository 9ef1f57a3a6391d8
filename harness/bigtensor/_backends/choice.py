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
    if not nvml.visible_gpus():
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


def take_gpu(slot: int) -> str | None:
    """Hides all but one GPU from this process and its children. Warns if that one is shared."""
    from .gpu import nvml

    visible = nvml.visible_gpus()
    os.environ["CUDA_VISIBLE_DEVICES"] = visible[slot % len(visible)]
    if slot < len(visible):
        return None
    return "there are more xdist workers than GPUs, so big cases may not be reached"


def open_backend(name: str, architecture: str) -> Backend:
    if name == "gpu":
        from .gpu.backend import GpuBackend

        return GpuBackend()
    from .cpu.backend import CpuBackend

    return CpuBackend(architecture)
