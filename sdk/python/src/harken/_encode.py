"""Python's values as the wire has them: JSON, RFC 3339 and milliseconds.

numpy and pandas are looked at only if the program has imported them.
"""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

from ._errors import InvalidError
from ._types import ResultId

Moment: TypeAlias = datetime | date | str | timedelta
"""A time; a `timedelta` is that long ago. One without a zone is in UTC."""
Period: TypeAlias = timedelta | float
"""A length of time; a number is in seconds."""

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def to_json(what: str, value: object) -> bytes:
    """One line of JSON. NaN, infinities, `NaT` and `NA` become null."""
    try:
        try:
            return _ENCODER.encode(value).encode()
        except (ValueError, TypeError):
            # The encoder does not ask about floats and keys, so those take a second pass.
            return _ENCODER.encode(_scrubbed(value)).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidError(f"{what} cannot be written as JSON: {error}") from None


def object_as_json(what: str, value: object) -> bytes:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    text = to_json(what, value)
    if text[:1] != b"{":
        raise InvalidError(f"{what} must be a mapping or a dataclass, not {type(value).__name__}")
    return text


def _scrubbed(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {_scrubbed(key): _scrubbed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item) for item in value]
    return _scrubbed(_plain(value))


def _plain(value: Any) -> object:
    """One step nearer to what JSON has."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Series):
            return value.to_dict()
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
    if isinstance(value, datetime):
        return _rfc_3339(value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(numpy, value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole else float(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, ResultId | UUID | PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(f"JSON has nothing for a value of type {type(value).__name__}")


def _from_numpy(numpy: Any, value: Any) -> object:
    if isinstance(value, numpy.ndarray):
        return list(value) if value.ndim else value[()]
    if isinstance(value, numpy.datetime64 | numpy.timedelta64) and numpy.isnat(value):
        return None
    if isinstance(value, numpy.datetime64):
        is_fine = numpy.datetime_data(value.dtype)[0] in ("ms", "us", "ns")
        return str(numpy.datetime_as_string(value, "ns" if is_fine else "s", "UTC"))
    if isinstance(value, numpy.timedelta64):
        return float(value / numpy.timedelta64(1, "s"))
    if isinstance(value, numpy.floating):
        # By its digits, or a float32's 0.1 would be 0.10000000149.
        return float(str(value))
    return value.item()


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)


def _rfc_3339(moment: datetime) -> str:
    in_utc = moment if moment.utcoffset() is None else moment.astimezone(UTC)
    return in_utc.isoformat().removesuffix("+00:00") + "Z"


def timestamp(moment: Moment) -> str:
    """In RFC 3339, with all the digits that it has."""
    if isinstance(moment, str):
        if _RFC_3339.fullmatch(moment):
            return moment
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            raise InvalidError(f"{moment!r} is not a time like 2026-03-01T09:30:00Z") from None
    elif isinstance(moment, timedelta):
        moment = datetime.now(UTC) - moment
    elif isinstance(moment, date) and not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    text = json.loads(to_json("the time", moment))
    if not isinstance(text, str) or not _RFC_3339.fullmatch(text):
        raise InvalidError(f"{moment!r} is not a time")
    return text


def optional_timestamp(moment: Moment | None) -> str | None:
    return None if moment is None else timestamp(moment)


def milliseconds(period: Period | None) -> int | None:
    """Rounds up, so that a short period is not taken for "off"."""
    if period is None:
        return None
    try:
        length = period if isinstance(period, timedelta) else timedelta(seconds=float(period))
    except (ValueError, TypeError, OverflowError):
        raise InvalidError(f"{period!r} is neither a timedelta nor seconds") from None
    if length < timedelta():
        raise InvalidError(f"a period cannot be negative, as {period!r} is")
    return -(-length // timedelta(milliseconds=1))


def milliseconds_or_never(period: Period | None) -> int | None:
    """For a setting where 0 means never, which callers spell `math.inf`."""
    if period is None:
        return None
    return 0 if period == math.inf else max(milliseconds(period) or 0, 1)


def texts(some: Iterable[str] | None) -> list[str] | None:
    """A string is one text, and not its letters."""
    return None if some is None else [some] if isinstance(some, str) else list(some)


def result_id(id: ResultId | str) -> ResultId:
    try:
        return ResultId.parse(str(id))
    except ValueError as error:
        raise InvalidError(str(error)) from None
