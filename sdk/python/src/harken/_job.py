"""Pulls what a job in the broker gives, page by page.

Invariant: a job lives as long as its handle here, however slowly that is read. A page that is lost
on the way ends it with an error, and is never skipped.
"""

import asyncio
import contextlib
import json
import sys
import warnings
from typing import Any

from ._api import Api, Unfinished, read_reply
from ._errors import Error, LossWarning, UnansweredError
from ._events import Envelope
from ._reader import skip_space
from ._stream import AsyncStream
from ._types import Diagnostic, Json

# Well within the time after which the broker takes a silent client for gone.
_KEEP_INTERVAL = 4.0
_CANCEL_TIMEOUT = 2.0
_DECODER = json.JSONDecoder()


class Job(Unfinished):
    def __init__(self, api: Api, started: Json) -> None:
        self._api, self._name = api, started["job"]
        self.warnings = read_reply("query", list[Diagnostic], started.get("warnings", []))
        self.last: Json = {}
        # The beginning of a value that a later page completes.
        self._unread = ""
        self._is_broken = False
        self._keeper = api.home.spawn(self._keep())
        api.unfinished.add(self)

    @staticmethod
    async def start(api: Api, verb: str, /, **fields: object) -> "Job":
        """Must run on the loop."""
        return Job(api, await api.call(verb, **fields))

    @property
    def is_finished(self) -> bool:
        return bool(self.last.get("finished"))

    async def _keep(self) -> None:
        while not self._api.link.is_closed:
            await asyncio.sleep(_KEEP_INTERVAL)
            with contextlib.suppress(Error):
                await self._api.call("keep", job=self._name)

    async def next_page(self) -> list[Any]:
        self._api.link.require_open()
        if self._is_broken:
            raise UnansweredError("no answer to `fetch`: an earlier page was lost")
        self._is_broken = True
        try:
            page = await self._api.call("fetch", job=self._name)
            values = self._parse(page.pop("text", ""), page.get("finished", False))
        except Error:
            self._api.home.spawn(self.finish())
            raise
        self.last, self._is_broken = page, False
        if self.is_finished:
            self._keeper.cancel()
        return values

    def _parse(self, more: str, is_last: bool) -> list[Any]:
        text, at, values = self._unread + more, 0, []
        while (at := skip_space(text, at)) < len(text):
            try:
                value, at = _DECODER.raw_decode(text, at)
            except ValueError as error:
                if is_last:
                    raise UnansweredError(f"no answer to `fetch`: {error}") from None
                break
            values.append(value)
        self._unread = text[at:]
        return values

    async def finish(self) -> None:
        """Ends the work in the broker, which would otherwise go on for some seconds."""
        if self._keeper.cancel() and not self.is_finished:
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(_CANCEL_TIMEOUT):
                    await self._api.call("cancel", job=self._name)


class AsyncEnvelopes(AsyncStream[Envelope]):
    """The results of a backtest, or the events of an export. Closing it ends the broker's work."""

    _is_dated = True

    def __init__(self, api: Api, job: Job) -> None:
        super().__init__(api)
        self._job = job
        self._has_warned = False
        api.home.when_dropped(self, job.finish)

    @staticmethod
    async def _start(api: Api, verb: str, /, **fields: object) -> "AsyncEnvelopes":
        return AsyncEnvelopes(api, await Job.start(api, verb, **fields))

    @property
    def warnings(self) -> list[Diagnostic]:
        """What is legal in the query but probably not meant."""
        return self._job.warnings

    @property
    def progress(self) -> tuple[int, int]:
        """How many rows of the archive have been read, and how many there are to read."""
        return self._job.last.get("done", 0), self._job.last.get("total", 0)

    @property
    def count(self) -> int:
        """How many the broker has found so far, which may be more than have been read here."""
        return int(self._job.last.get("count", 0))

    @property
    def losses(self) -> list[str]:
        """At the end: why results may be missing. Each is also issued as a `LossWarning`."""
        return list(self._job.last.get("losses", []))

    @property
    def remarks(self) -> list[str]:
        """At the end: what else is worth knowing, such as a subject that had no events."""
        return list(self._job.last.get("remarks", []))

    async def _step(self) -> list[Envelope]:
        page = await self._job.next_page()
        self._has_ended = self._job.is_finished
        return [
            Envelope(it["subject"], it["time"], it["data"], it.get("headers", ())) for it in page
        ]

    def _note_end(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            for loss in self.losses:
                warnings.warn(loss, LossWarning, stacklevel=_depth_of_caller())

    async def _release(self) -> None:
        await self._job.finish()

    def __repr__(self) -> str:
        done, total = self.progress
        return f"<envelopes: {self.count} found in {done} of {total} rows>"


def _depth_of_caller() -> int:
    depth, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("harken."):
        depth, frame = depth + 1, frame.f_back
    return depth
