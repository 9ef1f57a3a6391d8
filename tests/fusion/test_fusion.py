"""Fused kernels, run by the emulator, against NumPy."""

import itertools
import math
import weakref

import numpy as np
import pytest
from emulated_engine import EmulatedEngine
from references import REFERENCES, evaluate, layer_norm, plain_inputs, softmax, spreads, ties

from bigtensor._arrays.fusion import fusing
from bigtensor._arrays.fusion.layout import lay_out
from bigtensor._arrays.fusion.operators import DTYPES, OPERATORS
from bigtensor._arrays.host import HostEngine
from bigtensor._reference.values import Arithmetic

EDGES = {
    "f": [0.0, -0.0, 1.0, -2.5, 0.3, 1e-310, 750.0, np.inf, -np.inf, np.nan],
    "i": [0, 1, -7, 2**53 + 1, 2**63 - 1, -(2**63)],
    "b": [False, True],
}


@pytest.fixture
def engine():
    return EmulatedEngine()


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-13, atol=1e-320, strict=True)


@pytest.mark.parametrize("key", [key for key in OPERATORS if key[0] != "jitter"], ids="-".join)
def test_operators_mean_what_numpy_means(engine, key):
    name, letters = key
    columns = zip(*itertools.product(*(EDGES[letter] for letter in letters)), strict=True)
    operands = [np.array(column, DTYPES[t]) for column, t in zip(columns, letters, strict=True)]
    if name.startswith("to_"):
        dtype = DTYPES[name[-1]]
        deferred, expected = engine.defer_cast(*operands, dtype), operands[0].astype(dtype)
    else:
        function = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        with np.errstate(all="ignore"):
            expected = function(*operands)
        deferred = engine.defer(function, operands)
    check = assert_close if expected.dtype.kind == "f" else np.testing.assert_array_equal
    check(engine.force(deferred), expected)
    assert deferred.dtype == expected.dtype


@pytest.mark.parametrize(
    ("function", "operands"),
    [
        (np.add, [np.ones(3, np.float32), 1.0]),
        (np.add, [np.ones(3, bool), np.ones(3, bool)]),
        (np.exp, [np.ones(3, bool)]),
        (np.less, [np.ones(3, int), 2**63]),
        (np.power, [np.ones(3), 3]),
        (np.divmod, [np.ones(3), 2.0]),
        (np.add, [np.ones(0), 1.0]),
    ],
)
def test_the_rest_is_left_to_the_array_library(engine, function, operands):
    assert engine.defer(function, operands) is None


@pytest.mark.parametrize("reference", REFERENCES)
def test_references(engine, reference):
    on_host = evaluate(reference, HostEngine(), (5, 7))
    for got, expected in zip(evaluate(reference, engine, (5, 7)), on_host, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("shape", [(5, 7), (1, 3)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # one row leaves no degree of freedom
def test_variances_are_numpys(engine, shape):
    by_numpy = spreads(*plain_inputs(shape))
    for got, expected in zip(evaluate(spreads, engine, shape), by_numpy, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, strict=True)


def test_noise_leaves_ties_alone(engine):
    clean, noisy = (evaluate(ties, engine, (5, 7), unit=unit)[0] for unit in (0, 2.0**-24))
    np.testing.assert_allclose(noisy, clean, rtol=1e-5)


@pytest.mark.parametrize(("reference", "unit"), [(softmax, 0.0), (layer_norm, 2.0**-24)])
def test_specialised_kernels_give_the_interpreters_bits(engine, reference, unit):
    compiled = evaluate(reference, EmulatedEngine(compiles=True), (3, 37), unit=unit)
    interpreted = evaluate(reference, engine, (3, 37), unit=unit)
    assert [each.tobytes() for each in compiled] == [each.tobytes() for each in interpreted]


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.minimum])
@pytest.mark.parametrize("shape", [(1,), (3, 5, 2), (2, 2100)])
def test_reductions(engine, ufunc, shape):
    values = np.random.default_rng(0).integers(-99, 99, shape).astype(float)
    values.flat[1:3] = [np.inf, np.nan]
    for axis in range(len(shape)):
        got = engine.force(engine.reduce(ufunc, values, axis))
        assert_close(got, ufunc.reduce(values, axis, keepdims=True))


def test_softmax_takes_three_launches_and_an_unused_result_none(engine):
    x = Arithmetic(engine).wrap(np.ones((2, 8)))
    exps = np.exp(x - x.max(-1, keepdims=True))
    used, unused = exps / exps.sum(-1, keepdims=True), np.log(exps).sum()
    assert (used.shape, unused.ndim, len(used), engine.programs) == ((2, 8), 0, 2, [])
    assert_close(np.asarray(used), np.full((2, 8), 0.125))
    assert len(engine.programs) == 3


@pytest.mark.parametrize(("is_negated", "launches"), [(False, 1), (True, 2)])
def test_a_broadcast_operand_is_stored_only_if_it_takes_work(engine, is_negated, launches):
    floats, rows = np.float32([0.1, 0.2, 0.3]), np.arange(6.0).reshape(2, 3)
    row = engine.widened(floats)
    if is_negated:
        row = engine.defer_cast(engine.defer(np.negative, [row]), np.dtype(np.float64))
    got = engine.force(engine.defer(np.add, [rows, row]))
    assert_close(got, rows - floats if is_negated else rows + floats)
    assert len(engine.programs) == launches


def test_sizes_and_constants_share_a_kernel_once_it_is_worth_compiling(engine):
    engine.compile_after_elements = 20
    for size in (7, 9, 11, 13):
        got = engine.force(engine.defer(np.add, [np.ones(size), size]))
        assert_close(got, np.full(size, size + 1.0))
    first, second, third, fourth = engine.programs
    assert first is second is not third is fourth


def test_compiling_begins_before_its_kernel_is_needed(engine, monkeypatch):
    begun = []
    monkeypatch.setattr(fusing, "start_specialising", lambda *what: begun.append(what))
    engine.compile_after_elements = 1000
    for size, builds in ((3, 0), (100, 1)):
        assert_close(engine.force(engine.defer(np.negative, [np.ones(size)])), -np.ones(size))
        assert len(begun) == builds


def test_inputs_are_freed_once_their_readers_are_computed(engine):
    floats = np.full(4, 0.1, np.float32)
    alive, result = weakref.ref(floats), engine.defer(np.negative, [engine.widened(floats)])
    del floats
    assert_close(engine.force(result), np.full(4, -float(np.float32(0.1))))
    assert alive() is None


def test_more_axes_than_a_kernel_has(engine):
    left, right = np.arange(8.0).reshape(2, 1, 2, 1, 2), np.arange(9.0).reshape(3, 1, 3, 1)
    assert_close(engine.force(engine.defer(np.subtract, [left, right])), left - right)


def test_offsets_past_32_bits_are_refused():
    assert lay_out((2,), (((2,), (8 * (2**31 - 1),), 8),)) is not None
    assert lay_out((2,), (((2,), (8 * 2**31,), 8),)) is None


def test_noise_is_drawn_once_for_each_element(engine):
    noisy = engine.jitter(np.array([-np.inf, *[2.0] * 200]), 0.01, np.full(201, 0.03), key=5)
    negated = engine.force(engine.defer(np.negative, [noisy]))
    moved = engine.force(noisy)
    np.testing.assert_array_equal(moved, -negated)
    assert moved[0] == -np.inf
    assert 0.045 < np.abs(moved[1:] - 2).max() <= 0.05
