"""Dims that where= ties together reach every kind of case, and never a shape that it rejects."""

import math

import numpy as np
import pytest

import bigtensor as bt
from bigtensor._backends.cpu.backend import CpuBackend
from bigtensor._declare.binding import call_by_name
from bigtensor._errors import UsageError
from bigtensor._inputs.problem import Problem
from bigtensor._plan.planner import plan_cases, plan_shape
from bigtensor._plan.ties import DOWN, UP
from bigtensor._records import Outcome
from bigtensor._run.drawing import draw_shapes
from bigtensor._run.runner import Runner
from bigtensor._run.switches import find_switches
from bigtensor._session.kinds import plan_kinds
from tests.one_case import kinds, run_case, space_of, trial_of

ROWS = {"r": bt.dim(max=2**31 - 1)}
NARROW = {**ROWS, "n": bt.dim(max=8192)}
# The axes of the inputs, those of the output, where= and dims=.
TIES = {
    "offsets table": (
        ["e h n", "f"],
        "e n",
        lambda e, f: f == e + 1,
        {"e": bt.dim(max=2048), "h": bt.dim(max=8192), "n": 1024},
    ),
    "triple": (["r m"], "r n", lambda m, n: m == 3 * n, NARROW),
    "half": (["r d"], "r h", lambda d, h: h == d // 2, ROWS),
    "true half": (["r d"], "r h", lambda d, h: d / 2 == h, ROWS),
    "joined": (["r p", "r n"], "r s", lambda p, n, s: s == p + n, NARROW),
    "square": (["r m n"], "r n", lambda m, n: m == n, {"r": bt.dim(max=4)}),
    "scales": (["r n", "r g"], "r n", lambda n, g: g == math.ceil(n / 128), NARROW),
    "pooled": (["r n"], "r o", lambda n, o: n >= 7 and o == (n - 7) // 3 + 1, NARROW),
    "packed": (["r m"], "r n", lambda m, n: m - 1000 * n == 17, NARROW),
    "grouped heads": (["r q n", "r k n"], "r q n", lambda q, k: not q % k, NARROW),
    "top k": (["r n"], "r k", lambda n, k: 4 * k <= n, NARROW),
    "power of two": (["r n"], "r n", lambda n: n & (n - 1) == 0, NARROW),
    "chain": (["r a", "r b"], "r n", lambda a, b, n: a == 5 * b and b == 7 * n, NARROW),
    "three at once": (
        ["r m", "f", "r h"],
        "r n",
        lambda r, f, m, n, h: all([f == r + 1, m == 3 * n, h == bt.cdiv(n, 2)]),
        NARROW,
    ),
    "fixed and wide": (["r k m"], "r n", lambda m, n: m == 3 * n, {"k": 4096, "n": 4096}),
}


def tied_test(name, function=lambda: None, **options):
    inputs, output, where, dims = TIES[name]

    def reference(**given):
        assert call_by_name(where, given), "the reference was called at a rejected shape"
        return np.zeros([given[axis] for axis in output.split()])

    specs = {f"x{index}": bt.floats(axes) for index, axes in enumerate(inputs)}
    op = bt.op(specs, {"y": bt.floats(output)})(reference)
    return op.test(dims=dims, where=where, **options)(function)


@pytest.mark.parametrize("name", TIES)
def test_small_big_and_shrunk_shapes_are_found(name):
    space = space_of(tied_test(name))
    cases = plan_kinds(space).cases
    assert all(space.admits(case.problem.dims) for case in cases)
    labels = [case.label for case in cases]
    assert {"past_2^31", "past_2^32", "below_2^31", "explore_big"} <= set(labels)
    assert labels.count("edge") >= (5 if name == "fixed and wide" else 10)
    for case in cases:
        if "> 2^31" in space.boundaries(case.problem):
            small = space.shrunk(case.problem.dims)
            assert call_by_name(space.attachment.where, small)
            assert space.op.largest_count(small) <= 2**21


@pytest.mark.parametrize("big", [False, True], ids=["small", "big"])
@pytest.mark.parametrize("name", ["triple", "pooled", "three at once"])
def test_drawn_shapes_follow_the_ties(name, big, monkeypatch, emulator):
    runner = Runner(trial_of(tied_test(name), emulator), lambda: emulator, set())
    monkeypatch.setattr(runner.space, "can_stream", lambda problem: True)
    monkeypatch.setattr(runner, "shape", lambda problem: Outcome("cpu", "verified"))
    ran = [pair for seed in range(12 if big else 1) for pair in draw_shapes(runner, seed, big)]
    assert len({problem.dims["n"] for problem, _ in ran}) >= 3


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("triple", ("n", 1000), {"m": 3000, "n": 1000}),
        ("triple", ("m", 3000), {"m": 3000, "n": 1000}),
        ("triple", ("m", 3001, UP), {"m": 3003, "n": 1001}),
        ("triple", ("m", 3001, DOWN), {"m": 3000, "n": 1000}),
        ("triple", ("m", 2**30, DOWN), {"m": 3 * 8192, "n": 8192}),
        ("chain", ("a", 1000, UP), {"a": 1015, "b": 203, "n": 29}),
        ("three at once", ("r", 2**30), {"r": 2**30, "f": 2**30 + 1}),
        ("triple", ("m", 3001), None),
        ("triple", ("n", 8193), None),
    ],
)
def test_resizing_one_dim_moves_only_those_tied_to_it(name, change, expected):
    space = space_of(tied_test(name))
    assert space.resized(space.tiny, *change) == (expected and space.tiny | expected)


