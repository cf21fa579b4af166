"""Reading a topic: each stored result once and in order, whatever NATS drops on the way.

Invariant: every stored result up to `_cursor` has been given. A live message names the one before
it on its topic, so a gap shows at once, and is filled from the stored results. A lost last message
shows nothing, so a silent topic is asked about too. Nor does a move to another shard's stream, so
a live message is taken only from the stream that the last result came from.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from typing import Any

from nats.aio.msg import Msg

from ._api import Api, passes
from ._errors import Error, InvalidError, LaggedError, UnansweredError, UndeliveredError
from ._events import Match
from ._link import Listener
from ._loop import wait_for
from ._subjects import is_token
from ._types import Json, ResultId

_SILENCE = 1.0
# For another owner's topic, which NATS does not let this client hear.
_POLL = 0.25
# Places in other shards' streams are kept fresh, or retention would seem to have passed them.
_REFRESH = 5.0
# A cluster can lose a request or its answer with no connection breaking.
_PAGE_TIMEOUT = 45.0
_RETRY = 0.25
_RESULTS_AT_ONCE = 1000
_DECODER = json.JSONDecoder()


class Reader:
    def __init__(self, api: Api, name: str) -> None:
        owner, _, short = name.partition(".") if "." in name else (api.owner, "", name)
        if not is_token(owner) or not is_token(short):
            raise InvalidError(f"{name!r} cannot be a name, which is one token of a subject")
        self.topic = f"topics.{owner}.{short}"
        self.is_own = owner == api.owner
        self.is_behind = False
        """Whether stored results must be read before the next live one."""
        self.live = Listener(self.topic)
        self._api, self._name = api, name
        self._cursor: list[int] = []
        self._seen: list[int] = []
        self._shard = 0
        self._refreshed = 0.0

    async def start(self, position: object, is_live: bool) -> list[Match | Error]:
        if is_live and self.is_own:
            # NATS takes this before the request below, so nothing falls between the two.
            self.live = await self._api.link.listen(self.topic)
        try:
            return await self._read_page(position)
        except BaseException:
            await self.release()
            raise

    async def release(self) -> None:
        await self._api.link.unlisten(self.live)

    async def step(self) -> list[Match | Error]:
        self._api.link.require_open()
        if not self.is_behind:
            if await wait_for(self.live.has_messages, _SILENCE if self.is_own else _POLL):
                return self._take_live()
            self.is_behind = True
        try:
            return await self._read_page({"cursor": self._cursor})
        except Error as error:
            await asyncio.sleep(_RETRY)
            return [] if passes(error) else [error]

    def _take_live(self) -> list[Match | Error]:
        taken: list[Match | Error] = []
        while not self.is_behind and len(taken) < _RESULTS_AT_ONCE:
            if (message := self.live.take()) is None:
                break
            # No broker wrote a message that cannot be read.
            try:
                taken += self._receive(message)
            except (LookupError, ValueError, TypeError, RecursionError):
                continue
        return taken

    def _receive(self, message: Msg) -> list[Match | Error]:
        headers = message.headers or {}
        first = ResultId.parse(headers["Harken-Id"])
        sequence = None
        # A fast result has neither header, as it was never stored.
        if "Nats-Sequence" in headers and "Nats-Last-Sequence" in headers:
            sequence, previous = int(headers["Nats-Sequence"]), int(headers["Nats-Last-Sequence"])
            is_known = first.shard < len(self._cursor)
            if is_known and sequence <= self._cursor[first.shard]:
                return []
            is_stale = len(self._cursor) > 1 and time.monotonic() - self._refreshed > _REFRESH
            is_elsewhere = not is_known or first.shard != self._shard
            if is_stale or is_elsewhere or previous > self._cursor[first.shard]:
                self.is_behind = True
                return []
        times = (headers.get("Harken-Times") or headers["Harken-Time"]).split(",")
        suppressed = int(headers.get("Harken-Suppressed", 0))
        lines = zip(times, _values(message.data.decode()), strict=True)
        results = [
            _result(
                ResultId(first.epoch, first.sequence, first.ordinal + line),
                timestamp,
                data,
                0 if line else suppressed,
                "Harken-Error" in headers,
            )
            for line, (timestamp, data) in enumerate(lines)
        ]
        if sequence is not None:
            self._cursor[first.shard] = sequence
        return results

    async def _read_page(self, position: object) -> list[Match | Error]:
        request = {"name": self._name, "from": position, "seen": self._seen or None}
        try:
            async with asyncio.timeout(_PAGE_TIMEOUT):
                page = await self._api.call("read", **request)
        except TimeoutError:
            raise UnansweredError("no answer to `read`: no page came") from None
        items: list[Match | Error] = []
        if page["expired"]:
            message = f"results of `{self.topic}` may have expired before they were read"
            items.append(LaggedError(message))
        items += map(stored_result, page["results"])
        if page["results"]:
            self._shard = ResultId.parse(page["results"][-1]["id"]).shard
        self._cursor, self._seen = page["cursor"], page.get("seen", [])
        self._refreshed, self.is_behind = time.monotonic(), page["more"]
        return items


def _values(text: str) -> Iterator[Any]:
    """JSON values in a row. One may hold line breaks, as its publisher wrote it."""
    at = 0
    while (at := skip_space(text, at)) < len(text):
        value, at = _DECODER.raw_decode(text, at)
        yield value


def skip_space(text: str, at: int) -> int:
    while at < len(text) and text[at] in " \t\r\n":
        at += 1
    return at


def stored_result(stored: Json) -> Match | Error:
    id = ResultId.parse(stored["id"])
    return _result(id, stored["time"], stored["data"], stored["suppressed"], stored["failed"])


def _result(
    id: ResultId, timestamp: str, data: Any, suppressed: int, failed: bool
) -> Match | Error:
    if failed:
        return UndeliveredError(f"result {id} was not delivered: {data['error']['message']}", id)
    return Match(id, timestamp, data, suppressed)
