"""A topic's results as a stream."""

from collections.abc import Sequence

from ._api import Api
from ._encode import result_id
from ._errors import Error, InvalidError, UndeliveredError
from ._events import Match
from ._reader import Reader
from ._stream import AsyncStream
from ._types import Diagnostic, ResultId


def beginning(from_start: bool, after: ResultId | str | None) -> object:
    """The `from` of the first `read`."""
    if after is None:
        return "start" if from_start else "end"
    if from_start:
        raise InvalidError("give `from_start` or `after`, and not both")
    return {"after": str(result_id(after))}


class AsyncResults(AsyncStream[Match]):
    """The results of a topic, each durable one once and in order.

    It waits through restarts of NATS and of the broker. Closing it leaves the subscription.
    """

    _is_dated = True

    def __init__(self, api: Api, name: str) -> None:
        super().__init__(api)
        self._reader = Reader(api, name)
        self._enough: ResultId | None = None
        self.topic = self._reader.topic
        """The subject that is read."""
        self.warnings: list[Diagnostic] = []
        """Those about the query, if `watch` made this."""
        api.home.when_dropped(self, self._reader.release)

    async def _start(self, position: object, is_live: bool, enough: ResultId | None) -> bool:
        """Says whether nothing is stored from `position` on.

        One that is not live ends when it has caught up, or has read the result `enough`.
        """
        self._is_endless, self._enough = is_live, enough
        first = await self._reader.start(position, is_live)
        self._add(self._noting_the_end(first))
        return not first and not self._reader.is_behind

    def _end_with(self, items: Sequence[Match | Error]) -> None:
        self._add(items)
        self._has_ended = True

    async def _step(self) -> Sequence[Match | Error]:
        return self._noting_the_end(await self._reader.step())

    def _noting_the_end(self, items: list[Match | Error]) -> list[Match | Error]:
        if not self._is_endless:
            last = items[-1] if items else None
            newest = last.id if isinstance(last, Match | UndeliveredError) else None
            has_enough = newest is not None and self._enough is not None and newest >= self._enough
            self._has_ended = has_enough or not self._reader.is_behind
        return items

    async def _release(self) -> None:
        await self._reader.release()

    def __repr__(self) -> str:
        return f"<results of {self.topic}>"
