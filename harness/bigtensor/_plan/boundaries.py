"""The boundaries that summaries and reports show coverage of."""

from .._declare.operation import Operation
from .._inputs.problem import Problem

BOUNDARIES = ("small", "dim > 65535", "> 4 GiB", "> 2^31", "> 2^32", "dim > 2^31")


def boundaries_crossed(op: Operation, problem: Problem) -> list[str]:
    count, longest = op.largest_count(problem.dims), max(problem.dims.values(), default=0)
    size_bytes = max(spec.size_bytes(problem.dims, problem.dtype) for spec in op.tensors.values())
    crossed = (
        count <= 2**16,
        longest > 65535,
        size_bytes > 2**32,
        count > 2**31,
        count > 2**32,
        longest > 2**31,
    )
    return [name for name, is_crossed in zip(BOUNDARIES, crossed, strict=True) if is_crossed]
