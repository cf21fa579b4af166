"""What all streams share: a buffer, and reading that can be interrupted.

Invariant: an item leaves the buffer only as the call that asked for it returns. The buffer is
filled by a task of its own, so a timeout, a cancellation or Ctrl-C loses nothing while it waits.
"""

from __future__ import annotations

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from ._api import Api, read_reply
from ._errors import Error, InvalidError
from ._frames import frame_of, require_pandas

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")
R = TypeVar("R")


class AsyncStream(Generic[T]):
    """Items that come one after another. It can be read on after it has raised an error."""

    _is_endless = False
    _is_dated = False

    def __init__(self, api: Api) -> None:
        self._api = api
        self._ready: deque[T | Error] = deque()
        self._errors: deque[Error] = deque()
        self._has_ended = False
        self._filling: asyncio.Task[None] | None = None

    async def _step(self) -> Sequence[T | Error]:
        """Some more items, or none after a while. It sets `_has_ended` with the last."""
        raise NotImplementedError

    async def _release(self) -> None:
        """Frees what the stream holds in NATS and in the broker."""

    def _note_end(self) -> None:
        """Called in the reader's thread when she has had the last item."""

    async def _fill(self) -> None:
        try:
            self._add(await self._step())
        except Error as error:
            self._add([error])

    def _add(self, items: Sequence[T | Error]) -> None:
        self._errors.extend(item for item in items if isinstance(item, Error))
        self._ready.extend(items)

    async def _wait(self, count: float, timeout: float | None) -> bool:
        """Waits for so many items or an error, and says whether the buffer has the last item."""
        clock = self._api.home.loop.time
        deadline = math.inf if timeout is None else clock() + timeout
        while len(self._ready) < count and not self._errors and not self._has_ended:
            if self._filling is None:
                self._filling = self._api.home.spawn(self._fill())
            filling = self._filling
            await asyncio.wait([filling], timeout=None if timeout is None else deadline - clock())
            if filling.done() and self._filling is filling:
                self._filling = None
                if not filling.cancelled():
                    filling.result()
            if clock() >= deadline:
                break
        return self._has_ended

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._ready:
            if await self._api.home.run(self._wait, 1, None) and not self._ready:
                self._note_end()
                raise StopAsyncIteration
        return self._pop()

    def _pop(self) -> T:
        item = self._ready[0]
        if isinstance(item, Error):
            raise self._remove(item)
        self._ready.popleft()
        return item

    def _remove(self, error: Error) -> Error:
        # Only single operations on a deque are safe while the loop's thread appends to it.
        before = [self._ready.popleft() for _ in range(self._ready.copy().index(error) + 1)]
        self._ready.extendleft(reversed(before[:-1]))
        self._errors.popleft()
        return error

    async def next(self, timeout: float | None = None) -> T:
        """The next item. Raises `TimeoutError` after so many seconds, and `EOFError` at the end."""
        has_ended = not self._ready and await self._api.home.run(self._wait, 1, timeout)
        if self._ready:
            return self._pop()
        if has_ended:
            self._note_end()
            raise EOFError("the stream has ended")
        raise TimeoutError(f"nothing came in {timeout} s")

    async def take(self, count: int | None = None, *, timeout: float | None = None) -> list[T]:
        """The next `count` items, or those that come in `timeout` seconds, or all that are left.

        If an error lies among them it is raised, and the next call gives the items.
        """
        return await self._take(count, timeout, lambda items: items)

    async def to_frame(
        self, count: int | None = None, *, timeout: float | None = None, flatten: bool = True
    ) -> pandas.DataFrame:
        """Like `take`, as a frame of the shape that `harken.to_frame` describes."""
        require_pandas()
        return await self._take(count, timeout, lambda it: frame_of(it, flatten, self._is_dated))

    async def _take(
        self, count: int | None, timeout: float | None, convert: Callable[[list[Any]], R]
    ) -> R:
        if count is None and timeout is None and self._is_endless:
            raise InvalidError(
                "this stream has no end: give a count or a timeout, or use `client.results`"
            )
        if count is not None and count < 0:
            raise InvalidError(f"cannot take {count} items")
        wanted = math.inf if count is None else count
        has_ended = await self._api.home.run(self._wait, wanted, timeout)
        items = list(itertools.islice(self._ready.copy(), count))
        for item in items:
            if isinstance(item, Error):
                raise self._remove(item)
        converted = convert(items)
        if has_ended and len(items) == len(self._ready):
            self._note_end()
        removed: list[Any] = []
        try:
            # No Python code runs in this call, so Ctrl-C comes before it or after it.
            removed.extend(map(deque.popleft, itertools.repeat(self._ready, len(items))))
        except KeyboardInterrupt:
            self._ready.extendleft(reversed(removed))
            raise
        return converted

    async def close(self) -> None:
        """Ends the stream. Dropping it does the same."""
        await self._api.home.run(self._close)

    async def _close(self) -> None:
        self._has_ended = True
        if self._filling is not None:
            self._filling.cancel()
        self._ready.clear()
        self._errors.clear()
        await self._release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Listing(AsyncStream[T]):
    """A verb whose reply has a list, and in `next` the `from` of the page that follows."""

    def __init__(self, api: Api, verb: str, key: str, kind: type[T], /, **filters: object) -> None:
        super().__init__(api)
        self._verb, self._key, self._kind, self._request = verb, key, kind, filters

    async def start(self) -> AsyncStream[T]:
        """Reads the first page, so that a refusal comes at once."""
        self._add(await self._step())
        return self

    async def _step(self) -> list[T]:
        page = await self._api.call(self._verb, **self._request)
        items = [read_reply(self._verb, self._kind, item) for item in page[self._key]]
        self._request["from"] = page.get("next")
        self._has_ended = page.get("next") is None
        return items
