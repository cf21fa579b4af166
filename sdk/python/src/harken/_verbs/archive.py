"""The past: backtests, traces, imports and exports."""

from __future__ import annotations

import json
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._api import read_reply
from .._encode import (
    Moment,
    Period,
    milliseconds_or_never,
    object_as_json,
    optional_timestamp,
    result_id,
    to_json,
)
from .._errors import InvalidError, UnansweredError
from .._events import Envelope
from .._frames import each_row
from .._job import AsyncEnvelopes, Job
from .._types import Imported, ResultId, Shelf, Trace
from .._upload import Text, Upload, name_of, upload_text
from . import Verbs

if TYPE_CHECKING:
    import pandas

# A longer query is uploaded.
_INLINE_CHARACTERS = 4 << 10
_LINE_BYTES = 16 << 20


class Archive(Verbs):
    async def query(
        self,
        query: Text,
        parameters: Mapping[str, object] | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        origin: str | None = None,
    ) -> AsyncEnvelopes:
        """A backtest: one query or a script, run over all that has been published or imported.

        `since` and `until` choose results by their time; earlier events still count for them.
        """
        return await self._backtest(query, parameters, since, until, origin, count=False)

    async def count(
        self,
        query: Text,
        parameters: Mapping[str, object] | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        origin: str | None = None,
    ) -> int:
        """How many results `query` would give. None of them is sent."""
        async with await self._backtest(query, parameters, since, until, origin, count=True) as job:
            await job.take()
            return job.count

    async def _backtest(
        self,
        query: Text,
        parameters: Mapping[str, object] | None,
        since: Moment | None,
        until: Moment | None,
        origin: str | None,
        count: bool,
    ) -> AsyncEnvelopes:
        is_inline = isinstance(query, str) and len(query) <= _INLINE_CHARACTERS
        return await self._api.home.run(
            AsyncEnvelopes._start,
            self._api,
            "query",
            since=optional_timestamp(since),
            until=optional_timestamp(until),
            query=query if is_inline else None,
            parts=None if is_inline else await upload_text(self._api, query),
            parameters=parameters,
            origin=origin or name_of(query),
            count=count,
        )

    async def export(
        self, *subjects: str, since: Moment | None = None, until: Moment | None = None
    ) -> AsyncEnvelopes:
        """Reads past events or results in the order of their times; with no subject, all events."""
        return await self._api.home.run(
            AsyncEnvelopes._start,
            self._api,
            "export",
            subjects=subjects,
            since=optional_timestamp(since),
            until=optional_timestamp(until),
        )

    async def import_events(
        self,
        events: Iterable[object] | AsyncIterable[object] | pandas.DataFrame,
        *,
        subject: str | None = None,
        time: str = "time",
        again: bool = False,
    ) -> Imported:
        """Puts events straight into the archive, all or none. No live subscription sees them.

        Args:
            events: `Envelope`s or, with `subject`, plain events or a frame. In any order.
            time: The field of a plain event that holds its time.
            again: Takes them even if an earlier import had the very same.
        """
        upload, number = Upload(self._api), 0
        async for event in each_row(events):
            number += 1
            try:
                line = _import_line(event, subject, time)
            except InvalidError as error:
                raise InvalidError(f"event {number}: {error}") from None
            await upload.write(line)
        return await self._api.ask("import", Imported, parts=await upload.finish(), again=again)

    async def trace(self, id: ResultId | str) -> Trace:
        """The events behind a result, through every topic between."""
        return read_reply("trace", Trace, await self._api.home.run(self._trace, result_id(id)))

    async def _trace(self, id: ResultId) -> Any:
        job = await Job.start(self._api, "trace", id=id)
        try:
            while not job.is_finished:
                if page := await job.next_page():
                    return page[0]
        finally:
            self._api.home.spawn(job.finish())
        raise UnansweredError("no answer to `trace`: the job gave nothing")

    async def archive(self) -> list[Shelf]:
        """What the archive's files hold, by kind and source."""
        return await self._api.ask_list("archive", "shelves", Shelf)

    async def flush_archive(self) -> None:
        """Writes all that has been published to the archive's files, for those who read them."""
        await self._api.call("flush")

    async def retain(self, source: str, period: Period | None) -> None:
        """Sets how long the archive keeps a source's events, those that it has too.

        `math.inf` is for ever, and `None` is as long as the broker's settings say.
        """
        await self._api.call("retain", subject=source, retain_ms=milliseconds_or_never(period))


def _import_line(event: object, subject: str | None, time: str) -> bytes:
    if not isinstance(event, Envelope):
        if subject is None:
            raise InvalidError("it is no `Envelope`, so the import needs a `subject`")
        data = json.loads(object_as_json("it", event))
        if data.get(time) is None:
            raise InvalidError(f"it has no `{time}`; name the field of its time with `time=`")
        event = Envelope(subject, data[time], data)
    fields = {"subject": subject or event.subject, "time": event.timestamp, "data": event.data}
    line = to_json("it", {**fields, "headers": event.headers} if event.headers else fields)
    if len(line) > _LINE_BYTES:
        raise InvalidError(f"it has {len(line)} bytes, and an import takes {_LINE_BYTES}")
    return line + b"\n"
