"""How one body of async code serves both clients.

Whatever touches a socket or a timer goes through `Home.run`. For the async client that is a plain
`await`. For the blocking one it hands the work to a background loop and blocks, so the coroutine
around it never suspends, and `drive` can run it in the caller's thread. The caller's generators,
files and frames are therefore read where she made them, Ctrl-C interrupts them as usual, and it
does not matter whether her thread runs a loop of its own.
"""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar, cast

from ._errors import ClosedError, InvalidError

P = ParamSpec("P")
T = TypeVar("T")

# On Windows, and after `_thread.interrupt_main`, Ctrl-C does not end the wait for a lock.
_INTERRUPTIBLE_EVERY = 0.2


class Home:
    """The event loop that a connection lives on."""

    def __init__(self, loop: asyncio.AbstractEventLoop, thread: int) -> None:
        self.loop = loop
        self._thread = thread
        self._process = os.getpid()
        self._tasks: set[asyncio.Task[Any]] = set()

    @staticmethod
    def current() -> "Home":
        return Home(asyncio.get_running_loop(), threading.get_ident())

    def is_here(self) -> bool:
        return threading.get_ident() == self._thread and self.loop.is_running()

    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    async def run(
        self, work: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if self.is_inherited():
            raise ClosedError("a client does not survive a fork; connect again in this process")
        if self.is_here():
            return await work(*args, **kwargs)
        if _background is None or self.loop is not _background.loop:
            raise InvalidError("an async client works only on the event loop that it was made on")
        return self._block(lambda: work(*args, **kwargs))

    def _block(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        # A bare lock, because Ctrl-C can leave a condition variable held, and the loop stuck on it.
        finished = threading.Lock()
        finished.acquire()
        started: list[asyncio.Task[T]] = []

        async def whole() -> T:
            # Inside the task, so that the caller gets the error if her arguments do not fit.
            return await work()

        def start() -> None:
            started.append(self.spawn(whole()))
            started[0].add_done_callback(lambda _: finished.release())

        try:
            self.loop.call_soon_threadsafe(start)
            while not finished.acquire(timeout=_INTERRUPTIBLE_EVERY):
                pass
        except BaseException:
            self.soon(lambda: started and started[0].cancel())
            raise
        return started.pop().result()

    def soon(self, action: Callable[[], object]) -> None:
        """Has the loop do it. Safe in any thread and in a finaliser."""
        if not self.is_inherited():
            with contextlib.suppress(RuntimeError):
                self.loop.call_soon_threadsafe(action)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that lives until it ends, and whose outcome nobody need ask for."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(heed)
        return task

    def when_dropped(self, handle: object, tidy: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """`tidy` must not refer to `handle`."""
        weakref.finalize(handle, self.soon, lambda: self.spawn(tidy())).atexit = False


def heed(future: asyncio.Future[Any]) -> None:
    """Keeps asyncio from logging a failure that nobody waits for any more."""
    if not future.cancelled():
        future.exception()


async def wait_for(event: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def drive(call: Coroutine[Any, Any, T]) -> T:
    """Runs a method of an async class for its blocking twin."""
    try:
        call.send(None)
    except StopIteration as end:
        return cast("T", end.value)
    finally:
        call.close()
    raise InvalidError("the blocking client cannot wait for an async iterable")


_background: Home | None = None
_starting = threading.Lock()


def background() -> Home:
    """The loop of all blocking clients, in a thread that does not keep the program alive."""
    global _background
    with _starting:
        if _background is None or _background.is_inherited():
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="harken", daemon=True)
            thread.start()
            _background = Home(loop, thread.ident or 0)
        return _background
