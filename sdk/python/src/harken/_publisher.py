"""Publishing: a task gathers events into messages, sends them and counts the acknowledgements.

Invariant: events leave in the order given, and the first failure ends the publisher, so that no
later call can hide it. An event is queued in the caller's thread, with no visit to the loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections import deque
from collections.abc import AsyncIterable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nats.aio.msg import Msg

from ._api import Api, Unfinished, passes
from ._batch import Origin, Queued, in_header, queued, size, take_batch
from ._encode import object_as_json
from ._errors import Error, ForbiddenError, InvalidError, PublishError
from ._frames import each_row
from ._link import BrokenError, NoRespondersError, SilenceError
from ._loop import wait_for
from ._subjects import is_literal, matches

if TYPE_CHECKING:
    import pandas

# Larger messages gain no speed, and delay their first event.
_BATCH_BYTES = 256 << 10
# How long an event waits for company.
_LINGER = 0.002
_QUEUED_EVENTS = 2048
_UNACKNOWLEDGED_MESSAGES = 64
_ACK_TIMEOUT = 10.0
_REMEMBERED_SUBJECTS = 4096
_STORE_IS_FULL = "NATS's store is full"
_JETSTREAM_ERRORS = {
    10002: _STORE_IS_FULL,
    10023: _STORE_IS_FULL,
    10054: f"{_STORE_IS_FULL}, so the broker has closed its log, "
    "or the message is too large for the stream that owns the subject",
}


class _Sender(Unfinished):
    def __init__(self, api: Api, batch: int) -> None:
        self.queue: deque[Queued] = deque()
        self.acknowledged = 0
        self.is_sending = False
        self._api, self._batch = api, batch
        self._failure: PublishError | None = None
        self._unacknowledged: deque[tuple[str, int, asyncio.Future[Msg]]] = deque()
        self._has_told = False
        self._taken = 0
        self._moved = asyncio.Event()
        self._hurry = asyncio.Event()

    def check(self) -> None:
        if self._failure is not None:
            self._has_told = True
            raise PublishError(*self._failure.args)
        self._api.link.require_open()

    def wake(self) -> None:
        if self.queue and not self.is_sending and self._failure is None:
            self.is_sending = True
            self._api.unfinished.add(self)
            self._api.home.spawn(self._send_all())

    async def _send_all(self) -> None:
        link = self._api.link
        try:
            while self.queue and self._failure is None:
                if len(self.queue) < self._batch:
                    await wait_for(self._hurry, _LINGER)
                self._hurry.clear()
                goal = self._taken + len(self.queue)
                while self._taken < goal:
                    while len(self._unacknowledged) >= _UNACKNOWLEDGED_MESSAGES:
                        await self._next_move()
                    session = await link.connected(_ACK_TIMEOUT)
                    if self._failure is not None:
                        return
                    batch = take_batch(self.queue, self._batch, min(_BATCH_BYTES, link.max_payload))
                    self._taken += batch.events
                    headers = batch.headers or None
                    ack = await session.request(batch.subject, batch.payload, headers, _ACK_TIMEOUT)
                    self._unacknowledged.append((batch.subject, batch.events, ack))
                    ack.add_done_callback(self._settle)
                    self._moved.set()
        except Error as error:
            self._fail(self.queue[0].subject, str(error))
        finally:
            self.is_sending = False
        # Another thread may have added one while it still saw `is_sending`.
        self.wake()

    def _settle(self, _: object) -> None:
        while self._unacknowledged and self._unacknowledged[0][2].done():
            subject, events, ack = self._unacknowledged.popleft()
            if problem := self._problem_with(ack):
                self._fail(subject, problem)
            elif self._failure is None:
                self.acknowledged += events
        self._moved.set()

    def _problem_with(self, ack: asyncio.Future[Msg]) -> str | None:
        try:
            answer = json.loads(ack.result().data)
            if error := answer.get("error"):
                return _JETSTREAM_ERRORS.get(error.get("err_code"), str(error.get("description")))
            if answer["stream"] == "HARKEN_LOG" and not answer.get("duplicate"):
                self._api.published = answer["seq"]
            return None
        except NoRespondersError:
            return "no source captures it (see `harken source add`), or JetStream is down"
        except SilenceError:
            return f"no acknowledgement came in {_ACK_TIMEOUT:.0f} s"
        except BrokenError:
            return "the connection to NATS was lost"
        except Error as error:
            return str(error)
        except (ValueError, LookupError, AttributeError):
            return "what answered is not JetStream"

    def _fail(self, subject: str, reason: str) -> None:
        if self._failure is None:
            stored = self.acknowledged
            message = f"cannot publish on `{subject}`, after {stored} acknowledged events: {reason}"
            self._failure = PublishError(message, subject, stored)
        self._moved.set()

    async def _next_move(self) -> None:
        self._moved.clear()
        await self._moved.wait()

    async def make_room(self) -> None:
        self.wake()
        while len(self.queue) >= _QUEUED_EVENTS:
            self.check()
            self._hurry.set()
            await self._next_move()

    async def flush(self) -> int:
        goal = self._taken + len(self.queue)
        self.wake()
        while self.acknowledged < goal:
            self.check()
            if self.queue:
                self._hurry.set()
            await self._next_move()
        return self.acknowledged

    async def finish(self) -> None:
        if not self._has_told:
            await self.flush()


class _Sources:
    """The subjects that are known to have a source."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.subjects: set[str] = set()
        self._patterns: set[str] = set()

    async def require(self, subject: str) -> None:
        if not isinstance(subject, str) or not is_literal(subject):
            raise InvalidError(f"{subject!r} is not a subject that can be published on")
        if len(self.subjects) >= _REMEMBERED_SUBJECTS:
            self.subjects, self._patterns = set(), set()
        if not any(matches(pattern, subject) for pattern in self._patterns.copy()):
            try:
                source = (await self._api.call("declare", subject=subject))["subject"]
                self._patterns |= {source} - {subject}
            except ForbiddenError:
                # With no name it is a plain publisher, which NATS alone can judge.
                if self._api.owner != "default":
                    raise
            except Error as error:
                # The log takes events while the broker is down. If it does not, the flush says so.
                if not passes(error):
                    raise
        self.subjects.add(subject)


