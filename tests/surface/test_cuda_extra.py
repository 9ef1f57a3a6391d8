"""Which CuPy `make suites` installs, against a stand-in for the driver."""

import ctypes
from types import SimpleNamespace

import pytest


@pytest.mark.parametrize(
    ("version", "extra"),
    [(None, ""), (11080, ""), (12040, "[cuda12]"), (13000, "[cuda13]"), (14010, "[cuda13]")],
)
def test_the_extra_matches_the_driver(version, extra, load, monkeypatch):
    def open_driver(name):
        if version is None:
            raise OSError(f"{name}: cannot open shared object file")
        return SimpleNamespace(cuDriverGetVersion=lambda out: setattr(out._obj, "value", version))

    monkeypatch.setattr(ctypes, "CDLL", open_driver)
    assert load("scripts/cuda_extra.py").cuda_extra() == extra
