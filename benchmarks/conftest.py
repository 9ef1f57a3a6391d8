import pytest

from bigtensor._backends.choice import choose_backend, open_backend
from bigtensor._session.planned import planned_for


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Leaves generated cases to the suites, and runs peers last.

    Timed cases share one CUDA context, so a peer's illegal access would cost those after it.
    """
    result = yield
    here = config.rootpath / "benchmarks"
    generated = {
        item
        for item in items
        if (planned := planned_for(item))
        and planned.case.kind != "benchmark"
        and item.path.is_relative_to(here)
    }
    config.hook.pytest_deselected(items=list(generated))
    items[:] = sorted((item for item in items if item not in generated), key=_is_peer)
    return result


def _is_peer(item):
    planned = planned_for(item)
    return bool(planned and planned.case.timing.peer)


@pytest.fixture(scope="module")
def gpu():
    """A backend of its own, whose memory is given back before the next module."""
    choice = choose_backend("auto")
    if choice.name != "gpu":
        pytest.skip(f"nothing was timed: {choice.reason}")
    return open_backend("gpu", "")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch cannot use the GPU")
    return torch
