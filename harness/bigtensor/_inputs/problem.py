"""One concrete thing to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Problem:
    dtype: str
    dims: Mapping[str, int]
    params: Mapping[str, Any] = field(default_factory=dict)
    # A value pattern. "masked" also names the one input it applies to, as "masked_x".
    values: str = "uniform"
    layouts: Mapping[str, str] = field(default_factory=dict)

    def resized(self, dims: Mapping[str, int]) -> "Problem":
        return replace(self, dims={**self.dims, **dims})
