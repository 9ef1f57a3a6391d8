import pytest

from tests.session.project import HEADER, KERNEL


@pytest.fixture(autouse=True)
def project(pytester, monkeypatch, tmp_path_factory):
    """A kernel whose factor is in a header. Tests add the Python."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    # Most of a short run is otherwise spent compiling Python.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    pytester.makefile(".cu", scale=KERNEL)
    pytester.makefile(".cuh", factor=HEADER)
    pytester.makeini("[pytest]\naddopts = -p bigtensor.plugin")
