import json
import os
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from bigtensor._backends.choice import choose_backend, open_backend
from bigtensor._launch.cache import cache_dir
from bigtensor._report.results import load_results

# pytester moves HOME, which would otherwise mean compiling everything again in each test.
os.environ.setdefault("BIGTENSOR_CACHE_DIR", str(cache_dir()))

ROOT = Path(__file__).parents[1]

# Its conftest is for the runs that test_catalogue.py starts.
collect_ignore = ["faults/catalogue"]


def pytest_collection_modifyitems(items):
    choice = choose_backend("auto")
    for item in items:
        if item.get_closest_marker("gpu") and choice.name != "gpu":
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU: {choice.reason}"))


@dataclass
class Ran:
    result: pytest.RunResult
    folder: Path

    @property
    def document(self):
        load_results(self.folder)  # whatever a run writes must open again
        return json.loads((self.folder / "results.json").read_text())

    @property
    def cases(self):
        return self.document["cases"]

    @property
    def output(self):
        return f"{self.result.stdout.str()}\n{self.result.stderr.str()}"

    def verdicts(self, test=None):
        return {case["verdict"] for case in self.cases if test in (None, case["test"])}

    def findings(self, test=None):
        own = [case for case in self.cases if test in (None, case["test"])]
        return [finding for case in own for finding in case["findings"]]

    def kinds(self, test=None):
        return {finding["kind"] for finding in self.findings(test)}


@pytest.fixture(autouse=True)
def modules_to_keep():
    """Autouse, so that it is torn down after pytester."""
    modules = {}
    yield modules
    for name, module in modules.items():
        if module is not None:
            sys.modules.setdefault(name, module)


@pytest.fixture
def pytester(pytester, modules_to_keep):
    """pytester forgets what a test imported, but extensions like Triton's abort if reloaded."""
    yield pytester
    modules_to_keep.update(sys.modules)


@pytest.fixture
def run_suite(pytester, monkeypatch):
    """Runs pytest as a user would, in a process of its own."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)

    def run(*arguments):
        folder = pytester.path / "report"
        options = ["-p", "bigtensor.plugin", "-p", "no:cacheprovider", f"--bt-report={folder}"]
        return Ran(pytester.runpytest_subprocess(*options, *map(str, arguments)), folder)

    return run


@pytest.fixture(scope="session")
def emulator():
    return open_backend("cpu", "sm_90")


@pytest.fixture(scope="session")
def native_backend():
    """The GPU if there is one, else the emulator."""
    return open_backend(choose_backend("auto").name, "sm_90")


@pytest.fixture
def load(monkeypatch):
    """The names defined by a file of the project that is not part of a package."""

    def load_file(path):
        monkeypatch.syspath_prepend((ROOT / path).parent)
        return SimpleNamespace(**runpy.run_path(str(ROOT / path)))

    return load_file


@pytest.fixture
def root():
    return ROOT
