"""Exit statuses, replay commands and what the terminal shows."""

import json
import shlex

from bigtensor._report.terminal import summary_lines
from tests.report.samples import case
from tests.session.project import EDGES, FLAWED, write_suite

BAD_REFERENCE = """
@bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
def broken(x):
    if x.size > 30:
        raise RuntimeError("too long for me")
    return 2 * x

@broken.test(dims={"n": bt.dim(max=200)})
def test_double(x, y, n):
    launch(x, y, n)
"""
STEADY_MACHINE = """
def pytest_benchmark_update_machine_info(machine_info):
    del machine_info["cpu"]  # holds the clock speed of the moment
"""


def test_one_cause_is_shown_once_and_each_replay_reproduces_it(pytester, run_suite):
    write_suite(pytester, FLAWED.replace("min(n, 99)", "min(n, 30)"))
    ran = run_suite("--bt-seed=5")
    failed = {c["label"]: c for c in ran.cases if c["verdict"] == "failed"}
    count = sum(c["verdict"] == "failed" for c in ran.cases)
    assert ran.result.parseoutcomes()["failed"] == count > 10
    assert ran.output.count("\nFAILED ") <= 4
    assert "more cases repeat the causes above" in ran.output
    assert "--full-trace" not in ran.output
    for label in ("edge", "explore", "launch_limits", "rerun"):
        (again,) = run_suite(*shlex.split(failed[label]["replay"])[1:]).cases
        assert (again["dims"], again["findings"]) == (
            failed[label]["dims"],
            failed[label]["findings"],
        )


def test_a_fault_in_the_reference_is_an_error(pytester, run_suite):
    write_suite(pytester, BAD_REFERENCE)
    ran = run_suite(*EDGES)
    outcomes = ran.result.parseoutcomes()
    assert outcomes["errors"] == len(ran.document["run"]["errors"]) > 3
    assert "failed" not in outcomes and not ran.findings()
    assert ran.output.count("ERROR at call") == 1
    assert ran.result.ret == 1


def test_a_run_that_checked_nothing_does_not_pass(pytester, run_suite):
    write_suite(pytester, "\n@pytest.mark.skip" + FLAWED)
    for workers in ("-n0", "-n1"):
        ran = run_suite("--bt-shape=n=3", workers)
        assert ran.result.ret == 1
        assert "nothing was verified or probed" in ran.output


def test_an_expected_failure_does_not_turn_the_summary_red(pytester, run_suite):
    write_suite(pytester, "\n@pytest.mark.xfail" + FLAWED)
    ran = run_suite("--bt-shape=n=100")
    assert (ran.result.ret, ran.verdicts()) == (0, {"failed"})
    assert "No unexpected failures" in (ran.folder / "summary.md").read_text()


def test_a_timing_with_no_share_of_copy_is_shown():
    timed = case(timing={"median_us": 4.0, "gb_per_s": 9000.0, "share_of_copy": None})
    assert any(line.split()[-3:] == ["4.0", "9000", "-"] for line in summary_lines([timed]))


def test_probes_that_compared_nothing_are_counted():
    blind, seeing = (case(verdict="probed", elements_compared=count) for count in (0, 5))
    said = "1 probe checked addresses only, and compared no value"
    assert said in summary_lines([blind, seeing])
    assert "addresses only" not in "".join(summary_lines([seeing]))


def test_a_saved_card_does_not_make_the_machine_different(pytester):
    pytester.makepyfile("def test_time(benchmark): benchmark.pedantic(int)")
    pytester.makeconftest(STEADY_MACHINE)
    pytester.runpytest_subprocess("--benchmark-save=a")
    (file,) = pytester.path.glob(".benchmarks/*/*.json")
    saved = json.loads(file.read_text())
    saved["machine_info"]["gpu"] = {"name": "H100"}
    file.write_text(json.dumps(saved))
    result = pytester.runpytest_subprocess("--benchmark-compare")
    output = result.stdout.str() + result.stderr.str()
    assert "Comparing against" in output
    assert "machine_info is different" not in output
