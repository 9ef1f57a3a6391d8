"""An envelope belongs to the fault that it is printed under."""

from functools import partial
from types import SimpleNamespace

import pytest

import bigtensor as bt
from bigtensor._inputs.problem import Problem
from bigtensor._report.wording import envelope_text
from bigtensor._run import envelope as envelope_module
from bigtensor._run.envelope import Search, find_envelope
from bigtensor._run.follow_up import follow_up
from bigtensor._run.runner import Followed, Runner
from tests.one_case import trial_of


@bt.op({"x": bt.floats("rows 32")}, {"y": bt.floats("rows 32")}, "rows")
def copy(x):
    return x


@copy.test()
def narrow_rows(x, y, rows):
    bt.cuda("launchers.cu", "copy_rows")(x, y, rows, grid=bt.cdiv(rows, 8), block=(32, 8))


@copy.test()
def two_narrow_counts(x, y, rows):
    bt.cuda("launchers.cu", "two_counts")(x, y, rows, x.size, grid=bt.cdiv(rows, 8), block=256)


@pytest.mark.parametrize(
    ("test", "rows", "text"),
    [
        (narrow_rows, 2**27, "passes at rows=67108864, fails at rows=67108865 (on the emulator)"),
        (
            narrow_rows,
            2**32 + 8,
            "begins at rows=2147483648 (on the emulator); rows=2147483647 has another fault, "
            "overflow",
        ),
        (
            two_narrow_counts,
            2**32 + 8,
            "begins at rows=2147483648 (on the emulator); rows=2147483647 has another fault, "
            "argument",
        ),
    ],
)
def test_each_fault_has_its_own_envelope(emulator, test, rows, text):
    trial, problem = trial_of(test, emulator), Problem("float32", {"rows": rows})
    envelope = find_envelope(trial, problem, trial.run(problem).findings[0])
    assert envelope_text(envelope) == text


def test_tied_dims_follow_the_one_that_is_bisected(emulator):
    @bt.op({"x": bt.floats("wide 32")}, {"y": bt.floats("rows 32")})
    def first_third(x, rows):
        return x[:rows]

    @first_third.test(where=lambda wide, rows: wide == 3 * rows)
    def test(x, y, rows):
        bt.cuda("launchers.cu", "copy_rows")(x, y, min(rows, 100), grid=13, block=(32, 8))

    trial, problem = trial_of(test, emulator), Problem("float32", {"wide": 3000, "rows": 1000})
    envelope = find_envelope(trial, problem, trial.run(problem).findings[0])
    assert (envelope.dim, envelope.passes, envelope.fails) == ("wide", 300, 303)


@pytest.fixture
def wrapping(emulator, monkeypatch):
    """A failure, and a clock that each run moves on by a second."""
    trial, problem = trial_of(narrow_rows, emulator), Problem("float32", {"rows": 10**9})
    finding, run, clock = trial.run(problem).findings[0], trial.run, []
    trial.run = lambda problem: clock.append(1) or run(problem)
    monkeypatch.setattr(envelope_module, "time", SimpleNamespace(monotonic=lambda: len(clock)))
    return partial(find_envelope, trial, problem, finding), clock


def test_known_limits_are_tried_first(wrapping):
    find, runs = wrapping
    assert find().fails == 2**26 + 1
    assert len(runs) <= 7


def test_a_search_that_runs_out_of_time_gives_a_wider_pair(wrapping):
    find, runs = wrapping
    envelope = find(Search(until=3))
    assert len(runs) == 3
    assert envelope.passes <= 2**26 < envelope.fails
    assert envelope.fails - envelope.passes > 1


def test_a_launch_that_would_outlast_the_search_is_not_begun(emulator, monkeypatch):
    """By its twin, each million rows take a second, so the fault's own edge is out of reach."""
    trial, problem = trial_of(narrow_rows, emulator), Problem("float32", {"rows": 10**9})
    runner = Runner(trial, lambda: emulator, Followed())
    result = runner.once(problem)
    result.outcome.backend = "gpu"
    monkeypatch.setattr(emulator, "has_clock", True)
    monkeypatch.setattr(type(trial), "_time", lambda _, twin, rotation: twin.dims["rows"] / 1e6)
    follow_up(runner, result)
    assert 1 < result.envelope.passes < 15 * 10**6
    assert result.envelope.fails == 10**9
