"""Connects a timed case to pytest-benchmark's fixture and its saved runs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest

from .._plan.case import Case
from .._records import Outcome
from .._run.benchmark import run_benchmark
from .._run.runner import Runner
from .planned import variant_of


def time_case(
    request: pytest.FixtureRequest, runner: Runner, case: Case, default_cache: str
) -> tuple[Outcome, dict[str, Any] | None]:
    item, problem, options = request.node, case.problem, case.timing
    options = replace(options, cache=options.cache or default_cache)
    benchmark = request.getfixturevalue("benchmark")
    session: Any = request.config.pluginmanager.get_plugin("pytest-benchmark")
    # The planned case would be saved as its repr, addresses and all.
    benchmark.params = {**benchmark.params, "_bt_run": case.id}
    if options.study:
        variant = variant_of(item, case)
        label = " ".join(filter(None, [options.label, variant])) or item.originalname
        options, benchmark.group = replace(options, label=label), options.study

    outcome, timing = run_benchmark(runner, problem, benchmark, options)
    if timing is None:
        # The times of a wrong result are neither shown nor saved.
        session.benchmarks[:] = [each for each in session.benchmarks if each is not benchmark.stats]
        return outcome, None
    what = {"operation": runner.trial.subject.op.name, "dtype": problem.dtype}
    benchmark.extra_info.update(timing, **what, dims=dict(problem.dims))
    for warning in _card_warnings(session, benchmark.fullname, timing["card"]):
        outcome.warnings.append(warning)
        item.warn(pytest.PytestWarning(warning))
    return outcome, timing


def _card_warnings(session: Any, name: str, card: str) -> Iterator[str]:
    for path, saved in session.compared_mapping.items():
        saved_card = saved.get(name, {}).get("extra_info", {}).get("card", card)
        if saved_card != card:
            yield f"comparing across cards: {path} was timed on {saved_card}, this run on {card}"
