"""Runs a single shape of an attached test in this process, which is far cheaper than a pytest."""

from bigtensor._backends.cpu.backend import CpuBackend
from bigtensor._inputs.problem import Problem
from bigtensor._plan.planner import plan_cases
from bigtensor._plan.space import ShapeSpace
from bigtensor._run.subject import Subject
from bigtensor._run.trial import Trial
from bigtensor._run.watch import Watch


def space_of(test):
    return ShapeSpace(test.bigtensor_attachment.resolved())


def planned(test):
    return plan_cases(space_of(test))


def run_case(test, *, params=None, layouts=None, values="uniform", **dims):
    space = space_of(test)
    subject = Subject(space, space.attachment.function)
    chosen = params or space.op.param_choices[0]
    problem = Problem(space.attachment.dtypes[0], dims, chosen, values, layouts or {})
    return Trial(subject, CpuBackend("sm_90"), Watch(60), 0).run(problem)


def kinds(outcome):
    return [finding.kind for finding in outcome.findings]
