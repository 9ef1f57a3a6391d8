"""The nightly profile's cases, and the order that makes the most of a budget."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

import pytest

from .._inputs.problem import Problem
from .._plan.case import Case, NightlyKind
from .._plan.planner import case_for, plan_cases
from .._plan.space import ShapeSpace
from .._report.failing import Failing
from .planned import Planned, Stage, plain_params, planned_for

# Of one test's product, for each second of the budget.
_CASES_PER_SECOND = 2
_STAGES = {
    "stress": Stage.STRESS,
    "largest": Stage.LARGEST,
    "sanitizer": Stage.SANITIZER,
    "fresh": Stage.FRESH,
}


def plan_nightly(space: ShapeSpace, failing: Sequence[Failing]) -> list[Planned]:
    """The default profile's cases keep their ids, so that a failure is one case in both."""
    covering, full = plan_cases(space), plan_cases(space, thorough=True)
    planned = [Planned(space, case, full.excluded) for case in covering.cases]
    known = {repr((case.kind, case.problem)) for case in covering.cases}
    taken = {case.id for case in covering.cases}
    for case in full.cases:
        if case.kind == "shape" and repr((case.kind, case.problem)) not in known:
            renamed = replace(case, id=f"{case.id}-full") if case.id in taken else case
            planned.append(Planned(space, renamed, full.excluded, Stage.PRODUCT))
    start = next(case.problem for case in covering.cases if case.kind == "rerun")
    for kind in get_args(NightlyKind):
        case = Case(f"{start.dtype}-{kind}", kind, kind, start)
        planned.append(Planned(space, case, full.excluded, _STAGES[kind]))
    kept = {case.id: case for case in _kept_shapes(space, failing)}
    return planned + [Planned(space, case, full.excluded, Stage.KEPT) for case in kept.values()]


def affordable(
    planned: Sequence[Planned], failing: Sequence[Failing], seconds: float, seed: int
) -> list[Planned]:
    """A sample of the product, since merely collecting all of it would eat a short budget."""
    product = [each.case.id for each in planned if each.stage == Stage.PRODUCT]
    random.Random(seed).shuffle(product)
    failed = " ".join(old.id for old in failing)
    beyond = {name for name in product[int(seconds * _CASES_PER_SECOND) :] if name not in failed}
    return [each for each in planned if each.case.id not in beyond]


def _kept_shapes(space: ShapeSpace, failing: Sequence[Failing]) -> Iterator[Case]:
    """Those that the test still claims."""
    op = space.op
    for old in failing:
        if old.dtype not in space.attachment.dtypes or old.dims.keys() != set(op.dims):
            continue
        dims = {name: old.dims[name] for name in op.dims}
        for params in op.param_choices:
            if plain_params(params) == old.params and space.admits(dims):
                yield case_for(space, Problem(old.dtype, dims, params))


def failing_entry(nodeid: str, backend: str, unlisted: Problem | None) -> Failing:
    if unlisted is None:
        return Failing(nodeid, backend)
    params = plain_params(unlisted.params)
    return Failing(nodeid, backend, unlisted.dtype, dict(unlisted.dims), params)


def in_nightly_order(
    items: Sequence[pytest.Item], failing: Sequence[Failing], seed: int
) -> list[pytest.Item]:
    """Stage by stage. Within one, tests take turns, and the seed shuffles each test's cases."""
    failed, rng = {old.id for old in failing}, random.Random(seed)
    others, stages = [], defaultdict(list)
    for item in items:
        if planned := planned_for(item):
            first = item.nodeid in failed and planned.case.kind != "fresh"
            stages[Stage.KEPT if first else planned.stage].append((item, planned.case.id))
        else:
            others.append(item)
    ordered = []
    for stage in sorted(stages):
        rng.shuffle(stages[stage])
        turns: Counter[str] = Counter()
        for item, case_id in stages[stage]:
            turns[test := item.nodeid.replace(case_id, "")] += 1
            ordered.append(((stage, turns[test]), item))
    return others + [item for _, item in sorted(ordered, key=lambda pair: pair[0])]
