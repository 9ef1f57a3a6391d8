"""A 64-bit index held in 32 bits is found, whatever it is then used for."""

import numpy as np
import pytest

import bigtensor as bt
from tests.one_case import run_case

VECTOR, MATRIX = bt.floats("n"), bt.floats("rows cols")
PAST_2_32 = 2**32 + 4099


def kernel(name):
    return bt.cuda("narrowing.cu", name)


def covering(tensor):
    return {"grid": bt.cdiv(tensor.size, 256), "block": 256}


def copying(name, arguments, dtype="float32"):
    launch = kernel(name)[arguments]
    copy = bt.op({"x": VECTOR}, {"y": VECTOR}, "n")(lambda x: x)
    return copy.test(dtype)(lambda x, y, n: launch(x, y, n, **covering(y)))


def assert_named(attach, narrow, reached, **dims):
    assert run_case(attach("int64"), **dims).verdict == "probed"
    (finding,) = run_case(attach(narrow), **dims).findings
    assert finding.kind == "overflow"
    assert f"in 32 bits and reached {reached}" in finding.message
    assert "narrowed" in finding.source  # a bare cast has no instruction, and shows at its use
    return finding


@pytest.mark.parametrize("narrow", ["int32", "uint32"])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("is_only_optimised", [False, True])
def test_an_offset(narrow, dtype, is_only_optimised, monkeypatch):
    def attach(index):
        return copying("as_offset", (index, dtype), dtype)

    if is_only_optimised:
        monkeypatch.setattr("bigtensor._launch.build._plain_build", lambda *arguments: None)
    finding = assert_named(attach, narrow, "an address", n=2**32 + 1)
    assert narrow == "int32" or "4294967296 (2^32) wrapped to 0 in" in finding.message


@pytest.mark.parametrize("narrow", ["int32", "uint32"])
def test_a_stored_position(narrow):
    def attach(index):
        iota = bt.op({"x": VECTOR}, {"y": bt.ints("n", "int64")}, "n")(lambda: bt.positions("n"))
        return iota.test()(lambda y, n: kernel("as_stored_value")[index](y, n, **covering(y)))

    assert_named(attach, narrow, "a result", n=PAST_2_32)


def test_a_count_that_becomes_a_float():
    def attach(index):
        launch = kernel("as_divisor")[index]
        share = bt.op({"x": MATRIX}, {"y": MATRIX}, "rows")(lambda x, rows, cols: x / (rows * cols))
        return share.test()(lambda x, y, rows, cols: launch(x, y, rows, cols, **covering(y)))

    assert_named(attach, "int32", "a result", rows=2**16, cols=2**15 + 1)


@pytest.mark.parametrize("rows", range(2**26, 2**26 + 6))
def test_a_branch_that_few_rows_take(rows):
    @bt.op({"x": MATRIX, "target": bt.indices("rows", "cols", "int32", -1)}, {"y": MATRIX}, "rows")
    def kept(x, target):
        return np.where(target[:, None] < 0, 0, x)

    def attach(index):
        launch = kernel("in_a_rare_branch")[index]
        return kept.test()(lambda x, target, y: launch(x, target, y, 96, grid=rows, block=96))

    assert_named(attach, "int32", "an address", rows=rows, cols=96)


def test_data_may_wrap():
    @bt.op({"x": bt.ints("n")}, {"y": bt.ints("n")}, "n")
    def shifted(x, n):
        return (x << 30 * (n >= 2**31)).astype(np.int32)

    test = shifted.test()(lambda x, y, n: kernel("wrapping_data")(x, y, n, **covering(y)))
    outcome = run_case(test, n=PAST_2_32)
    assert (outcome.verdict, outcome.elements_compared > 0) == ("probed", True)


@pytest.mark.parametrize("name", ["swizzled", "through_shared"])
def test_an_unsigned_index_holds_until_2_32(name):
    assert run_case(copying(name, "uint32"), n=2**32 - 256).verdict == "probed"
    assert_named(lambda index: copying(name, index), "uint32", "a", n=PAST_2_32)


def test_a_short_index_is_not_called_a_64_bit_overflow():
    (finding,) = run_case(copying("as_offset", ("int16", "float32")), n=2**31).findings
    assert "in 16 bits" in finding.message
    assert "narrowed to 16 bits" in finding.cause


@pytest.mark.parametrize("through_memory", [False, True])
def test_an_index_in_two_words_loses_nothing(through_memory):
    assert run_case(copying("in_two_words", through_memory), n=PAST_2_32).verdict == "probed"


def test_an_index_mixed_into_data_may_wrap():
    @bt.op({"x": bt.ints("n", "uint32")}, {"y": bt.ints("n", "uint32")}, "n")
    def mixed(x):
        return (x + bt.positions("n")).astype(np.uint32)

    test = mixed.test()(lambda x, y, n: kernel("checksum")(x, y, n, **covering(y)))
    assert run_case(test, n=PAST_2_32).verdict == "probed"