class AsyncPublisher:
    """Publishes events, many to a message.

    A call returns once its event is queued, and waits while the queue is full. Only `flush`, or
    the end of a `with` block, says that events are stored. It does not retry: the first failure
    ends it with a `PublishError`.
    """

    def __init__(self, api: Api, batch: int) -> None:
        if batch < 1:
            raise InvalidError("a batch has at least one event")
        self._api = api
        self._sender = _Sender(api, batch)
        self._sources = _Sources(api)

    @property
    def acknowledged(self) -> int:
        """How many events it has stored so far."""
        return self._sender.acknowledged

    async def publish(
        self,
        subject: str,
        event: object,
        *,
        headers: Mapping[str, str] | None = None,
        origin: Origin | None = None,
    ) -> None:
        """Queues an event: a mapping, a dataclass, a row of a frame, or `bytes` of JSON.

        One with `headers` goes in a message of its own. NATS drops a message whose `Nats-Msg-Id` it
        has seen in the last two minutes.
        """
        payload = event if isinstance(event, bytes) else object_as_json("an event", event)
        await self._queue(queued(subject, payload, headers, origin))

    async def publish_many(
        self, subject: str, events: Iterable[object] | AsyncIterable[object] | pandas.DataFrame
    ) -> None:
        """Queues each of some events, or each row of a frame."""
        async for event in each_row(events):
            await self.publish(subject, event)

    async def publish_document(
        self, subject: str, file: str | os.PathLike[str], content: bytes | None = None
    ) -> None:
        """Queues a file as it is, for its source's format or annotator.

        With `content`, `file` is only its name.
        """
        payload = _read(file) if content is None else content
        headers = {"Harken-File": in_header(os.fspath(file))}
        await self._queue(Queued(subject, payload, headers, None, is_line=False))

    async def flush(self) -> int:
        """Waits until all queued events are stored, and gives how many it has stored in all."""
        return await self._api.home.run(self._sender.flush)

    async def _queue(self, event: Queued) -> None:
        sender, home = self._sender, self._api.home
        sender.check()
        if size(event) > (limit := self._api.link.max_payload):
            raise InvalidError(f"the event has {size(event)} bytes, and NATS takes {limit}")
        if event.subject not in self._sources.subjects:
            await self._sources.require(event.subject)
        if len(sender.queue) >= _QUEUED_EVENTS:
            await home.run(sender.make_room)
        sender.queue.append(event)
        if sender.is_sending:
            return
        if home.is_here():
            sender.wake()
        else:
            home.soon(sender.wake)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A failure here must not hide what ended the block.
        with contextlib.suppress(Error) if kind else contextlib.nullcontext():
            await self.flush()


def _read(file: str | os.PathLike[str]) -> bytes:
    return Path(file).read_bytes()
