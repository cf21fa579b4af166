"""To and from pandas, which is imported only when a frame is asked for."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._errors import InvalidError
from ._events import Dated, Envelope, Match
from ._types import Json, ResultId

if TYPE_CHECKING:
    import pandas

_ROWS_AT_ONCE = 10_000


def require_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("frames need pandas: pip install 'harken-sdk[pandas]'") from None
    return pandas


def to_frame(items: Iterable[object], *, flatten: bool = True) -> pandas.DataFrame:
    """A row for each result, envelope or other reply.

    Results and envelopes are indexed by `time`, in UTC, or by `_time` if a field has that name.
    Their last column is `_id` or `_subject`. With `flatten`, the members of objects become columns
    with dotted names.
    """
    return frame_of(list(items), flatten, is_dated=False)


def frame_of(items: list[Any], flatten: bool, is_dated: bool) -> pandas.DataFrame:
    pd = require_pandas()
    rows = [_flat(_fields(item)) if flatten else _fields(item) for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _column(pd, [row.get(name) for row in rows]) for name in names}
    frame: pandas.DataFrame = pd.DataFrame(columns, index=range(len(rows)))
    if is_dated or (items and all(isinstance(item, Dated) for item in items)):
        times = pd.to_datetime([item.timestamp for item in items], utc=True, format="ISO8601")
        frame.index = times.as_unit("ns").rename("_time" if "time" in names else "time")
    if items and all(isinstance(item, Match) for item in items):
        frame[_unused("_id", names)] = [str(item.id) for item in items]
    if items and all(isinstance(item, Envelope) for item in items):
        frame[_unused("_subject", names)] = [item.subject for item in items]
    return frame


def _unused(name: str, taken: Mapping[str, None]) -> str:
    return _unused(f"_{name}", taken) if name in taken else name


def _fields(item: Any) -> Json:
    if isinstance(item, Dated):
        return item.data
    if not dataclasses.is_dataclass(type(item)):
        return dict(item)
    given = ((field.name, getattr(item, field.name)) for field in dataclasses.fields(item))
    ids = {name: str(it) for name, it in given if isinstance(it, ResultId)}
    return dataclasses.asdict(item) | ids


def _flat(row: Json) -> Json:
    flat = {}
    for name, value in row.items():
        if type(value) is dict and value:
            flat.update({f"{name}.{inner}": it for inner, it in _flat(value).items()})
        else:
            flat[name] = value
    return flat


def _column(pd: Any, values: list[Any]) -> Any:
    kinds = set(map(type, values))
    # With a gap, pandas would make floats of integers, and so change long ids.
    if kinds == {int, type(None)}:
        fits = all(value is None or -(2**63) <= value < 2**63 for value in values)
        return pd.Series(values, dtype="Int64" if fits else object)
    return pd.Series(values, dtype="boolean" if kinds == {bool, type(None)} else None)


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


async def each_row(rows: Any) -> AsyncIterator[Any]:
    """The rows of a frame, or the items of an iterable of either sort."""
    if isinstance(rows, AsyncIterable):
        async for row in rows:
            yield row
        return
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InvalidError(f"rows come as a frame or an iterable, not as {type(rows).__name__}")
    for row in _rows_of(rows) if is_frame(rows) else rows:
        yield row


def _rows_of(frame: Any) -> Iterator[Json]:
    """Named levels of the index are fields, and so is an unnamed one of times, as `time`."""
    pd = require_pandas()
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    names = [_name(label) for label in frame.columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InvalidError(f"the frame has two columns named `{twice}`")
    levels = {
        _name(label): level
        for level, label in enumerate(frame.index.names)
        if label is not None and _name(label) not in names
    }
    names = [*levels, *names]
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        columns = [part.index.get_level_values(level).to_series() for level in levels.values()]
        columns += [column for _, column in part.items()]
        for values in zip(*map(_values, columns), strict=True):
            yield dict(zip(names, values, strict=True))


def _name(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return ".".join(str(part) for part in parts if part != "")


def _values(column: Any) -> list[Any]:
    if column.dtype.kind == "f" and (width := getattr(column.dtype, "itemsize", 8)) < 8:
        # `tolist` would widen them, and invent digits.
        values = list(column.to_numpy(dtype=f"f{width}", na_value=0))
    else:
        values = column.tolist()
    gaps = column.isna().tolist()
    return [None if is_gap else value for value, is_gap in zip(values, gaps, strict=True)]
