"""The connection to NATS: requests, subscriptions, and connecting again for as long as it lives.

nats-py's own reconnecting is off. It gives up for good at most errors that a server reports, and
after a break it sends what it had buffered, behind messages that were lost.

Invariant: each request's future ends, with a reply, a denial, a lost connection or its timeout.
"""

import asyncio
import contextlib
import itertools
import json
import random
import re
import secrets
from collections import deque
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client as Nats
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from ._errors import ClosedError, ConnectError, DeniedError, Error, LoginError
from ._loop import Home, heed, wait_for
from ._settings import Settings

_CONNECT_TIMEOUT = 3.0
_LONGEST_RECONNECT_DELAY = 1.0
# After the program has held the loop up, replies that came meanwhile are read before a timeout.
_LAST_CHANCE = 0.1
_HEARD_MESSAGES = 65_536
_HEARD_BYTES = 64 << 20
_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "((?:[^"\\]|\\.)*)"')


class NoRespondersError(Exception):
    """Nobody listens on the subject of a request."""


class SilenceError(Exception):
    """A request timed out."""


class BrokenError(Exception):
    """The connection broke while a request was out."""


class Listener:
    """The unread messages of a subject. When it is full it drops new ones, as NATS would."""

    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.has_messages = asyncio.Event()
        self._messages: deque[Msg] = deque()
        self._bytes = 0

    async def hear(self, message: Msg) -> None:
        if len(self._messages) < _HEARD_MESSAGES and self._bytes < _HEARD_BYTES:
            self._messages.append(message)
            self._bytes += len(message.data)
            self.has_messages.set()

    def take(self) -> Msg | None:
        if not self._messages:
            return None
        message = self._messages.popleft()
        self._bytes -= len(message.data)
        if not self._messages:
            self.has_messages.clear()
        return message


class _Session:
    """One TCP connection, and the requests that are out on it."""

    def __init__(self) -> None:
        self.nats = Nats()
        self.ended = asyncio.Event()
        self.problem: Exception | None = None
        self.subscriptions: dict[Listener, Subscription] = {}
        self._inbox = ""
        self._inbox_denial: DeniedError | None = None
        self._is_ready = False
        self._numbers = itertools.count()
        self._waiting: dict[str, tuple[str, asyncio.Future[Msg]]] = {}

    async def open(self, server: str, tls_name: str | None, settings: Settings) -> None:
        await self.nats.connect(
            server,
            name="harken",
            error_cb=self._note,
            closed_cb=self._end,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            ping_interval=settings.ping_every,  # type: ignore[arg-type]
            # With no limit of its own, `publish` never suspends, so messages keep their order.
            pending_size=0,
            tls_hostname=tls_name,
            **settings.options,
        )
        for prefix in settings.inboxes:
            self._inbox, self._inbox_denial = f"{prefix}.{secrets.token_hex(11)}.", None
            await self.nats.subscribe(self._inbox + "*", cb=self._answer)
            # nats-py's first ping can overtake the subscription.
            await self.nats.flush()
            await self.nats.flush()
            if self._inbox_denial is None:
                self._is_ready = True
                return
        raise self._inbox_denial or AssertionError

    @property
    def is_open(self) -> bool:
        return self.nats.is_connected and not self.ended.is_set()

    async def request(
        self, subject: str, payload: bytes, headers: dict[str, str] | None, timeout: float
    ) -> asyncio.Future[Msg]:
        loop, inbox = asyncio.get_running_loop(), f"{self._inbox}{next(self._numbers)}"
        reply: asyncio.Future[Msg] = loop.create_future()
        timer = loop.call_later(
            timeout, loop.call_later, _LAST_CHANCE, _fail, reply, SilenceError()
        )

        def forget(_: object) -> None:
            timer.cancel()
            del self._waiting[inbox]
            heed(reply)

        self._waiting[inbox] = subject, reply
        reply.add_done_callback(forget)
        try:
            await self.nats.publish(subject, payload, inbox, headers)
        except (nats.errors.Error, OSError):
            _fail(reply, BrokenError())
        return reply

    async def _answer(self, message: Msg) -> None:
        _, reply = self._waiting.get(message.subject, ("", None))
        if reply is None or reply.done():
            return
        if not message.data and (message.headers or {}).get("Status") == "503":
            reply.set_exception(NoRespondersError())
        else:
            reply.set_result(message)

    async def _note(self, problem: Exception) -> None:
        """The server complains on the connection, and to no request in particular."""
        self.problem = problem
        if isinstance(problem, nats.errors.UnexpectedEOF):
            self.ended.set()
        if not (violation := _VIOLATION.search(str(problem))):
            return
        # nats-py has put it in lower case.
        action, named = violation.groups()
        if action == "publish":
            for subject, reply in self._waiting.values():
                if json.dumps(subject, ensure_ascii=False)[1:-1].lower() == named:
                    _fail(reply, DeniedError(f"NATS does not let this user publish on `{subject}`"))
        elif named.endswith(self._inbox[-23:] + "*"):
            message = f"NATS does not let this user subscribe to `{self._inbox}*`"
            self._inbox_denial = DeniedError(message)
            if self._is_ready:
                self.ended.set()

    async def _end(self) -> None:
        self.ended.set()

    async def close(self, reason: Exception) -> None:
        self.ended.set()
        for _, reply in self._waiting.values():
            _fail(reply, self._inbox_denial or reason)
        # nats-py leaves these running if it cannot write its last bytes.
        for subscription in self.subscriptions.values():
            with contextlib.suppress(nats.errors.Error):
                await subscription.unsubscribe()
        with contextlib.suppress(nats.errors.Error, OSError):
            async with asyncio.timeout(1):
                await self.nats.close()


