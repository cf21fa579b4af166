"""The provisional results that await their verdict.

Invariant: each that is entered leaves exactly once. It holds fingerprints and no data.
"""

import hashlib
import json
from collections import OrderedDict
from typing import Any, NamedTuple

from ._events import Confirmed, Corrected, Exact, Match
from ._types import Json, Progress, ResultId

Place = tuple[int, int]
"""An epoch, and a position in the log."""


class _Entry(NamedTuple):
    place: Place
    timestamp: str
    prints: tuple[bytes, ...]


class Ledger:
    def __init__(self) -> None:
        self._open: OrderedDict[int, _Entry] = OrderedDict()
        self._by_print: dict[bytes, list[int]] = {}
        # Those of the newest provisional result. They change only with the query.
        self._key: list[str] | None = None
        self._entered = 0
        # The newest exact result that has been read, or that came before the reading began.
        self._newest: ResultId | None = None
        self._settled = Progress(epoch=0, position=0)

    def __len__(self) -> int:
        return len(self._open)

    def note_read(self, id: ResultId | None) -> None:
        if id is not None and (self._newest is None or id > self._newest):
            self._newest = id

    def has_read(self, progress: Progress) -> bool:
        """Whether every stored result that it speaks of has been read."""
        last = progress.last
        return last is None or (self._newest is not None and self._newest >= last)

    def is_beyond(self, place: Place) -> bool:
        """Whether a result has been read that a later entry of the log released."""
        return self._newest is not None and (self._newest.epoch, self._newest.sequence) > place

    def enter(self, place: Place, timestamp: str, key: list[str] | None, data: Json) -> int | None:
        """Gives its number, unless exact results have overtaken it."""
        epoch, position = place
        if self.is_beyond((epoch, position - 1)) or _is_passed(self._settled, place, timestamp):
            return None
        self._key = key
        entry = _Entry(place, timestamp, self._fingerprints(timestamp, data))
        self._entered += 1
        self._open[self._entered] = entry
        for fingerprint in entry.prints:
            self._by_print.setdefault(fingerprint, []).append(self._entered)
        return self._entered

    def judge(self, exact: Match) -> Confirmed | Corrected | Exact:
        """Closes the oldest result that equals this one, or else the oldest with its key."""
        prints = self._fingerprints(exact.timestamp, exact.data) if self._open else ()
        for is_by_key, fingerprint in enumerate(prints):
            if numbers := self._by_print.get(fingerprint):
                number = self._close(numbers[0])
                return Corrected(number, exact) if is_by_key else Confirmed(number, exact)
        return Exact(exact)

    def settle(self, progress: Progress) -> list[int]:
        """Closes those that the exact results have passed, and gives their numbers."""
        self._settled = progress
        passed = [n for n, it in self._open.items() if _is_passed(progress, it.place, it.timestamp)]
        return [self._close(number) for number in passed]

    def close_oldest(self) -> int:
        return self._close(next(iter(self._open)))

    def _close(self, number: int) -> int:
        for fingerprint in self._open.pop(number).prints:
            self._by_print[fingerprint].remove(number)
            if not self._by_print[fingerprint]:
                del self._by_print[fingerprint]
        return number

    def _fingerprints(self, timestamp: str, data: Json) -> tuple[bytes, ...]:
        """Of the time with all the data, and then with the key columns if there is a key."""
        whole = _fingerprint(["whole", timestamp, data])
        if self._key is None:
            return (whole,)
        return whole, _fingerprint(["key", timestamp, [data.get(name) for name in self._key]])


def _is_passed(progress: Progress, place: Place, timestamp: str) -> bool:
    epoch, position = place
    if epoch != progress.epoch:
        return epoch < progress.epoch
    # The broker writes times in UTC with no trailing zeros, so without the zone they sort as text.
    limit = progress.unsettled
    is_before = limit is None or timestamp.removesuffix("Z") < limit.removesuffix("Z")
    return position <= progress.position and is_before


def _fingerprint(value: Any) -> bytes:
    text = json.dumps(_spelt_alike(value), sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def _spelt_alike(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelt_alike(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_spelt_alike(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
