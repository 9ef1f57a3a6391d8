"""A tiny project, and ways to watch it run."""

import json
import subprocess
import sys
import time
from pathlib import Path

HEADER = "#define FACTOR 2"
KERNEL = """
#include "factor.cuh"
__global__ void scale(const float* x, float* y, long long n) {
  long long i = blockIdx.x * 256ll + threadIdx.x;
  if (i < n) y[i] = FACTOR * x[i];
}
"""
PRELUDE = """
import os, pathlib, time
import pytest
import bigtensor as bt

@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def double(x):
    return 2 * x

kernel = bt.cuda("scale.cu", "scale")
small = double.test(dims={"n": bt.dim(max=200)})

def launch(x, y, n):
    kernel(x, y, n, grid=1, block=256)

def pause_if_asked(n):
    if os.environ.get("PAUSE_AT") == str(n):
        pathlib.Path("pid").write_text(str(os.getpid()))
        os.rename("pid", "paused")
        time.sleep(600)
"""
# Fails from n=100 on.
FLAWED = """
@small
def test_double(x, y, n):
    pause_if_asked(n)
    launch(x, y, min(n, 99))
"""
EDGES = ("-k", "edge")


def write_suite(pytester, body):
    return pytester.makepyfile(test_double=PRELUDE + body)


def verdicts(folder):
    cases = json.loads((folder / "results.json").read_text())["cases"]
    assert len({case["id"] for case in cases}) == len(cases)
    return {case["id"]: (case["verdict"], case["dims"]) for case in cases}


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_and_pause(pytester, monkeypatch, n, *arguments):
    """A pytest that has stopped inside the case of size `n`, and the id of the process there."""
    marker = pytester.path / "paused"
    marker.unlink(missing_ok=True)
    with monkeypatch.context() as patch:
        patch.setenv("PAUSE_AT", str(n))
        command = [sys.executable, "-m", "pytest", "--bt-report=report", *arguments]
        process = pytester.popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: marker.exists() or process.poll() is not None)
    return process, int(marker.read_text())


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True
