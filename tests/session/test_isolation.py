"""pytest behaves as usual while cases run in a child, and a lost child costs one case."""

from itertools import groupby
from xml.etree import ElementTree

import pytest

from tests.session.project import EDGES, FLAWED, write_suite

ISOLATED = "--bt-isolate=always"
UNRULY = """
@small
def test_double(x, y, n):
    if n in (2, 5):
        os.kill(os.getpid(), 9)
    if n == 8:
        time.sleep(600)
    launch(x, y, n)
"""
FEATURES = """
@pytest.fixture(scope="module")
def factor():
    yield 2
    pathlib.Path("torn_down").touch()

@small
def test_passes(x, y, n, factor, tmp_path):
    assert factor == 2 and tmp_path.is_dir()
    launch(x, y, n)

@small
def test_fails(x, y, n):
    print("said in the child")
    launch(x, y, n - 1)

@pytest.mark.xfail(strict=True)
@small
def test_expected(x, y, n):
    launch(x, y, n - 1)

def test_plain():
    assert os.getpid()
"""


def test_a_killed_or_hung_child_fails_only_its_case(pytester, run_suite):
    write_suite(pytester, UNRULY)
    run_suite("--bt-shape=n=3")  # compiles, which must not count against the timeout below
    ran = run_suite(*EDGES, ISOLATED, "--bt-timeout=5")
    failed = {c["dims"]["n"]: c["findings"][0]["kind"] for c in ran.cases if c["findings"]}
    assert failed == {2: "crash", 5: "crash", 8: "timeout"}
    assert ran.cases[-1]["verdict"] == "verified"


def test_fixtures_capture_xfail_junit_and_last_failed(pytester):
    write_suite(pytester, FEATURES)
    options = ISOLATED, "--bt-shape=n=3"
    result = pytester.runpytest_subprocess(*options, "--junitxml=junit.xml")
    result.assert_outcomes(passed=2, failed=1, xfailed=1)
    result.stdout.fnmatch_lines(["*Captured stdout call*", "said in the child"])
    assert (pytester.path / "torn_down").exists()
    properties = [
        {each.get("name"): each.get("value") for each in case.iter("property")}
        for case in ElementTree.parse("junit.xml").iter("testcase")
    ]
    assert properties[:2] == [
        {"verdict": "verified", "shape": "float32, n=3"},
        {"verdict": "failed", "shape": "float32, n=3"},
    ]
    pytester.runpytest_subprocess(*options, "--lf").assert_outcomes(failed=1)


@pytest.mark.parametrize("has_ini", [True, False])
def test_a_new_report_folder_does_not_move_the_childs_root(pytester, tmp_path, has_ini):
    suite = write_suite(pytester, FLAWED)
    if not has_ini:
        (pytester.path / "tox.ini").unlink()
    options = "-p", "bigtensor.plugin", ISOLATED, "--bt-shape=n=3", "--bt-report", tmp_path / "new"
    pytester.runpytest_subprocess(suite, *options).assert_outcomes(passed=1)


def test_exitfirst_stops_at_the_first_failure(pytester, run_suite):
    write_suite(pytester, FLAWED)
    verdicts = [case["verdict"] for case in run_suite(*EDGES, ISOLATED, "-x").cases]
    assert verdicts.index("failed") == len(verdicts) - 1


SPOILS_ITS_CONTEXT = """
from bigtensor._backends.cpu.backend import CpuBackend

@double.test(dims={"n": bt.dim(max=70000)}, shapes=[{"n": 65538}, {"n": 65539}])
def test_double(x, y, n):
    print("ran at", n)
    if n > 65535:
        with open("crashes", "a") as crashes:
            print(n, file=crashes)
        CpuBackend.poisoned = True
        raise RuntimeError("an illegal access")
    kernel(x, y, n, grid=bt.cdiv(n, 256), block=256)
"""


def test_new_children_find_the_envelope_of_a_crash_once(pytester, run_suite):
    write_suite(pytester, SPOILS_ITS_CONTEXT)
    ran = run_suite("-k", "listed", ISOLATED)
    first, second = (case.get("envelope") for case in ran.cases)
    assert (first["passes"], first["fails"], second) == (65535, 65536, None)
    assert (pytester.path / "crashes").read_text().split() == ["65538", "65536", "65539"]
    ran.result.stdout.fnmatch_lines(["*passes at n=65535, fails at n=65536*", "ran at 65538"])


NOTES_EACH_START = """
import os
from bigtensor._session import isolation

def pytest_configure():
    os.cpu_count = lambda: 12
    start = isolation._ChildProcess

    def noted(*arguments):
        with open("events", "a") as events:
            print("start", file=events)
        return start(*arguments)

    isolation._ChildProcess = noted
"""
SECOND_CASE_CRASHES = """
@double.test(dims={"n": bt.dim(max=200)}, shapes=[{"n": 101}, {"n": 102}, {"n": 103}])
def test_double(x, y, n):
    with open("events", "a") as events:
        print(n, file=events)
    if n == 102:
        os.kill(os.getpid(), 9)
    launch(x, y, n)
"""


def test_spares_start_together_and_only_once_a_child_is_lost(pytester, run_suite):
    pytester.makeconftest(NOTES_EACH_START)
    write_suite(pytester, SECOND_CASE_CRASHES)
    run_suite("-k", "listed", ISOLATED).result.assert_outcomes(passed=2, failed=1)
    events = (pytester.path / "events").read_text().split()
    in_turn = [(event, len([*run])) for event, run in groupby(events)]
    assert [event for event, _ in in_turn] == ["start", "101", "102", "start", "103"]
    assert [count for event, count in in_turn if event == "start"] == [1, 4]


AS_IF_ON_A_GPU = """
import sys
import pytest
from bigtensor._backends.choice import BackendChoice
from bigtensor._session import collection

collection.choose_backend = lambda requested: BackendChoice("gpu", "as if")

@pytest.fixture(autouse=True)
def say_what_is_imported():
    pytest.fail(f"torch is imported: {'torch' in sys.modules}", pytrace=False)
"""


@pytest.mark.parametrize("framework", ["torch", None])
def test_a_child_imports_a_tests_framework_before_it_is_given_a_case(
    pytester, run_suite, framework
):
    pytest.importorskip("torch")
    pytester.makeconftest(AS_IF_ON_A_GPU)
    write_suite(pytester, f"@double.test(framework={framework!r})\ndef test_double(x): return x")
    ran = run_suite("--bt-shape=n=3", "--bt-isolate=always")
    assert f"torch is imported: {framework == 'torch'}" in ran.output
