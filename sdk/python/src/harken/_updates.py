"""A topic's provisional and exact results as one stream.

Invariant: every provisional result that is handed out gets one verdict, and every exact result is
handed out once and in order, as a verdict or by itself.
"""

import asyncio
import contextlib
import json
from typing import Any

from nats.aio.msg import Msg

from ._api import Api
from ._decode import decode
from ._encode import result_id
from ._errors import Error, InvalidError, UndeliveredError
from ._events import Match, Provisional, Update, Withdrawn
from ._ledger import Ledger
from ._link import Listener
from ._reader import Reader
from ._results import beginning
from ._stream import AsyncStream
from ._types import Progress, ResultId

# Paces the questions about progress, and gives fast results, which are not stored, time to come.
_GRACE = 0.5
_MESSAGES_AT_ONCE = 1000


class _Merger:
    def __init__(self, api: Api, name: str, capacity: int) -> None:
        self.exact = Reader(api, name)
        if not self.exact.is_own:
            raise InvalidError("only a subscription's owner gets its provisional results")
        self._api, self._name, self._capacity = api, name.rpartition(".")[2], capacity
        self._live = Listener(f"provisional.{api.owner}.{self._name}")
        self._ledger = Ledger()
        # One that waits until the exact results that it speaks of have been read.
        self._report: Progress | None = None
        self._reading: asyncio.Task[list[Match | Error]] | None = None
        self._asking: asyncio.Task[Progress | None] | None = None

    async def start(self, from_start: bool, after: ResultId | str | None) -> list[Update | Error]:
        first = await self.exact.start(beginning(from_start, after), is_live=True)
        try:
            # NATS takes this before the request below.
            self._live = await self._api.link.listen(self._live.subject)
            progress = await self._api.ask("progress", Progress, name=self._name)
        except BaseException:
            await self.release()
            raise
        if not from_start:
            self._ledger.note_read(progress.last if after is None else result_id(after))
        self._ledger.settle(progress)
        return [self._take_exact(item) for item in first]

    async def release(self) -> None:
        for task in filter(None, (self._reading, self._asking)):
            task.cancel()
        await self.exact.release()
        await self._api.link.unlisten(self._live)

    async def step(self) -> list[Update | Error]:
        spawn = self._api.home.spawn
        self._reading = self._reading or spawn(self.exact.step())
        if self._asking is None and self._report is None and self._ledger:
            self._asking = spawn(self._ask_progress())
        heard = spawn(self._live.has_messages.wait())
        tasks: list[asyncio.Task[Any] | None] = [heard, self._reading, self._asking]
        try:
            await asyncio.wait(filter(None, tasks), return_when=asyncio.FIRST_COMPLETED)
        finally:
            heard.cancel()
        if self._asking is not None and self._asking.done():
            self._report, self._asking = self._asking.result(), None
        updates = self._take_provisional()
        if self._reading.done():
            reading, self._reading = self._reading, None
            updates += map(self._take_exact, reading.result())
        return updates + self._settle()

    async def _ask_progress(self) -> Progress | None:
        progress = None
        with contextlib.suppress(Error):
            progress = await self._api.ask("progress", Progress, name=self._name)
        await asyncio.sleep(_GRACE)
        return progress

    def _settle(self) -> list[Update | Error]:
        """Withdraws what the report has passed, unless a fast result of it may be unread."""
        report = self._report
        if report is None or not self._ledger.has_read(report):
            return []
        is_beyond = self._ledger.is_beyond((report.epoch, report.position))
        if not is_beyond and self.exact.live.has_messages.is_set():
            return []
        self._report = None
        return [Withdrawn(number, "refuted") for number in self._ledger.settle(report)]

    def _take_exact(self, item: Match | Error) -> Update | Error:
        if isinstance(item, Match | UndeliveredError):
            self._ledger.note_read(item.id)
        else:
            # The result that the report waits for may be among the lost.
            self._report = None
        return self._ledger.judge(item) if isinstance(item, Match) else item

    def _take_provisional(self) -> list[Update | Error]:
        updates: list[Update | Error] = []
        for _ in range(_MESSAGES_AT_ONCE):
            if (message := self._live.take()) is None:
                break
            # No broker wrote a message that cannot be read.
            with contextlib.suppress(LookupError, ValueError, RecursionError):
                updates += self._read(message)
            if len(self._ledger) > self._capacity:
                updates.append(Withdrawn(self._ledger.close_oldest(), "forgotten"))
        return updates

    def _read(self, message: Msg) -> list[Provisional]:
        headers = message.headers or {}
        epoch, position = map(int, headers["Harken-Position"].split("-"))
        timestamp, seen = headers["Harken-Time"], float(headers["Harken-Seen"])
        ranges = json.loads(headers.get("Harken-Bounds", "{}"))
        bounds = decode(dict[str, tuple[float | None, float | None]], ranges)
        columns = headers.get("Harken-Key")
        key = None if columns is None else decode(list[str], json.loads(columns))
        data = decode(dict[str, Any], json.loads(message.data))
        number = self._ledger.enter((epoch, position), timestamp, key, data)
        return [] if number is None else [Provisional(number, timestamp, data, seen, bounds)]


class Updates(AsyncStream[Update]):
    _is_endless = True

    def __init__(self, api: Api, name: str, capacity: int) -> None:
        super().__init__(api)
        self._merger = _Merger(api, name, capacity)
        api.home.when_dropped(self, self._merger.release)

    async def start(self, from_start: bool, after: ResultId | str | None) -> None:
        self._add(await self._merger.start(from_start, after))

    async def _step(self) -> list[Update | Error]:
        return await self._merger.step()

    async def _release(self) -> None:
        await self._merger.release()

    def __repr__(self) -> str:
        return f"<updates of {self._merger.exact.topic}>"
