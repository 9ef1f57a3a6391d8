"""Lets pytest run in a checkout that is not installed."""

import importlib.util
import os
import sys
from pathlib import Path

if importlib.util.find_spec("bigtensor") is None:
    roots = [str(Path(__file__).parent / root) for root in ("harness", "kernels")]
    sys.path[:0] = roots
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join([*roots, inherited] if inherited else roots)

pytest_plugins = ["bigtensor.plugin"]
