"""Compiled kernels on disk. The cache is disposable: an entry that cannot be read is rebuilt."""

import base64
import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path

from .toolchain import Binary

_FORMAT = 1


def cache_dir() -> Path:
    if chosen := os.environ.get("BIGTENSOR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bigtensor"


def cached(key: object, build: Callable[[], Binary]) -> Binary:
    digest = hashlib.sha256(ascii((_FORMAT, key)).encode()).hexdigest()
    path = cache_dir() / "kernels" / f"{digest}.json"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(path.read_text())
        return Binary(entry["ptx"], base64.b64decode(entry["cubin"]), entry["log"])
    binary = build()
    cubin = base64.b64encode(binary.cubin).decode()
    entry = {"format": _FORMAT, "ptx": binary.ptx, "cubin": cubin, "log": binary.log}
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        partial.write_text(json.dumps(entry))
        partial.replace(path)
    return binary
