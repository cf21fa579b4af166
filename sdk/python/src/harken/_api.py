"""Calls of the broker's API.

Invariant: no call hangs. A slow one is waited for only while the same broker still answers pings
over the same connection. One that reached no broker is made again while one stands by.
"""

import asyncio
import json
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from nats.aio.msg import Msg

from ._decode import decode
from ._encode import to_json
from ._errors import (
    ConnectError,
    DecodeError,
    Error,
    LoginError,
    NoBrokerError,
    RefusedError,
    UnansweredError,
    refusal,
)
from ._link import BrokenError, Link, NoRespondersError, SilenceError
from ._types import Diagnostic, Json

T = TypeVar("T")

_PING_INTERVAL = 1.0
_PING_TIMEOUT = 5.0
_TAKEOVER = 30.0
# Longer than the broker itself waits for its engine, so that its own refusal comes first.
_CALL_TIMEOUT = 660.0


class Api:
    """Held by a client and by all that it has made. The connection ends with the last of them."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.home = link.home
        self.owner = link.settings.owner
        self.published = 0
        """The place in the log of the last event that this client has stored."""
        self.unfinished: weakref.WeakSet[Unfinished] = weakref.WeakSet()
        self.home.when_dropped(self, link.close)

    async def call(self, verb: str, /, **fields: object) -> Json:
        """Fields that are `None` are left out."""
        request = {name: value for name, value in fields.items() if value is not None}
        return await self.send(verb, to_json("the request", request))

    async def ask(self, verb: str, kind: type[T], /, **fields: object) -> T:
        return read_reply(verb, kind, await self.call(verb, **fields))

    async def ask_list(self, verb: str, key: str, kind: type[T], /, **fields: object) -> list[T]:
        reply = await self.call(verb, **fields)
        return [read_reply(verb, kind, item) for item in reply[key]]

    async def send(self, verb: str, body: bytes) -> Json:
        return await self.home.run(self._through_takeover, lambda: self._watched(verb, body))

    async def ping(self) -> str:
        return str((await self.home.run(self._through_takeover, self._ping))["instance"])

    async def _through_takeover(self, attempt: Callable[[], Awaitable[Json]]) -> Json:
        begun = time.monotonic()
        while True:
            try:
                return await attempt()
            except NoBrokerError:
                if time.monotonic() - begun > _TAKEOVER or not await self._has_standby():
                    raise
            await asyncio.sleep(_PING_INTERVAL / 10)

    async def _has_standby(self) -> bool:
        try:
            await self._answer("standby", await self._request("standby", b"", _PING_INTERVAL))
        except Error:
            return False
        return True

    async def _ping(self) -> Json:
        try:
            return await self._answer("ping", await self._request("ping", b"", _PING_TIMEOUT))
        except UnansweredError:
            # While someone subscribes to `>`, NATS gives silence instead of "no responders".
            raise self._no_broker() from None

    async def _watched(self, verb: str, body: bytes) -> Json:
        reply = await self._request(verb, body, _CALL_TIMEOUT)
        watch: asyncio.Task[str] | None = None
        try:
            await asyncio.wait([reply], timeout=_PING_INTERVAL / 10)
            if not reply.done():
                watch = self.home.spawn(self._broker_lost())
                either: list[asyncio.Future[Any]] = [reply, watch]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not reply.done():
                    raise UnansweredError(f"no answer to `{verb}`: {watch.result()}")
            return await self._answer(verb, reply)
        finally:
            reply.cancel()
            if watch is not None:
                watch.cancel()

    async def _broker_lost(self) -> str:
        """Ends when the answer to a request that was sent just now can no longer come."""
        try:
            first = await self._ping()
            while True:
                await asyncio.sleep(_PING_INTERVAL)
                if (await self._ping())["instance"] != first["instance"]:
                    return "the broker restarted"
        except Error:
            return "the broker does not answer"

    async def _request(self, verb: str, body: bytes, timeout: float) -> asyncio.Future[Msg]:
        session = await self.link.connected(_PING_TIMEOUT)
        if len(body) > self.link.max_payload:
            message = f"the request has {len(body)} bytes, and NATS takes {self.link.max_payload}"
            raise RefusedError(message, "too_large")
        return await session.request(f"harken.api.{self.owner}.{verb}", body, None, timeout)

    async def _answer(self, verb: str, reply: asyncio.Future[Msg]) -> Json:
        try:
            message = await reply
            body = json.loads(message.data)
            if "Nats-Service-Error" in (message.headers or {}):
                error = body["error"]
                diagnostics = decode(list[Diagnostic], error.get("diagnostics", []))
                raise refusal(error["message"], error["code"], diagnostics)
            if isinstance(body, dict):
                return body
            reason = "the reply is not a JSON object"
        except NoRespondersError:
            raise self._no_broker() from None
        except SilenceError:
            reason = "timed out"
        except BrokenError:
            reason = "the connection to NATS was lost"
        except (ValueError, LookupError, TypeError) as error:
            reason = f"the reply cannot be read: {error}"
        raise UnansweredError(f"no answer to `{verb}`: {reason}")

    def _no_broker(self) -> NoBrokerError:
        url = self.link.settings.url
        advice = f"start one with `harken serve --nats {url}`"
        return NoBrokerError(f"no harken broker answers at {url}; {advice}")

    async def close(self) -> None:
        try:
            ends = [work.finish() for work in list(self.unfinished)]
            for outcome in await asyncio.gather(*ends, return_exceptions=True):
                if outcome is not None:
                    raise outcome
        finally:
            await self.link.close()


class Unfinished:
    """Work that a client sees to before it closes."""

    async def finish(self) -> None:
        raise NotImplementedError


def read_reply(verb: str, kind: type[T], reply: Any) -> T:
    try:
        return decode(kind, reply)
    except DecodeError as error:
        raise UnansweredError(f"the reply to `{verb}` cannot be read: {error}") from None


def passes(error: Error) -> bool:
    """Whether waiting can mend this."""
    if isinstance(error, RefusedError):
        return error.code == "unavailable"
    is_absence = isinstance(error, NoBrokerError | UnansweredError | ConnectError)
    return is_absence and not isinstance(error, LoginError)
