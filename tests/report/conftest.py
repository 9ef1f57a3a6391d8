import pytest

from bigtensor._report.publish import publish
from bigtensor._report.results import load_results, save_results


@pytest.fixture
def write_report(tmp_path):
    """Saves a run in tmp_path and renders what was saved. Returns the warnings."""

    def write(results):
        save_results(results, tmp_path)
        return publish(load_results(tmp_path), tmp_path)

    return write
