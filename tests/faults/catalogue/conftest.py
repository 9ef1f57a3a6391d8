"""Stops running a faulty kernel once it is caught, and lists the faults for the driver."""

import json

from bigtensor._backends.choice import choose_backend


def _is_faulty(item):
    return bool(item.get_closest_marker("fault")) and item.callspec.params["faulty"]


def pytest_collection_modifyitems(config, items):
    backend = choose_backend(config.getoption("bt_backend") or "auto").name
    marks = {item.originalname: item.get_closest_marker("fault") for item in items}
    described = {name: mark.kwargs for name, mark in marks.items() if mark}
    (config.invocation_params.dir / "faults.json").write_text(json.dumps(described))
    unseen = {name for name, fault in described.items() if backend == "gpu" and not fault["gpu"]}
    items[:] = [item for item in items if not (item.originalname in unseen and _is_faulty(item))]
    config.pluginmanager.register(_StopOnceCaught(items))


class _StopOnceCaught:
    def __init__(self, items):
        self._items = items

    def pytest_runtest_logreport(self, report):
        if not report.failed:
            return
        failed = next(item for item in self._items if item.nodeid == report.nodeid)
        if _is_faulty(failed):
            later = self._items.index(failed) + 1
            self._items[later:] = [
                item
                for item in self._items[later:]
                if not (item.originalname == failed.originalname and _is_faulty(item))
            ]
