"""What an entry of `benchmark=` may say besides its shape, dtype and params."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._errors import UsageError, unknown
from .._sizes import parse_size

_CACHE_STATES = ("cold", "warm")


@dataclass(frozen=True)
class TimingOptions:
    # The least traffic, where that is not every tensor once.
    bytes: int | None = None
    # None leaves it to --bt-cache.
    cache: str | None = None
    study: str | None = None
    label: str | None = None
    # The library being timed, if it is there only for comparison.
    peer: str | None = None

    @classmethod
    def parsed(cls, given: Mapping[str, Any]) -> "TimingOptions":
        options = {name: value for name, value in given.items() if value is not None}
        if "bytes" in options:
            options["bytes"] = parse_size(options["bytes"])
        for name, value in options.items():
            if name != "bytes" and not isinstance(value, str):
                raise UsageError(f"{name!r} in benchmark= must be a string, not {value!r}")
        if options.get("cache", "cold") not in _CACHE_STATES:
            raise unknown("cache in benchmark=:", options["cache"], _CACHE_STATES)
        return cls(**options)


TIMING_KEYS = tuple(field.name for field in fields(TimingOptions))
# Where a resolved entry keeps its options. No dim or param can have this name.
OPTIONS_KEY = "timing options"
