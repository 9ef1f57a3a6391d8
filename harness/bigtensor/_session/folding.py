"""Keeps pytest's own failure sections from repeating one cause for dozens of cases."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._records import CaseRecord
from .._report.digest import failure_groups

_MOST_SHOWN_APART = 3


@contextmanager
def repeats_folded(terminal: Any, records: Sequence[CaseRecord]) -> Iterator[None]:
    """Only the display changes: counts, JUnit and --lf see every failure."""
    stats = terminal.stats
    whole = {name: stats[name] for name in ("failed", "error") if name in stats}
    groups = [
        list(dict.fromkeys(case.id for case in (group.lead, *group.cases)))
        for group in failure_groups(records)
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
    for name, reports in whole.items():
        stats[name] = [r for r in reports if not (hasattr(r, "bigtensor") and r.nodeid in repeats)]
    hidden = sum(len(reports) - len(stats[name]) for name, reports in whole.items())
    try:
        yield
    finally:
        stats.update(whole)
    if hidden:
        terminal.write_line(f"{hidden} more cases repeat the causes above; -v shows each")
