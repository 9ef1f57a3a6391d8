"""The case behind a pytest item, and the record made of it."""

import os
import shlex
from dataclasses import dataclass

import pytest

from .._plan.boundaries import boundaries_crossed
from .._plan.case import Case
from .._plan.planner import case_for
from .._plan.space import ShapeSpace
from .._records import CaseRecord
from .._run.runner import Result
from .._sizes import format_dims
from .settings import Settings


@dataclass(frozen=True)
class Planned:
    space: ShapeSpace
    case: Case
    excluded: dict[str, str]


def planned_for(item: pytest.Item) -> Planned | None:
    entry = getattr(getattr(item, "callspec", None), "params", {}).get("_bt_run")
    return entry if isinstance(entry, Planned) else None


def make_record(
    item: pytest.Function, planned: Planned, result: Result, settings: Settings
) -> CaseRecord:
    op, problem = planned.space.op, result.problem
    before, _, after = item.callspec.id.partition(planned.case.id)
    return CaseRecord(
        **vars(result.outcome),
        id=item.nodeid,
        test=item.originalname,
        variant=(before + after).strip("-").replace("--", "-"),
        operation=op.name,
        label=planned.case.label,
        dtype=problem.dtype,
        dims=dict(problem.dims),
        params={name: str(value) for name, value in problem.params.items()},
        values=problem.values,
        layouts=dict(problem.layouts),
        tolerance={name: str(tol) for name, tol in planned.space.attachment.tolerance.items()},
        elements=op.largest_count(problem.dims),
        boundaries=boundaries_crossed(op, problem),
        excluded=planned.excluded,
        shapes_run=result.shapes_run,
        seed=settings.seed,
        replay=_replay_command(item, planned, result, settings),
        fallback=result.fallback,
        envelope=result.envelope,
        switches=result.switches,
    )


def _replay_command(
    item: pytest.Function, planned: Planned, result: Result, settings: Settings
) -> str:
    node, shape = item.nodeid.partition("::")[2], settings.shape
    if planned.case.kind in ("explore", "explore_big", "launch_limits") and result.problem.dims:
        shape = dict(result.problem.dims)
        node = node.replace(planned.case.id, case_for(planned.space, result.problem).id)
    path = os.path.relpath(item.path, item.config.invocation_params.dir)
    backend = "gpu" if result.fallback else result.outcome.backend
    words = ["pytest", f"{path}::{node}", f"--bt-backend={backend}", f"--bt-seed={settings.seed}"]
    if backend == "cpu" and settings.arch != "sm_90":
        words.append(f"--bt-arch={settings.arch}")
    if shape:
        words.append(f"--bt-shape={format_dims(shape, ',')}")
        words += ["--bt-benchmark"] * settings.benchmark
    elif settings.is_nightly:
        words.append("--bt-profile=nightly")
    return shlex.join(words)
