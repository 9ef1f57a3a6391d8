"""The shipped kernels as plain functions, outside any bigtensor test."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import bigtensor as bt
from bigtensor_kernels import cross_entropy, fully_connected, reduce, softmax_mask

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_close(torch, got, expected):
    import cupy

    assert isinstance(got, cupy.ndarray)
    tolerance = 1e-5 if got.dtype == np.float32 else 1e-2
    got = torch.as_tensor(got.get().astype(np.float64))
    torch.testing.assert_close(got, expected.detach().cpu(), rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_on_torch_tensors(torch, dtype):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 5, 72, device="cuda").to(getattr(torch, dtype))
    mask, rows, exact = x[:, :1].contiguous(), x.view(30, 72), x.double()
    assert_close(torch, reduce.sum(x), exact.sum())
    assert_close(torch, reduce.max(rows, axis=-1), rows.double().amax(-1))
    assert_close(torch, softmax_mask.forward(x, mask), (exact + mask).softmax(-1))
    product = (rows.double() @ rows[0].double()).tanh()
    assert_close(torch, fully_connected.forward(rows, rows[0], activation="tanh"), product)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_cross_entropy_has_pytorchs_meanings(torch, reduction):
    torch.manual_seed(0)
    logits, weight = torch.randn(9, 301, device="cuda"), torch.rand(301, device="cuda")
    target = torch.tensor([0, 300, -100, 5, 7, 7, -100, 1, 2], device="cuda")
    options = {"reduction": reduction, "label_smoothing": 0.1}
    loss, grad = cross_entropy.loss_and_grad(logits, target, weight=weight, **options)
    leaf = logits.double().requires_grad_()
    expected = torch.nn.functional.cross_entropy(leaf, target, weight.double(), **options)
    expected.backward()
    assert_close(torch, loss, expected)
    assert_close(torch, grad, leaf.grad)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("is_default_stream", [True, False])
def test_a_target_out_of_range_is_an_error_in_that_call_alone(reduction, is_default_stream):
    import cupy

    with cupy.cuda.Stream(null=is_default_stream):
        logits, target = cupy.zeros((5000, 5), "float32"), cupy.ones(5000, "int64")
        for _ in range(20):
            target[-1] = 5
            with pytest.raises(ValueError, match="target"):
                cross_entropy.loss_and_grad(logits, target, reduction=reduction)
            target[-1] = 4
            assert cupy.isfinite(cross_entropy.loss(logits, target, reduction=reduction)).all()


def test_a_grid_that_cupy_would_truncate_is_refused(tmp_path):
    import cupy

    (tmp_path / "one.cu").write_text("__global__ void one(float* y, float v) { *y = v; }")
    kernel, y = bt.cuda(tmp_path / "one.cu", "one"), cupy.zeros(1, "float32")
    kernel(y, 0.1, grid=1, block=1)
    assert y.item() == np.float32(0.1)
    with pytest.raises(ValueError, match="grid x is 4294967297"):
        kernel(y, 1.0, grid=2**32 + 1, block=1)


def busy_then_ones(torch, x):
    """Work that a launch on another stream would overtake."""
    torch.cuda._sleep(20_000_000)
    x.fill_(1)


def test_calls_are_ordered_with_torchs_stream_and_results_with_cupys(torch):
    x, total = torch.zeros(4096, device="cuda"), torch.zeros((), device="cuda")
    reduce.sum(x, out=total)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        busy_then_ones(torch, x)
        returned = reduce.sum(x, out=total)
        doubled = 2 * total
        assert returned.item() == 4096
        assert doubled.item() == 8192


def test_a_torch_graph_replays_calls_with_their_workspaces(torch):
    logits, target = torch.randn(300, 77, device="cuda"), torch.randint(77, (300,), device="cuda")
    loss, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    cross_entropy.loss_and_grad(logits, target, out=loss)
    with torch.cuda.graph(graph):
        _, grad = cross_entropy.loss_and_grad(logits, target, out=loss)
        doubled = 2 * loss
    leaf = logits.normal_().double().requires_grad_()
    graph.replay()
    expected = torch.nn.functional.cross_entropy(leaf, target)
    expected.backward()
    assert doubled.item() == pytest.approx(2 * expected.item(), rel=1e-5)
    assert_close(torch, grad, leaf.grad)


def test_a_cupy_graph_replays_a_call():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(2**20, "float32")
        total = reduce.sum(x)
        stream.begin_capture()
        reduce.sum(x, out=total)
        graph = stream.end_capture()
        x.fill(1)
        graph.launch()
        assert total.item() == 2**20


@pytest.mark.parametrize("variant", [None, "cooperative"])
def test_calls_from_threads_that_have_never_used_the_gpu(torch, variant):
    arrays = [torch.full((2**16,), float(value), device="cuda") for value in range(64)]
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(partial(reduce.sum, variant=variant), arrays))
    assert [total.item() for total in totals] == [value * 2**16 for value in range(64)]


def test_empty_tensors_and_those_on_the_host(torch):
    assert reduce.sum(torch.empty(0, device="cuda")).item() == 0
    empty = torch.empty(0, 4, device="cuda")
    assert softmax_mask.backward(empty, empty, out=empty).shape == (0, 4)
    with pytest.raises(TypeError, match="on the GPU"):
        reduce.sum(torch.ones(4))
