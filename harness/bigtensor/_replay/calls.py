"""The decorator that tells one call of a launcher from another, and finds its player."""

import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache, wraps
from importlib import import_module
from types import ModuleType, NoneType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from .._dtypes import as_dtype
from .._launch.current import chosen_target, recording_on
from .._tensor import Tensor
from .script import Recording

if TYPE_CHECKING:
    from .player import Player

P = ParamSpec("P")
T = TypeVar("T")
_MOST_PLAYERS = 1024
# Loading a kernel and raising its limit of shared memory are not safe from two threads at once.
_LOADING = threading.Lock()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.players: dict[Hashable, Player | None] = {}


def replayed(
    launcher: Callable[P, T], settings: Callable[[], Hashable] = NoneType
) -> Callable[P, T]:
    """Outside a test, `launcher` runs once for each layout of its arrays, and is then replayed.

    What it does must follow from those layouts, its other arguments and `settings()`. It must
    return whole tensors.
    """
    own = _PerThread()

    @wraps(launcher)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        if chosen_target():
            return launcher(*arguments, **keywords)
        traits: list[Hashable] = [*keywords]
        arrays, addresses = [], []
        value: Any
        for value in (*arguments, *keywords.values()):
            kind = _kind_of(value.__class__)
            if kind == "plain":
                traits.append((value.__class__, value))
                continue
            if kind == "torch":
                traits.append((value.dtype, value.shape, value.stride(), value.get_device()))
                addresses.append(value.data_ptr())
            elif kind == "cupy":
                traits.append((value.dtype, value.shape, value.strides, value.data.device_id))
                addresses.append(value.data.ptr)
            else:
                return launcher(*arguments, **keywords)
            arrays.append(value)
        key, players = (_driver().current_gpu(), settings(), *traits), own.players
        if (player := players.get(key)) is None:
            if len(players) >= _MOST_PLAYERS:
                players.clear()
            with _LOADING:
                player = players[key] = _recorded(launcher, arguments, keywords)
        return player.play(arrays, addresses) if player else launcher(*arguments, **keywords)

    return call


def refuse_if_set(flag: Tensor, message: str) -> None:
    """Raises ValueError if the launches that were given this int32 set it, which means waiting.

    It must come last, and once. A kernel must accept a null flag, which is what a capture passes.
    """
    if isinstance(target := chosen_target(), Recording):
        target.flag, target.refusal = flag, message
    elif flag.numpy()[0]:
        raise ValueError(message)


@cache
def _kind_of(kind: type) -> str | None:
    """A subclass may keep its data elsewhere, so it is left to DLPack."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        return "torch"
    if cupy and kind is cupy.ndarray:
        return "cupy"
    return "plain" if issubclass(kind, int | float | str | NoneType | np.number) else None


@cache
def _driver() -> ModuleType:
    """It imports CuPy, and an import statement in each call would cost a microsecond."""
    return import_module("bigtensor._launch.driver")


def _recorded(
    launcher: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> "Player | None":
    """None if an array is not on the current GPU, which the launcher itself will say."""
    from .player import Player

    recording, torch = Recording(gpu := _driver().current_gpu()), None
    values = [*arguments, *keywords.values()]
    for position, value in enumerate(values):
        if (kind := _kind_of(value.__class__)) == "plain":
            continue
        if kind == "torch":
            torch, index, strides = sys.modules["torch"], value.get_device(), value.stride()
        else:
            index, strides = value.data.device_id, [s // value.itemsize for s in value.strides]
        if index != gpu.index:
            return None
        values[position] = recording.given(value.shape, as_dtype(value.dtype), strides)
    named = dict(zip(keywords, values[len(arguments) :], strict=True))
    with recording_on(recording):
        returned = launcher(*values[: len(arguments)], **named)
    return Player(recording.script(returned), gpu, torch)
