"""Dataclasses to JSON and back. Reading checks types, so that rendering need not."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
_Reader = Callable[[Any], Any]
_NAMES = {str: "text", int: "a whole number", bool: "true or false"}


class Malformed(ValueError):
    """`path` grows as the error rises, so that well-formed data pays nothing for it."""

    path = ""

    def within(self, step: str | int) -> "Malformed":
        self.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + self.path
        return self

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the document'} {self.args[0]}"


def encode(value: Any, always: frozenset[str] = frozenset()) -> Any:
    """Fields that hold their default are left out, unless named in `always`."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        # JSON has no infinity or NaN.
        return value if math.isfinite(value) else sys.float_info.max
    if isinstance(value, dict):
        return {key: encode(item, always) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item, always) for item in value]
    return {
        name: encode(item, always)
        for name, default in _defaults(value.__class__).items()
        if (item := getattr(value, name)) != default or name in always
    }


def decode(kind: type[T], data: Any) -> T:
    """Unknown fields are ignored; absent and null ones take their default."""
    hint: Any = kind
    return _reader(hint)(data)


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {field.name: _default(field) for field in fields(kind)}


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _unexpected(value: Any, wanted: str) -> Malformed:
    return Malformed(f"should be {wanted}, not {json.dumps(value)[:60]}")


@cache
def _reader(hint: Any) -> _Reader:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin in (Union, UnionType):
        (present,) = (_reader(option) for option in arguments if option is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin is Literal:
        # A later release may add choices.
        return _reader(str)
    if origin in (list, dict):
        return _container_reader(origin, _reader(arguments[-1]))
    if is_dataclass(hint):
        return _dataclass_reader(hint)
    return _read_float if hint is float else _scalar_reader(hint)


def _read_float(value: Any) -> float:
    if type(value) not in (int, float):
        raise _unexpected(value, "a number")
    return float(value) if abs(value) <= sys.float_info.max else math.inf


def _scalar_reader(kind: type) -> _Reader:
    def read(value: Any) -> Any:
        if type(value) is kind:
            return value
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        raise _unexpected(value, _NAMES[kind])

    return read


def _container_reader(kind: Any, read_item: _Reader) -> _Reader:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise _unexpected(value, "a list" if kind is list else "an object")
        items = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                items[key] = read_item(item)
            except Malformed as error:
                raise error.within(key) from None
        return items if kind is dict else list(items.values())

    return read


def _dataclass_reader(kind: Any) -> _Reader:
    hints = get_type_hints(kind)
    for name, default in _defaults(kind).items():
        # A null that was written must be read back as one.
        assert default is None or NoneType not in get_args(hints[name]), f"{kind}.{name}"
    members = [
        (name, _reader(hints[name]), default is MISSING)
        for name, default in _defaults(kind).items()
    ]

    def read(value: Any) -> Any:
        if not isinstance(value, dict):
            raise _unexpected(value, "an object")
        arguments = {}
        for name, read_member, is_required in members:
            try:
                if (item := value.get(name)) is not None:
                    arguments[name] = read_member(item)
                elif is_required:
                    raise Malformed("is missing")
            except Malformed as error:
                raise error.within(name) from None
        return kind(**arguments)

    return read
