"""Keeps pytest's own failure sections from repeating one cause for dozens of cases."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._records import CaseRecord
from .._report.digest import failure_groups
from .._report.scans import by_kernel, scan_faults, split_scans

_MOST_SHOWN_APART = 3


@contextmanager
def repeats_folded(terminal: Any, records: Sequence[CaseRecord]) -> Iterator[None]:
    """Only the display changes: counts, JUnit and --lf see every failure."""
    stats = terminal.stats
    whole = {name: stats[name] for name in ("failed", "error") if name in stats}
    declared, scans = split_scans(records)
    groups = [
        list(dict.fromkeys(case.id for case in (group.lead, *group.cases)))
        for group in failure_groups(declared)
    ]
    errors = defaultdict(list)
    for report in whole.get("error", ()):
        if hasattr(report, "bigtensor"):
            text = re.sub(r"\d+", "", report.longreprtext)
            errors[report.nodeid.partition("[")[0], text].append(report.nodeid)
    repeats = {
        nodeid
        for group in (*groups, *errors.values())
        if len(group) > _MOST_SHOWN_APART and terminal.verbosity < 1
        for nodeid in group[1:]
    }
    if terminal.verbosity < 1:
        repeats |= _repeating_scans(scans)
    for name, reports in whole.items():
        stats[name] = [r for r in reports if not (hasattr(r, "bigtensor") and r.nodeid in repeats)]
    hidden = sum(len(reports) - len(stats[name]) for name, reports in whole.items())
    try:
        yield
    finally:
        stats.update(whole)
    if hidden:
        repeat = "case repeats" if hidden == 1 else "cases repeat"
        terminal.write_line(f"{hidden} more {repeat} the causes above; -v shows each")


def _repeating_scans(scans: Sequence[CaseRecord]) -> set[str]:
    """Those whose every faulty kernel is shown by a test that needs less memory to fail in it."""
    faults = scan_faults(scans)
    leads = {group[0].lead.id for group in by_kernel(faults)}
    return {case.id for fault in faults for case in fault.cases} - leads
