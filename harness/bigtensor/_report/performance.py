"""Timed cases, grouped into the comparisons that the page draws as bars."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._records import CaseRecord
from .._text import format_dims
from .digest import by_test
from .files import decode
from .results import Timing
from .wording import full_name


@dataclass
class Bar:
    """Lengths are fractions of the track."""

    case: CaseRecord
    timing: Timing
    length: float = 0.0
    low: float = 0.0
    high: float = 0.0
    # Of a peer: the fastest of the user's own kernels that did the same work.
    rival: "Bar | None" = None

    @property
    def ratio(self) -> float:
        """How many times as fast its rival is."""
        return self.timing.median_us / (self.rival or self).timing.median_us

    @property
    def against_peer(self) -> str:
        """Such as "test_sum is 1.62 times as fast as torch"."""
        if self.rival is None:
            return ""
        own, theirs, ratio = self.rival.timing, self.timing, self.ratio
        is_level = own.q1_us <= theirs.q3_us and theirs.q1_us <= own.q3_us
        remark = ", within the spread" if is_level else ", so slower" if ratio < 1 else ""
        places = 3 if round(ratio, 2) == 1 and not is_level else 2
        return f"{self.rival.label} is {ratio:.{places}f} times as fast as {theirs.peer}{remark}"

    @property
    def label(self) -> str:
        return self.timing.label or full_name(self.case)

    @property
    def settings(self) -> str:
        return "" if self.timing.label else format_dims(self.case.params | self.case.layouts)

    @property
    def gb_per_s(self) -> float | None:
        """None for a kernel that skips most of its tensors, whose traffic is not known."""
        return None if self.timing.share_of_copy is None else self.timing.gb_per_s


@dataclass
class Comparison:
    title: str
    shape: str
    is_study: bool
    bars: list[Bar]
    copy_gb_per_s: float | None = None
    # Where the copy ceiling lies on the track; None if bars show speed relative to the fastest.
    ceiling: float | None = None


def comparisons(records: Iterable[CaseRecord]) -> list[Comparison]:
    groups: dict[object, Comparison] = {}
    for case in records:
        if not case.timing:
            continue
        timing = decode(Timing, case.timing)
        key = timing.study or (case.operation, case.dtype, frozenset(case.dims.items()))
        group = Comparison(timing.study or case.operation, _shape(case), bool(timing.study), [])
        group = groups.setdefault(key, group)
        group.bars.append(Bar(case, timing))
        if group.shape != _shape(case):
            group.shape = ""
    for group in groups.values():
        # A study keeps its own order, which is often that of a swept size.
        if not group.is_study:
            group.bars.sort(key=lambda bar: bar.timing.median_us)
            # Several operations may be called "forward", but a test's name tells what was timed.
            own = [bar for bar in group.bars if not bar.timing.peer] or group.bars
            group.title = ", ".join(sorted({bar.case.test for bar in own}))
        _measure(group)
        _pair_with_peers(group.bars)
    return sorted(groups.values(), key=lambda group: group.is_study)


def timed_only(records: Iterable[CaseRecord]) -> set[str]:
    """Tests that are only benchmarks, unless all are. They would swamp the matrix and charts."""
    tests = by_test(records)
    names = {name for name, cases in tests.items() if all(case.timing for case in cases)}
    return names if len(names) < len(tests) else set()


def without_benchmarks(records: Sequence[CaseRecord]) -> list[CaseRecord]:
    timed = timed_only(records)
    return [case for name, own in by_test(records).items() if name not in timed for case in own]


def _shape(case: CaseRecord) -> str:
    return ", ".join(filter(None, [case.dtype, format_dims(case.dims)]))


def _pair_with_peers(bars: list[Bar]) -> None:
    def work(bar: Bar) -> object:
        case, timing = bar.case, bar.timing
        return case.dtype, case.dims, case.params, case.layouts, timing.cache, timing.card

    for peer in (bar for bar in bars if bar.timing.peer):
        own = [bar for bar in bars if not bar.timing.peer and work(bar) == work(peer)]
        peer.rival = min(own, key=lambda bar: bar.timing.median_us, default=None)


def _measure(group: Comparison) -> None:
    speeds = [bar.gb_per_s or 0.0 for bar in group.bars]
    copy = max(bar.timing.copy_gb_per_s or 0.0 for bar in group.bars)
    if min(speeds) > 0 and copy > 0:
        full = max(1.12 * copy, 1.03 * max(speeds))
        group.copy_gb_per_s, group.ceiling = copy, copy / full
    else:
        speeds = [1 / bar.timing.median_us for bar in group.bars]
        full = 1.12 * max(speeds)
    for bar, speed in zip(group.bars, speeds, strict=True):
        bar.length = speed / full
        bar.low = min(bar.length * bar.timing.median_us / bar.timing.q3_us, 1.0)
        bar.high = min(bar.length * bar.timing.median_us / bar.timing.q1_us, 1.0)
