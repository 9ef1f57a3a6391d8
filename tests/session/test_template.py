"""Children that replace a lost one are forked with torch imported, and behave as any other."""

import signal

import pytest

from tests.session.project import is_gone, start_and_pause, wait_for, write_suite

pytest.importorskip("torch")

OPTIONS = "-k", "listed", "--bt-isolate=always"
CONFTEST = """
import os, sys
os.environ["CAME_WITH_TORCH"] = str("torch" in sys.modules)
import torch
"""
TEST = """
@double.test(dims={{"n": bt.dim(max=200)}}, shapes=[{{"n": n}} for n in range(101, 101 + {cases})])
def test_double(x, y, n):
    with open("events", "a") as events:
        print(os.environ["CAME_WITH_TORCH"], file=events)
    if n == 101:
        os.kill(os.getpid(), 9)
    {then}
    launch(x, y, n)
"""
UNRULY = """if n == 102:
        with capsys_off():
            print("last words", flush=True)
            os._exit(7)
    if n == 103:
        time.sleep(600)
"""
CAPSYS_OFF = """
@pytest.fixture(autouse=True)
def keep_capsys_off(capfd):
    globals()["capsys_off"] = capfd.disabled
"""


def write(pytester, cases, then="", conftest=CONFTEST, more=""):
    pytester.makeconftest(conftest)
    write_suite(pytester, more + TEST.format(cases=cases, then=then))


def came_with_torch(pytester):
    return [word == "True" for word in (pytester.path / "events").read_text().split()]


def test_a_fork_that_exits_or_hangs_fails_only_its_case(pytester, run_suite):
    write(pytester, 4, UNRULY, more=CAPSYS_OFF)
    run_suite("--bt-shape=n=3")  # compiles, which must not count against the timeout below
    (pytester.path / "events").unlink()
    *lost, last = run_suite(*OPTIONS, "--bt-timeout=3").cases
    _, exited, hung = (case["findings"][0] for case in lost)
    assert "exited with 7" in exited["message"] and "last words" in exited["message"]
    assert (hung["kind"], last["verdict"]) == ("timeout", "verified")
    assert came_with_torch(pytester)[:4] == [False, True, True, True]


def test_a_fork_prints_where_its_parent_does_without_capture(pytester, run_suite):
    write(pytester, 2, 'print("said by", n)')
    assert "said by 102" in run_suite(*OPTIONS, "-s").output


def test_children_start_from_nothing_if_the_template_fails(pytester, run_suite):
    broken = "from bigtensor._session import template\ntemplate._SCRIPT = 'no_such_script.py'"
    write(pytester, 2, conftest=CONFTEST + broken)
    run_suite(*OPTIONS).result.assert_outcomes(failed=1, passed=1)
    assert not any(came_with_torch(pytester))


KILLS_THE_SPARES = """if n == 102:
        parent = os.getppid()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                state = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                if int(state[1]) == parent and int(pid) != os.getpid():
                    os.kill(int(pid), 9)
        time.sleep(0.5)
        os._exit(1)
"""


def test_a_spare_that_was_killed_as_it_waited_fails_no_case(pytester, run_suite):
    write(pytester, 3, KILLS_THE_SPARES, more="import contextlib\n")
    assert [case["verdict"] for case in run_suite(*OPTIONS).cases][1:] == ["failed", "verified"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_fork_does_not_outlive_the_run(pytester, monkeypatch, ending):
    write(pytester, 2, "pause_if_asked(n)")
    process, fork = start_and_pause(pytester, monkeypatch, 102, *OPTIONS)
    assert came_with_torch(pytester)[-1]
    process.send_signal(ending)
    process.wait()
    wait_for(lambda: is_gone(fork))


# Stands in for the driver in the template, where nothing of the project runs.
DRIVER = """
import ctypes, sys, types
if sys.argv[0].endswith("template_main.py"):
    import torch
    real = ctypes.CDLL

    def once(name):
        ctypes.CDLL = real
        return types.SimpleNamespace(cuCtxGetCurrent=lambda context: {status})

    ctypes.CDLL = once
"""


@pytest.mark.parametrize(("status", "forks"), [(0, False), (3, True)], ids=["started", "not"])
def test_no_child_is_forked_once_cuda_has_started(pytester, monkeypatch, run_suite, status, forks):
    site = pytester.mkdir("site")
    (site / "sitecustomize.py").write_text(DRIVER.format(status=status))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    write(pytester, 2)
    run_suite(*OPTIONS).result.assert_outcomes(failed=1, passed=1)
    assert came_with_torch(pytester)[-1] == forks
