"""Follows a failure up: names its line, and finds its envelope."""

import math
import time
from dataclasses import replace

from .._records import Finding
from .envelope import ContextSpoiled, Search, fault_behind, find_envelope
from .runner import CaseOutcome, Runner
from .trial import Trial

# With less time left, a failure is reported as it stands.
_FOLLOW_UP_SECONDS = 30
# For all the envelopes of one test on a GPU, where a big launch may take seconds.
_SEARCH_SECONDS = 15


def follow_up(runner: Runner, result: CaseOutcome) -> None:
    started = time.monotonic()
    if runner.limits.deadline - started < _FOLLOW_UP_SECONDS:
        return
    findings, trial = result.outcome.findings, runner.trial
    sought, is_on_gpu = findings[0], result.outcome.backend == "gpu"
    if is_on_gpu and not findings[0].line:
        probed = runner.probe(result.problem)
        located = [finding for finding in (probed.findings if probed else []) if finding.line]
        findings += [replace(f, message=f"on the emulator, {f.message}") for f in located]
        if findings[0].kind == "timeout" and not located:
            return
        if located and (trial.backend.poisoned or findings[0].kind == "timeout"):
            trial, sought = runner.emulated_trial() or trial, located[0]
    elif result.fallback:
        trial = runner.emulated_trial() or trial
    seconds = _SEARCH_SECONDS - runner.followed.seconds if is_on_gpu else math.inf
    _search(runner, trial, result, sought, Search(started + seconds))


def go_on_following(runner: Runner, result: CaseOutcome) -> None:
    """In a new process, with the search that the last one had to leave."""
    search, result.unfinished = result.unfinished, None
    assert search
    _search(runner, runner.trial, result, result.outcome.findings[0], search)


def _search(
    runner: Runner, trial: Trial, result: CaseOutcome, sought: Finding, search: Search
) -> None:
    cause = fault_behind(sought, trial.backend.name), result.outcome.findings[-1].line
    if cause in runner.followed.causes or result.switches:
        return
    try:
        hurried = replace(trial, launches_end_by=search.until)
        result.envelope = find_envelope(hurried, result.problem, sought, search)
    except ContextSpoiled:
        result.unfinished = search
    if result.envelope:
        runner.followed.causes.add(cause)
    if math.isfinite(search.until):
        runner.followed.seconds = _SEARCH_SECONDS - (search.until - time.monotonic())
