"""Error against size: one chart per operation and dtype, one series per test."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .._records import CaseRecord
from .digest import by_test

# The plot's edges in SVG units. Exact results have no logarithm and get a row of their own.
LEFT, RIGHT, TOP, BOTTOM, EXACT_ROW = 44, 328, 12, 158, 174
LOWEST_DECADE = -8
HIGHEST_DECADE = 4


@dataclass
class Point:
    x: float
    y: float
    case: CaseRecord


@dataclass
class Series:
    name: str
    style: int
    points: list[Point]


@dataclass
class Chart:
    dtype: str
    series: list[Series]


@dataclass
class Axes:
    """Both are logarithmic. An operation's charts share them, so that dtypes compare."""

    last_power: int
    low_decade: int
    high_decade: int

    def x(self, elements: int) -> float:
        along = math.log2(max(elements, 1)) / self.last_power
        return round(LEFT + 6 + along * (RIGHT - LEFT - 12), 1)

    def y(self, share: float) -> float:
        if share <= 0:
            return EXACT_ROW
        decade = min(max(math.log10(share), self.low_decade), self.high_decade)
        along = (decade - self.low_decade) / (self.high_decade - self.low_decade)
        return round(BOTTOM - along * (BOTTOM - TOP), 1)

    def powers(self) -> range:
        return range(0, self.last_power + 1, 8 if self.last_power > 16 else 4)

    def decades(self) -> list[int]:
        return [d for d in range(self.low_decade, self.high_decade + 1) if d % 2 == 0]


@dataclass
class OperationAccuracy:
    name: str
    dims: str
    tests: list[str]
    worst: float
    axes: Axes
    charts: list[Chart]


def has_telling_error(case: CaseRecord) -> bool:
    """A case that failed in another way, such as by writing nothing, must not pass for exact."""
    if case.error_share is None:
        return False
    return case.verdict in ("verified", "probed") or _share(case) > 1


def accuracy(records: Iterable[CaseRecord]) -> list[OperationAccuracy]:
    """Those that exceed their allowance come first, then those with tests to compare."""
    # Two families may each call an operation "forward"; their dims tell them apart.
    operations: dict[tuple[str, frozenset[str]], list[CaseRecord]] = {}
    for record in records:
        if has_telling_error(record):
            operations.setdefault((record.operation, frozenset(record.dims)), []).append(record)
    found = [_operation(name, cases) for (name, _), cases in operations.items()]
    return sorted(found, key=lambda operation: (operation.worst <= 1, len(operation.tests) == 1))


def _share(case: CaseRecord) -> float:
    share = case.error_share or 0.0
    return math.inf if math.isnan(share) else share


def _operation(name: str, cases: list[CaseRecord]) -> OperationAccuracy:
    tests, axes = by_test(cases), _axes(cases)
    charts = []
    for dtype in sorted({case.dtype for case in cases}):
        series = [
            Series(test, style, points)
            for style, (test, own) in enumerate(tests.items())
            if (points := _worst_per_size((case for case in own if case.dtype == dtype), axes))
        ]
        charts.append(Chart(dtype, series))
    worst = max(map(_share, cases))
    return OperationAccuracy(name, ", ".join(cases[0].dims), list(tests), worst, axes, charts)


def _axes(cases: list[CaseRecord]) -> Axes:
    shares = [share for case in cases if (share := _share(case)) > 0]
    low = math.log10(min([*shares, 1e-2]))
    high = math.log10(min(max([*shares, 1.0]), 10.0**HIGHEST_DECADE))
    last_power = max(max(case.elements for case in cases).bit_length(), 8)
    return Axes(last_power, max(2 * math.floor(low / 2), LOWEST_DECADE), max(math.ceil(high), 1))


def _worst_per_size(cases: Iterable[CaseRecord], axes: Axes) -> list[Point]:
    """One point for each doubling of size, however many cases there are."""
    worst = {case.elements.bit_length(): case for case in sorted(cases, key=_share)}
    return [Point(axes.x(c.elements), axes.y(_share(c)), c) for _, c in sorted(worst.items())]