def _fail(reply: asyncio.Future[Msg], reason: Exception) -> None:
    if not reply.done():
        reply.set_exception(reason)


class Link:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = Home.current()
        self.max_payload = 0
        self.is_closed = False
        self._session: _Session | None = None
        self._changed = asyncio.Event()
        self._failure: Error | None = None
        self._listeners: set[Listener] = set()
        self._discovered: dict[str, str | None] = {}
        self._keeper: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._connect()
        self._keeper = self.home.spawn(self._keep_connected())

    async def _connect(self) -> None:
        servers = self._discovered | dict.fromkeys(self.settings.servers)
        failures: list[Error] = []
        for server in random.sample(list(servers), len(servers)):
            session = _Session()
            try:
                async with asyncio.timeout(_CONNECT_TIMEOUT):
                    await session.open(server, servers[server], self.settings)
                    while unheard := self._listeners - session.subscriptions.keys():
                        await _subscribe(session, unheard.pop())
            except BaseException as error:
                failure = self._explain(error, session.problem)
                await session.close(BrokenError())
                if not isinstance(error, Exception):
                    raise
                failures.append(failure)
            else:
                self._session, self._failure = session, None
                self.max_payload = session.nats.max_payload
                self._changed.set()
                return
        # A server that answers says more than one that is down.
        raise max(failures, key=lambda failure: type(failure) is not ConnectError)

    def _explain(self, error: BaseException, cause: Exception | None) -> Error:
        if isinstance(error, DeniedError):
            return error
        start = f"cannot connect to NATS at {self.settings.url}"
        if "authorization violation" in str(error).lower():
            return LoginError(f"{start}: authorization violation: the login is missing or wrong")
        reason = cause if isinstance(error, nats.errors.NoServersError) else error
        return ConnectError(f"{start}: {str(reason).removeprefix('nats: ') or 'timed out'}")

    async def _keep_connected(self) -> None:
        while (session := self._session) and not self.is_closed:
            # nats-py does not call back while it tries to write to a server that has frozen.
            while session.is_open:
                await wait_for(session.ended, 1)
            self._session = None
            host = urlsplit(self.settings.servers[0]).hostname
            self._discovered = {it.geturl(): host for it in session.nats.discovered_servers}
            await session.close(BrokenError())
            for attempt in itertools.count(1):
                try:
                    await self._connect()
                    break
                except Error as failure:
                    self._failure = failure
                if self.is_closed:
                    return
                await asyncio.sleep(min(attempt * 0.05, _LONGEST_RECONNECT_DELAY))

    def require_open(self) -> None:
        if self.is_closed:
            raise ClosedError("the client is closed")

    async def connected(self, patience: float) -> _Session:
        """Waits for a connection that has broken to be made again."""
        deadline = self.home.loop.time() + patience
        while self._session is None or not self._session.is_open:
            self.require_open()
            self._changed.clear()
            if not await wait_for(self._changed, deadline - self.home.loop.time()):
                failure = self._failure or self._explain(TimeoutError(), None)
                raise type(failure)(*failure.args)
        return self._session

    async def listen(self, subject: str) -> Listener:
        """NATS takes this before any request that is made afterwards."""
        listener = Listener(subject)
        self._listeners.add(listener)
        if self._session is not None:
            with contextlib.suppress(nats.errors.Error):
                await _subscribe(self._session, listener)
        return listener

    async def unlisten(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        if self._session and (subscription := self._session.subscriptions.pop(listener, None)):
            with contextlib.suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def close(self) -> None:
        self.is_closed = True
        session, self._session = self._session, None
        self._changed.set()
        if self._keeper is not None:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        # nats-py can swallow a cancellation, and so complete one more connection.
        for last in filter(None, (session, self._session)):
            await last.close(ClosedError("the client is closed"))
        self._session = None


async def _subscribe(session: _Session, listener: Listener) -> None:
    session.subscriptions[listener] = await session.nats.subscribe(
        listener.subject, cb=listener.hear
    )
