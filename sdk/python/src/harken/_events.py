"""Results and events, as streams give them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypeVar

from ._decode import decode
from ._encode import Moment, timestamp
from ._types import Json, ResultId

T = TypeVar("T")


class Dated:
    """JSON with a time. `it["price"]` is short for `it.data["price"]`."""

    timestamp: str
    """The time in RFC 3339, to the nanosecond."""
    data: Json

    @property
    def time(self) -> datetime:
        """The time, to the microsecond."""
        return datetime.fromisoformat(self.timestamp)

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def __contains__(self, field: str) -> bool:
        return field in self.data

    def get(self, field: str, default: Any = None) -> Any:
        """A field of the data, or `default` if it is missing."""
        return self.data.get(field, default)

    def into(self, kind: type[T]) -> T:
        """The data as a dataclass or a pydantic model. Raises `DecodeError`."""
        return decode(kind, self.data)


@dataclass(frozen=True)
class Match(Dated):
    """One result. `suppressed` counts those that a throttle dropped before it."""

    id: ResultId
    timestamp: str
    data: Json
    suppressed: int = 0


@dataclass(init=False)
class Envelope(Dated):
    """An event or a result of the archive, with its subject."""

    subject: str
    timestamp: str
    data: Json
    headers: list[tuple[str, str]]

    def __init__(
        self,
        subject: str,
        time: Moment,
        data: Json,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    ) -> None:
        self.subject, self.timestamp, self.data = subject, timestamp(time), data
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        self.headers = [(name, value) for name, value in pairs]


@dataclass(frozen=True)
class Provisional(Dated):
    """A result from the head of the log. One verdict will name its `number`.

    `seen` is the share of its input that it rests on, and `bounds` has the least and the most that
    each estimated column is likely to be.
    """

    number: int
    timestamp: str
    data: Json
    seen: float
    bounds: dict[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class Confirmed:
    """The provisional result with this number was right."""

    number: int
    result: Match


@dataclass(frozen=True)
class Corrected:
    """This takes the place of the provisional result with this number."""

    number: int
    result: Match


@dataclass(frozen=True)
class Withdrawn:
    """The provisional result with this number no longer stands.

    It is `refuted` if the exact results have passed it, and `forgotten` if too many awaited a
    verdict. If a forgotten one was right, it comes again as `Exact`.
    """

    number: int
    reason: Literal["refuted", "forgotten"]


@dataclass(frozen=True)
class Exact:
    """An exact result for which no provisional one stands."""

    result: Match


Update: TypeAlias = Provisional | Confirmed | Corrected | Withdrawn | Exact