def test_a_bound_is_not_met_by_shrinking_another_dim():
    op = bt.op({"x": bt.floats("r n")}, {"y": bt.floats("r n")}, "r n")(lambda x: x)
    space = space_of(op.test(where=lambda r, n: r * n < 1000)(lambda: None))
    assert space.resized({"r": 5, "n": 100}, "r", 10) is None


def test_a_listed_or_given_shape_may_name_one_of_the_tied_dims():
    space = space_of(tied_test("triple", shapes=[{"n": 9000}]))
    (listed,) = (case for case in plan_cases(space).cases if case.label == "listed")
    assert listed.problem.dims["m"] == 27000
    assert plan_shape(space, {"n": 777}, False).cases[0].problem.dims["m"] == 3 * 777


def test_the_reference_is_not_called_if_no_shape_is_accepted():
    op = bt.op({"x": bt.floats("m")}, {"y": bt.floats("n")})(lambda x: 1 / 0)
    with pytest.raises(UsageError, match="no shape meets both"):
        plan_cases(space_of(op.test(where=lambda m, n: 2 * m == 2 * n + 1)(lambda: None)))


def test_a_where_that_hides_its_arithmetic_is_still_met_by_trial():
    op = bt.op({"x": bt.floats("n")}, {"y": bt.floats("n")}, "n")(lambda x: x)
    space = space_of(op.test(where=lambda n: int(n) in {1024, 4096})(lambda: None))
    assert {case.problem.dims["n"] for case in plan_cases(space).cases} == {1024, 4096}


FIRST_ROWS = """
template <class Index> __global__ void first_rows(const float* w, float* y, Index stride) {
  y[blockIdx.x * 32 + threadIdx.x] = w[Index(blockIdx.x) * stride + threadIdx.x];
}
"""


@pytest.fixture
def first_rows(tmp_path):
    (tmp_path / "k.cu").write_text(FIRST_ROWS)
    kernel = bt.cuda(tmp_path / "k.cu", "first_rows")
    inputs = {"w": bt.floats("e h 32"), "offsets": bt.ints("f")}
    op = bt.op(inputs, {"y": bt.floats("e 32")}, "e")(lambda w: w[:, 0])

    @op.test(dims={"e": bt.dim(max=2048), "h": bt.dim(max=2**17)}, where=lambda e, f: f == e + 1)
    def test(w, y, e, h, index=None):
        kernel[index or ("int" if e <= 700 else "long long")](w, y, h * 32, grid=e, block=32)

    return test


def test_an_overflow_behind_an_offsets_table_is_found(first_rows):
    case = next(c for c in plan_cases(space_of(first_rows)).cases if c.label == "past_2^32")
    narrow, wide = (
        trial_of(first_rows, CpuBackend("sm_90"), index=index).run(case.problem)
        for index in ("int", "long long")
    )
    assert (kinds(narrow), wide.verdict) == (["overflow"], "probed")
    assert run_case(first_rows, e=3, h=2, f=4).verdict == "verified"


def test_a_launcher_s_threshold_is_found_along_a_tied_dim(first_rows, emulator):
    start = Problem("float32", {"e": 3, "h": 2, "f": 4})
    switches = find_switches(trial_of(first_rows, emulator), start, 2**32)
    assert ("e", 700, 701, 702) in [(s.dim, s.below, s.above, s.dims["f"]) for s in switches]
