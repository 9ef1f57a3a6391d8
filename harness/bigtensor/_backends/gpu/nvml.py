"""What the driver knows about a GPU, asked without creating a CUDA context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pynvml

_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
    0x200: "board limit",
    0x400: "reliability",
}


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """Any query may be unsupported or forbidden on some card; then there is no answer."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


@cache
def driver_problem() -> str | None:
    """Why no GPU can be used, or None if one can."""
    try:
        pynvml.nvmlInit()
        return None if pynvml.nvmlDeviceGetCount() else "the NVIDIA driver reports no GPU"
    except pynvml.NVMLError_LibraryNotFound:
        return "no NVIDIA driver is installed"
    except pynvml.NVMLError as error:
        return f"the NVIDIA driver does not answer ({error})"


def cuda_major_version() -> int:
    return (_ask(pynvml.nvmlSystemGetCudaDriverVersion) or 13000) // 1000


@dataclass(frozen=True)
class Card:
    handle: Any

    @classmethod
    def find(cls, uuid: str, pci_bus_id: str) -> "Card":
        """NVML and CUDA number devices differently. Only the UUID names a MIG instance."""
        if driver_problem():
            return cls(None)
        by_uuid = pynvml.nvmlDeviceGetHandleByUUID
        handle = _ask(by_uuid, f"MIG-{uuid}") or _ask(by_uuid, f"GPU-{uuid}")
        return cls(handle or _ask(pynvml.nvmlDeviceGetHandleByPciBusId, pci_bus_id))

    def _query(self, query: Callable[..., Any], *arguments: Any) -> Any:
        return _ask(query, self.handle, *arguments) if self.handle else None

    def free_bytes(self) -> int | None:
        memory = self._query(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else int(memory.free)

    def clocks(self) -> dict[str, Any]:
        reasons = self._query(pynvml.nvmlDeviceGetCurrentClocksEventReasons) or 0
        return {
            "sm_clock_mhz": self._query(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": self._query(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            "throttled_by": [name for bit, name in _THROTTLES.items() if reasons & bit],
        }

    def identity(self) -> dict[str, Any]:
        memory = self._query(pynvml.nvmlDeviceGetMemoryInfo)
        return {
            "uuid": self._query(pynvml.nvmlDeviceGetUUID),
            "memory_bytes": None if memory is None else int(memory.total),
            "driver": _ask(pynvml.nvmlSystemGetDriverVersion),
        }
