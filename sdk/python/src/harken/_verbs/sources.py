"""Sources, which all owners share, and publishing on them."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from .._encode import Period, milliseconds, milliseconds_or_never, texts
from .._publisher import AsyncPublisher
from .._types import SourceInfo
from . import Verbs

if TYPE_CHECKING:
    import pandas


class Sources(Verbs):
    def publisher(self, *, batch: int = 1000) -> AsyncPublisher:
        """A publisher that gathers up to `batch` events into a message."""
        return AsyncPublisher(self._api, batch)

    async def publish(
        self, subject: str, event: object, *, headers: Mapping[str, str] | None = None
    ) -> None:
        """Publishes one event, and waits until it is stored. A `publisher` is much faster."""
        async with self.publisher() as publisher:
            await publisher.publish(subject, event, headers=headers)

    async def publish_many(
        self, subject: str, events: Iterable[object] | AsyncIterable[object] | pandas.DataFrame
    ) -> int:
        """Publishes some events, or the rows of a frame. Gives their number once all are stored."""
        async with self.publisher() as publisher:
            await publisher.publish_many(subject, events)
        return publisher.acknowledged

    async def add_source(
        self,
        subject: str,
        *,
        time: str | None = None,
        lateness: Period | None = None,
        idle: Period | None = None,
        max_skew: Period | None = None,
        format: str | None = None,
        reading: Mapping[str, object] | None = None,
        annotators: Sequence[str] = (),
        annotator_timeout: Period | None = None,
    ) -> SourceInfo:
        """Captures a subject, or follows the stream that owns it. The very same again is no error.

        Args:
            time: The field that holds an event's time. Without it, that is its arrival.
            lateness: How far an event may lie behind the newest and still be put in order.
            idle: After how much silence it holds no clock back: a minute, or `math.inf` for never.
            max_skew: How far past its arrival an event may be dated: an hour.
            format: Reads its payloads as `csv`, `syslog` or the like, instead of as JSON.
            reading: Other reading flags, such as `tz` and `time_format`.
            annotators: Those that each payload goes through, in order.
            annotator_timeout: How long a document waits for one: five minutes.
        """
        return await self._api.ask(
            "add_source",
            SourceInfo,
            subject=subject,
            time=time,
            lateness_ms=milliseconds(lateness),
            idle_ms=milliseconds_or_never(idle),
            max_skew_ms=milliseconds(max_skew),
            reading={**(reading or {}), **({"format": format} if format else {})},
            annotators=texts(annotators),
            annotator_timeout_ms=milliseconds(annotator_timeout),
        )

    async def declare(self, subject: str) -> SourceInfo:
        """The source that captures a subject, declared now if the broker has its own server."""
        return await self._api.ask("declare", SourceInfo, subject=subject)

    async def remove_source(self, subject: str) -> None:
        """Stops reading the source with exactly this subject."""
        await self._api.call("remove_source", subject=subject)

    async def sources(self) -> list[SourceInfo]:
        """All sources, by subject."""
        return await self._api.ask_list("sources", "sources", SourceInfo)
