"""The pytest plugin. Until it meets a bigtensor test it loads and writes nothing."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from ._session.settings import SOCKET_VARIABLE, Settings, add_options, read_settings

if TYPE_CHECKING:
    from ._session.collection import Collection

_SETTINGS = pytest.StashKey[Settings]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Any:
    if socket := os.environ.pop(SOCKET_VARIABLE, None):
        from ._session.child import Child

        config.pluginmanager.register(Child(config, int(socket)), "bigtensor-child")
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_SETTINGS] = read_settings(config)
    config.pluginmanager.register(_FirstRecord(config))


class _FirstRecord:
    """An xdist controller collects nothing, and learns of bigtensor tests from their reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "bigtensor"):
            from ._session.reporting import Reporting

            Reporting.of(self._config, self._config.stash[_SETTINGS]).add(report)


def _collection(config: pytest.Config) -> "Collection":
    from ._session.collection import Collection

    return Collection.of(config, config.stash[_SETTINGS])


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if attachment := getattr(metafunc.function, "bigtensor_attachment", None):
        _collection(metafunc.config).parametrize(metafunc, attachment)


@pytest.fixture
def _bt_run(request: pytest.FixtureRequest) -> Callable[[Callable[..., Any]], None]:
    """Runs the case that bigtensor planned for this test."""
    __tracebackhide__ = True
    return _collection(request.config).execution.prepare(request)
