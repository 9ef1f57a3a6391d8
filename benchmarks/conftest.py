import pytest

from bigtensor._backends.choice import choose_backend, open_backend
from bigtensor._plan.space import ShapeSpace
from bigtensor._run.subject import Subject
from bigtensor._run.trial import Trial
from bigtensor._run.watch import Watch


@pytest.fixture(scope="session")
def gpu():
    choice = choose_backend("auto")
    if choice.name != "gpu":
        pytest.skip(f"nothing was timed: {choice.reason}")
    return open_backend("gpu", "")


@pytest.fixture
def trial_of():
    """A trial of an attached test function, to be run without pytest's help."""

    def make(test, backend):
        attachment = test.bigtensor_attachment.resolved()
        return Trial(Subject(ShapeSpace(attachment), attachment.function), backend, Watch(120), 0)

    return make
