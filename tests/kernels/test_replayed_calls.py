"""Calls outside a test, which are recorded once and then played on other addresses."""

import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from emulated_cupy import EmulatedCard, cupy_on

from bigtensor._replay import calls
from bigtensor_kernels import cross_entropy, fully_connected, reduce
from bigtensor_kernels._common.tuning import Tuning, trying

RANDOM = np.random.default_rng(0)


@pytest.fixture
def card(emulator):
    with emulator.start([]) as sandbox:
        yield EmulatedCard(sandbox)


@pytest.fixture
def cupy(card, monkeypatch):
    cupy = cupy_on(card)
    driver = SimpleNamespace(cupy=cupy, Gpu=EmulatedCard, current_gpu=lambda: card)
    monkeypatch.setattr(calls, "_driver", lambda: driver)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "bigtensor._launch.driver", driver)
    for module in ("bigtensor._replay.player", "bigtensor._replay.scratch"):
        monkeypatch.setitem(sys.modules, module, None)
        del sys.modules[module]
    return cupy


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], calls._recorded
    monkeypatch.setattr(calls, "_recorded", lambda *call: made.append(call) or record(*call))
    return made


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def test_a_second_call_is_played_on_its_own_arrays(cupy, recordings):
    for _ in range(2):
        w, x = floats(5, 9), floats(9)
        y = fully_connected.forward(cupy.asarray(w), cupy.asarray(x), activation="tanh")
        np.testing.assert_allclose(y.get(), np.tanh(w @ x), atol=1e-5)
    assert len(recordings) == 1


def test_other_options_shapes_and_tunings_are_recorded_anew(cupy, recordings):
    x = floats(3, 20)
    np.testing.assert_allclose(reduce.sum(cupy.asarray(x)).get(), x.sum(), atol=1e-5)
    np.testing.assert_allclose(reduce.sum(cupy.asarray(x[:2])).get(), x[:2].sum(), atol=1e-5)
    np.testing.assert_allclose(reduce.sum(cupy.asarray(x), axis=-1).get(), x.sum(-1), atol=1e-5)
    with trying(Tuning(64, 4)):
        np.testing.assert_allclose(reduce.sum(cupy.asarray(x)).get(), x.sum(), atol=1e-5)
    assert len(recordings) == 4


def test_workspaces_flags_and_given_outputs(cupy):
    logits, target = floats(6, 11), np.array([0, 10, 3, 3, 7, 1])
    probs = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    with pytest.raises(ValueError, match=r"outside the vocabulary, \[0, 11\)"):
        bad, spoilt = cupy.asarray(target + 1), cupy.asarray(logits)
        cross_entropy.loss_and_grad(spoilt, bad, grad_out=spoilt)
    in_place = cupy.asarray(logits)
    loss, grad = cross_entropy.loss_and_grad(in_place, cupy.asarray(target), grad_out=in_place)
    assert grad is in_place
    np.testing.assert_allclose(loss.get(), -np.log(probs[range(6), target]).mean(), rtol=1e-5)
    np.testing.assert_allclose(grad.get(), (probs - np.eye(11)[target]) / 6, atol=1e-6)


@pytest.mark.parametrize(("reduction", "launches"), [("mean", 3), ("sum", 2), ("none", 1)])
def test_a_check_waits_for_one_launch_and_is_not_carried_over(cupy, card, reduction, launches):
    logits = cupy.asarray(floats(3, 11))
    loss = partial(cross_entropy.loss, logits, reduction=reduction)
    loss(cupy.asarray(np.array([0, -100, 10])))
    assert (card.waited_for, card.launches) == ([1], launches)
    for bad in (11, -1):
        with pytest.raises(ValueError, match="outside the vocabulary"):
            loss(cupy.asarray(np.array([0, 1, bad])))
        assert np.isfinite(loss(cupy.asarray(np.array([0, 1, 2]))).get()).all()


@pytest.mark.parametrize(("length", "launches"), [(2**15, 1), (2**15 + 1, 2)])
def test_a_small_sum_is_one_launch(cupy, card, length, launches):
    assert reduce.sum(cupy.asarray(np.ones(length, np.float32))).get() == length
    assert card.launches == launches


def test_arguments_are_checked_after_a_call_that_passed(cupy, card):
    w, x = cupy.asarray(floats(5, 9)), cupy.asarray(floats(9))
    fully_connected.forward(w, x)
    with pytest.raises(TypeError, match="x must be float32, not float16"):
        fully_connected.forward(w, cupy.asarray(floats(9).astype(np.float16)))
    with pytest.raises(ValueError, match=r"x must have shape \(9,\)"):
        fully_connected.forward(w, cupy.asarray(floats(8)))
    w.strides = (4, 20)
    with pytest.raises(ValueError, match="w must be contiguous"):
        fully_connected.forward(w, x)
    assert card.launches == 1
