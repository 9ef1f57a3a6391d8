"""How long a failure takes to arrive on a GPU, by the wall clock. Run with -s for the figures."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from bigtensor._report.results import load_results

FAILING = Path(__file__).with_name("failing_on_purpose.py")
# This folder's conftest would leave out the generated cases.
ALWAYS = ["--noconftest", "-p", "bigtensor.plugin", "--bt-backend=gpu", "-q", "--tb=line"]
MOST_SECONDS_IN_ALL = 30
MOST_FOLLOW_UP_SECONDS = 15
# With under 30 s of its budget left, a run reports a failure without following it up.
NO_FOLLOW_UP = "--bt-budget=29s"


def failures_and_seconds(folder, selection, *options):
    command = [sys.executable, "-m", "pytest", FAILING, "-k", selection, f"--bt-report={folder}"]
    started = time.perf_counter()
    subprocess.run([*command, *ALWAYS, *options], check=False)
    seconds = time.perf_counter() - started
    return [case for case in load_results(folder).cases if case.verdict == "failed"], seconds


def test_a_test_whose_every_big_case_crashes(torch, tmp_path):
    failed, seconds = failures_and_seconds(tmp_path, "crashes")
    print(f"{len(failed)} crashes: {seconds:.1f} s in all; {failed[0].envelope}")
    assert failed[0].envelope
    assert seconds <= MOST_SECONDS_IN_ALL


@pytest.mark.parametrize(("test", "library"), [("ligers", "liger_kernel"), ("torchs", "torch")])
def test_following_up_a_failure_with_billions_of_rows(torch, tmp_path, test, library):
    pytest.importorskip(library)
    for caches in ("cold", "warm"):
        ended, bare = failures_and_seconds(tmp_path / caches, f"{test} and listed", NO_FOLLOW_UP)
    assert ended, "the budget stopped the case before it failed, so there is no time to subtract"
    (case,), followed = failures_and_seconds(tmp_path / "followed", f"{test} and listed")
    print(f"{test}: {bare:.1f} s, and {followed - bare:.1f} s to follow up; {case.envelope}")
    assert case.envelope
    assert followed - bare <= MOST_FOLLOW_UP_SECONDS
