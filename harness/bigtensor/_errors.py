"""The three ways a case can stop early: the user's mistake, the kernel's, or a lack of means."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ._records import Finding


class UsageError(ValueError):
    """A fault in a declaration, a reference or the set-up. Never held against the kernel."""


class NotReached(RuntimeError):
    """Memory, time or an unsupported instruction prevented the case."""


class KernelFault(ValueError):
    """The kernel or its launch is wrong, and the case cannot go on."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UsageError(f"unknown {what} {name!r}; known: {', '.join(choices) or 'none'}.{hint}")


def require(package: str, purpose: str, install: str = "") -> Any:
    """Import an optional package, or say what needed it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the package {package!r}, which cannot be imported ({error}). "
            f"Install it with: pip install {install or package}"
        ) from None
