"""Events on their way into messages."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ._errors import InvalidError

_HEADER_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_IN_A_VALUE = re.compile(r"[\r\n\ud800-\udfff]")
_BYTES_PER_LINE_NUMBER = 21


@dataclass(frozen=True)
class Origin:
    """Where an event was read, for its provenance: a file, its format such as `csv`, and a line."""

    file: str
    format: str
    line: int


class Queued(NamedTuple):
    subject: str
    payload: bytes
    headers: dict[str, str]
    line: int | None
    is_line: bool
    """Whether it can be a line among others, and harm none of them if it is bad."""


def queued(
    subject: str, payload: bytes, headers: Mapping[str, str] | None, origin: Origin | None
) -> Queued:
    is_line = not headers and payload[:1] == b"{" and payload[-1:] == b"}" and b"\n" not in payload
    checked = dict(headers or {})
    for name, value in checked.items():
        is_text = isinstance(name, str) and isinstance(value, str)
        if not is_text or not _HEADER_NAME.fullmatch(name) or _NOT_IN_A_VALUE.search(value):
            raise InvalidError(f"{name!r}: {value!r} cannot be a NATS header")
    if origin is None:
        return Queued(subject, payload, checked, None, is_line)
    if not 0 <= origin.line < 2**64:
        raise InvalidError(f"{origin.line} cannot be the number of a line")
    checked |= {
        "Harken-File": in_header(origin.file),
        "Harken-File-Format": in_header(origin.format),
    }
    return Queued(subject, payload, checked, int(origin.line), is_line)


def in_header(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text[:1024])


def size(event: Queued) -> int:
    """The most that it takes in a message of its own. NATS's limit counts headers too."""
    if not event.headers:
        return len(event.payload)
    pairs = sum(len(name) + len(value.encode()) + 4 for name, value in event.headers.items())
    return len(event.payload) + pairs + 12 + (0 if event.line is None else 64)


class Batch(NamedTuple):
    subject: str
    payload: bytes
    headers: dict[str, str]
    events: int


def take_batch(queue: deque[Queued], most_events: int, most_bytes: int) -> Batch:
    """Takes the first event, and those after it that can share its message."""
    first = queue.popleft()
    events, used = [first], size(first)
    per_event = 1 if first.line is None else 1 + _BYTES_PER_LINE_NUMBER
    while first.is_line and queue and len(events) < most_events:
        event = queue[0]
        used += len(event.payload) + per_event
        is_alike = event.subject == first.subject and event.headers == first.headers
        if not event.is_line or not is_alike or used > most_bytes:
            break
        events.append(queue.popleft())
    lines = [event.line for event in events if event.line is not None]
    headers = first.headers | {"Harken-Lines": _runs(lines)} if lines else first.headers
    payload = b"\n".join([event.payload for event in events])
    return Batch(first.subject, payload, headers, len(events))


def _runs(lines: list[int]) -> str:
    """As in `2-9,12`."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and runs[-1][1] + 1 == line:
            runs[-1][1] = line
        else:
            runs.append([line, line])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)
