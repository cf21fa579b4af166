"""JSON values into dataclasses, by their annotations.

Unknown fields are ignored, so that a client outlives additions to the broker.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypeVar, cast

from ._errors import DecodeError
from ._types import ResultId

T = TypeVar("T")

_CONVERSIONS: dict[Any, tuple[tuple[type, ...], Callable[[Any], Any]]] = {
    bool: ((bool,), bool),
    str: ((str,), str),
    int: ((int,), int),
    float: ((int, float), float),
    Decimal: ((int, float, str), lambda number: Decimal(str(number))),
    datetime: ((str,), datetime.fromisoformat),
    date: ((str,), date.fromisoformat),
    timedelta: ((int, float), lambda seconds: timedelta(seconds=seconds)),
    ResultId: ((str,), ResultId.parse),
    types.NoneType: ((types.NoneType,), lambda _: None),
}


def decode(kind: type[T], value: object) -> T:
    """Raises `DecodeError`, which names the field that does not fit."""
    return cast("T", _decode(kind, value, getattr(kind, "__name__", "value")))


def _decode(kind: Any, value: Any, place: str) -> Any:
    if kind is Any or kind is object:
        return value
    try:
        if kind in _CONVERSIONS:
            accepted, convert = _CONVERSIONS[kind]
            if type(value) in accepted:
                return convert(value)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            return kind(value)
        elif hasattr(kind, "model_validate"):
            return kind.model_validate(value)
    except (ValueError, ArithmeticError) as error:
        raise DecodeError(f"`{place}` does not fit: {error}") from None
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _first_that_fits(inner, value, place)
    if origin is Literal and value in inner:
        return value
    if isinstance(value, list):
        if origin is tuple and inner and ... not in inner:
            if len(inner) == len(value):
                return tuple(_decode(*pair, place) for pair in zip(inner, value, strict=True))
        elif origin in (list, Sequence, tuple):
            item = inner[0] if inner else Any
            items = [_decode(item, it, f"{place}[{n}]") for n, it in enumerate(value)]
            return tuple(items) if origin is tuple else items
    if isinstance(value, dict):
        if origin in (dict, Mapping):
            item = inner[1] if inner else Any
            return {key: _decode(item, it, f"{place}.{key}") for key, it in value.items()}
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return _record(kind, value, place)
    raise DecodeError(f"`{place}` is {value!r:.80}, which is no {getattr(kind, '__name__', kind)}")


def _first_that_fits(kinds: tuple[Any, ...], value: Any, place: str) -> Any:
    if value is None and types.NoneType in kinds:
        return None
    misfits = []
    for kind in kinds:
        try:
            return _decode(kind, value, place)
        except DecodeError as misfit:
            misfits.append(misfit)
    raise misfits[0]


def _record(kind: type, value: dict[str, Any], place: str) -> Any:
    found = {}
    for name, hint, is_period, is_required in _fields(kind):
        if name in value:
            found[name] = _decode(hint, value[name], f"{place}.{name}")
        elif is_period and isinstance(milliseconds := value.get(f"{name}_ms"), int):
            found[name] = timedelta(milliseconds=min(milliseconds, 10**16))
        elif is_required and types.NoneType in typing.get_args(hint):
            found[name] = None
        elif is_required:
            raise DecodeError(f"`{place}.{name}` is missing")
    return kind(**found)


@functools.lru_cache(maxsize=256)
def _fields(kind: Any) -> list[tuple[str, Any, bool, bool]]:
    hints = typing.get_type_hints(kind)
    return [
        (
            field.name,
            hints[field.name],
            hints[field.name] in (timedelta, timedelta | None),
            field.default is field.default_factory is dataclasses.MISSING,
        )
        for field in dataclasses.fields(kind)
        if field.init
    ]
