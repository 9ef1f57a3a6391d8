"""Decides for each case whether it is reused, left out, sent to the child or run here."""

import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .._records import CaseRecord, Outcome
from .._run.runner import CaseOutcome
from .briefing import Briefing
from .budget import NO_TIME, Budget
from .events import TERMS, Terms
from .execution import Execution
from .isolation import Isolation, OutOfTime
from .planned import Planned, Stage, make_record, plain_params, planned_for
from .pytest_internals import report_without_running, tear_down_for
from .remote import RemoteItem, listed
from .settings import FOR_CASES, Settings


class Scheduling:
    def __init__(
        self, config: pytest.Config, settings: Settings, briefing: Briefing, execution: Execution
    ) -> None:
        self._config, self._settings, self._briefing = config, settings, briefing
        self._execution = execution
        # Only a case in another process can be stopped when the budget ends.
        by_default = execution.choice.name == "gpu" or settings.budget is not None
        wanted = {"always": True, "never": False}.get(settings.isolate, by_default)
        is_child = config.pluginmanager.has_plugin("bigtensor-child")
        stays_here = is_child or settings.is_dry_run or config.getoption("usepdb", False)
        self._isolation = Isolation(config, briefing) if wanted and not stays_here else None
        if self._isolation and settings.is_nightly:
            self._isolation.start_early()
        # The stand-in GPU changes torch for a whole process, which ordinary tests must not see.
        can_stand_in = briefing.stand_in_warnings is not None and not self._isolation
        self.stand_in = None
        if execution.choice.name == "cpu" and not (is_child or can_stand_in):
            self.stand_in = Isolation(config, briefing, FOR_CASES)
        self._reusable: dict[str, CaseRecord] = {}
        self._left_out: Counter[str] = Counter()
        self._searches_left: dict[str, float] = {}
        self._failed_before = {old.id for old in briefing.failing}
        self._has_cases = False
        self._last_kind = ""
        self._listings: dict[Path, set[tuple[str, ...]] | str] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        settings, items = self._settings, session.items
        is_staged = settings.is_nightly and settings.shape is None
        self._budget = Budget(settings.budget, self._briefing.started, len(items), is_staged)
        self._reusable = self._execution.provenance.still_valid(self._briefing.saved)
        plans = {item.nodeid: planned for item in items if (planned := planned_for(item))}
        self._has_cases = bool(plans or settings.shard) and not settings.is_dry_run
        if self._isolation:
            frameworks = {planned.space.attachment.framework for planned in plans.values()}
            self._isolation.uses_torch = "torch" in frameworks or "torch" in sys.modules
        searches = [nodeid for nodeid, planned in plans.items() if planned.stage == Stage.FRESH]
        workers = getattr(self._config, "workerinput", {}).get("workercount", 1)
        self._searches_left = {n: left / workers for left, n in enumerate(searches[::-1], 1)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Any:
        """Returning None leaves the item to pytest, in this process."""
        planned = planned_for(item)
        if self._settings.is_dry_run:
            return None
        if isinstance(item, RemoteItem):
            return None if item.listed.is_ordinary else self._run_on_stand_in(item, nextitem)
        if planned is None:
            return None
        if self.stand_in and planned.space.attachment.framework == "torch":
            return self._run_on_stand_in(item, nextitem)
        if item.nodeid in self._reusable:
            assert isinstance(item, pytest.Function)
            item.fixturenames = []
            return None
        if reason := self._reason_to_leave_out(item, planned):
            return self._leave_out(item, nextitem, reason)
        limits = self._budget.limits(self._searches_left.get(item.nodeid, 1))
        item.stash[TERMS] = Terms(limits)
        if self._isolation is None:
            return None
        if planned.kind.is_timed:
            self._isolation.stop()
            return None
        if planned.kind.needs_free_gpu and self._last_kind != planned.case.kind:
            self._isolation.stop()
        self._last_kind = planned.case.kind
        try:
            lost = self._isolation.run(item, nextitem, limits)
        except OutOfTime:
            return self._leave_out(
                item, nextitem, f"stopped unfinished by --bt-budget: {item.name}"
            )
        item.stash[TERMS] = Terms(limits, lost=lost)
        return None if lost else True

    def _run_on_stand_in(self, item: Any, nextitem: pytest.Item | None) -> bool:
        """Its marks and fixtures are the child's business: here, torch has no GPU."""
        assert self.stand_in
        planned = planned_for(item)
        if planned and item.nodeid in self._reusable:
            report_without_running(item, partial(self.pytest_pyfunc_call, item))
        elif reason := self._reason_to_leave_out(item, planned):
            return self._leave_out(item, nextitem, reason)
        elif planned and (reason := self._missing_from(self.stand_in, item)):
            result = CaseOutcome(planned.case.problem, Outcome("cpu", "not_reached", reason=reason))
            record = make_record(item, planned, result, self._settings)
            conclusion = partial(self._execution.conclude, item, planned, record, result)
            report_without_running(item, conclusion)
        else:
            limits = self._budget.limits(self._searches_left.get(item.nodeid, 1))
            try:
                lost = self.stand_in.run(item, nextitem, limits)
            except OutOfTime:
                reason = f"stopped unfinished by --bt-budget: {item.name}"
                return self._leave_out(item, nextitem, reason)
            item.stash[TERMS] = Terms(limits, lost=lost)
            if lost and planned:
                conclude = partial(self._execution.conclude_lost, item, planned, lost)
                report_without_running(item, conclude)
            elif lost:
                report_without_running(item, partial(pytest.fail, lost.finding.message, False))
        tear_down_for(item.session, nextitem)
        return True

    def _missing_from(self, child: Isolation, item: pytest.Item) -> str | None:
        """Seeing a GPU, a file may import more than it did here, or name its tests otherwise."""
        if item.path not in self._listings:
            found = child.list_items(item.path)
            names = found if isinstance(found, str) else {each.names for each in found}
            self._listings[item.path] = names
        if isinstance(names := self._listings[item.path], str):
            return f"{item.path.name} cannot be collected on the stand-in GPU: {names}"
        if listed(item).names not in names:
            return "the stand-in GPU has no such case; ids must not depend on whether a GPU is seen"
        return None

    def _reason_to_leave_out(self, item: pytest.Item, planned: Planned | None) -> str | None:
        if planned is None:
            return None if self._budget.may_start(Stage.COVERING) else NO_TIME
        stage = Stage.KEPT if item.nodeid in self._failed_before else planned.stage
        return planned.kind.obstacle() or (None if self._budget.may_start(stage) else NO_TIME)

    def _leave_out(self, item: pytest.Item, nextitem: pytest.Item | None, reason: str) -> bool:
        self._left_out[reason] += 1
        tear_down_for(item.session, nextitem)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        __tracebackhide__ = True
        record, planned = self._reusable.get(pyfuncitem.nodeid), planned_for(pyfuncitem)
        if record is None or planned is None:
            return None
        choices = planned.space.op.param_choices
        same = (c for c in choices if plain_params(c) == record.params)
        params = next(same, planned.case.problem.params)
        problem = replace(planned.case.problem, dtype=record.dtype, dims=record.dims, params=params)
        result = CaseOutcome(problem, record)
        self._execution.conclude(pyfuncitem, planned, record, result, is_reused=True)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        for isolation in filter(None, (self._isolation, self.stand_in)):
            isolation.stop()
        reporting: Any = self._config.pluginmanager.get_plugin("bigtensor-reporting")
        if self._has_cases and hasattr(self._config, "workeroutput"):
            self._config.workeroutput["bigtensor"] = dict(self._left_out)
        elif reporting:
            reporting.leave_out(self._left_out)
