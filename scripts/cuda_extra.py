"""Prints the pip extra whose CuPy matches this machine's driver, or nothing without a driver."""

import ctypes


def cuda_extra() -> str:
    version = ctypes.c_int(0)
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return ""
    major = min(version.value // 1000, 13)  # a newer driver still runs CUDA 13
    return f"[cuda{major}]" if major >= 12 else ""


if __name__ == "__main__":
    print(cuda_extra())
