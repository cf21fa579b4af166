"""The blocking client. Each method is that of its async twin, run by `drive`, with its types."""

from __future__ import annotations

import atexit
import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from ._api import Api
from ._client import AsyncClient, connect_async
from ._events import Envelope, Match
from ._job import AsyncEnvelopes
from ._loop import background, drive
from ._publisher import AsyncPublisher
from ._results import AsyncResults
from ._stream import AsyncStream

if TYPE_CHECKING:
    import pandas

    from ._types import Diagnostic

A = TypeVar("A")
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


def _giving(
    wrap: Callable[[A], R], method: Callable[Concatenate[Any, P], Coroutine[Any, Any, A]]
) -> Callable[Concatenate[Any, P], R]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return wrap(drive(method(self._twin, *args, **kwargs)))

    if isinstance(wrap, type):
        _show_as_giving(blocking, wrap)
    return blocking


def _show_as_giving(function: Any, kind: type) -> None:
    """Or `help` would name the async class."""
    function.__signature__ = inspect.signature(function).replace(return_annotation=kind)


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Any, P], R]:
    return _giving(lambda outcome: outcome, method)


def _streaming(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncStream[T]]],
) -> Callable[Concatenate[Any, P], Stream[T]]:
    return _giving(Stream, method)


class Stream(Generic[T]):
    """Items that come one after another. It can be read on after an error, and after Ctrl-C."""

    def __init__(self, twin: AsyncStream[T]) -> None:
        self._twin = twin

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return drive(self._twin.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def next(self, timeout: float | None = None) -> T:
        """The next item. Raises `TimeoutError` after so many seconds, and `EOFError` at the end."""
        return drive(self._twin.next(timeout))

    def take(self, count: int | None = None, *, timeout: float | None = None) -> list[T]:
        """The next `count` items, or those that come in `timeout` seconds, or all that are left."""
        return drive(self._twin.take(count, timeout=timeout))

    def to_frame(
        self, count: int | None = None, *, timeout: float | None = None, flatten: bool = True
    ) -> pandas.DataFrame:
        """Like `take`, as a frame of the shape that `harken.to_frame` describes."""
        return drive(self._twin.to_frame(count, timeout=timeout, flatten=flatten))

    close = _blocking(AsyncStream.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._twin)


class _Shown(Generic[T]):
    """An attribute of the twin."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> T:
        shown: Any = self if instance is None else getattr(instance._twin, self._name)
        return shown  # type: ignore[no-any-return]


class Results(Stream[Match]):
    __doc__ = AsyncResults.__doc__

    topic: _Shown[str] = _Shown()
    warnings: _Shown[list[Diagnostic]] = _Shown()


class Envelopes(Stream[Envelope]):
    __doc__ = AsyncEnvelopes.__doc__

    warnings: _Shown[list[Diagnostic]] = _Shown()
    progress: _Shown[tuple[int, int]] = _Shown()
    count: _Shown[int] = _Shown()
    losses: _Shown[list[str]] = _Shown()
    remarks: _Shown[list[str]] = _Shown()


class Publisher:
    __doc__ = AsyncPublisher.__doc__

    def __init__(self, twin: AsyncPublisher) -> None:
        self._twin = twin

    acknowledged: _Shown[int] = _Shown()
    publish = _blocking(AsyncPublisher.publish)
    publish_many = _blocking(AsyncPublisher.publish_many)
    publish_document = _blocking(AsyncPublisher.publish_document)
    flush = _blocking(AsyncPublisher.flush)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        drive(self._twin.__aexit__(kind))


class Client:
    """A connection to a broker, acting for one owner. `connect` makes it. Threads may share it."""

    def __init__(self, twin: AsyncClient) -> None:
        self._twin = twin
        _open.add(twin._api)

    owner: _Shown[str] = _Shown()
    status = _blocking(AsyncClient.status)
    ping = _blocking(AsyncClient.ping)
    request = _blocking(AsyncClient.request)
    close = _blocking(AsyncClient.close)

    subscribe = _blocking(AsyncClient.subscribe)
    watch = _giving(Results, AsyncClient.watch)
    edit = _blocking(AsyncClient.edit)
    apply = _blocking(AsyncClient.apply)
    unsubscribe = _blocking(AsyncClient.unsubscribe)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    share = _blocking(AsyncClient.share)
    unshare = _blocking(AsyncClient.unshare)
    subscription = _blocking(AsyncClient.subscription)
    subscriptions = _streaming(AsyncClient.subscriptions)
    all_subscriptions = _streaming(AsyncClient.all_subscriptions)
    progress = _blocking(AsyncClient.progress)
    tail = _giving(Results, AsyncClient.tail)
    results = _giving(Results, AsyncClient.results)
    updates = _streaming(AsyncClient.updates)

    publish = _blocking(AsyncClient.publish)
    publish_many = _blocking(AsyncClient.publish_many)
    add_source = _blocking(AsyncClient.add_source)
    declare = _blocking(AsyncClient.declare)
    remove_source = _blocking(AsyncClient.remove_source)
    sources = _blocking(AsyncClient.sources)

    put_table = _blocking(AsyncClient.put_table)
    set_row = _blocking(AsyncClient.set_row)
    remove_row = _blocking(AsyncClient.remove_row)
    remove_table = _blocking(AsyncClient.remove_table)
    tables = _blocking(AsyncClient.tables)
    models = _blocking(AsyncClient.models)
    model = _blocking(AsyncClient.model)
    remove_model = _blocking(AsyncClient.remove_model)

    query = _giving(Envelopes, AsyncClient.query)
    count = _blocking(AsyncClient.count)
    export = _giving(Envelopes, AsyncClient.export)
    import_events = _blocking(AsyncClient.import_events)
    trace = _blocking(AsyncClient.trace)
    archive = _blocking(AsyncClient.archive)
    flush_archive = _blocking(AsyncClient.flush_archive)
    retain = _blocking(AsyncClient.retain)

    top = _blocking(AsyncClient.top)
    top_all = _blocking(AsyncClient.top_all)
    set_quota = _blocking(AsyncClient.set_quota)
    remove_quota = _blocking(AsyncClient.remove_quota)
    quotas = _blocking(AsyncClient.quotas)
    apply_policy = _blocking(AsyncClient.apply_policy)
    remove_policy = _blocking(AsyncClient.remove_policy)
    policy = _blocking(AsyncClient.policy)
    explain_policy = _blocking(AsyncClient.explain_policy)
    add_user = _blocking(AsyncClient.add_user)
    reset_password = _blocking(AsyncClient.reset_password)
    remove_user = _blocking(AsyncClient.remove_user)
    users = _blocking(AsyncClient.users)
    audit = _blocking(AsyncClient.audit)
    audit_entries = _streaming(AsyncClient.audit_entries)
    ask_gateway = _blocking(AsyncClient.ask_gateway)

    add_project = _blocking(AsyncClient.add_project)
    edit_project = _blocking(AsyncClient.edit_project)
    close_project = _blocking(AsyncClient.close_project)
    remove_project = _blocking(AsyncClient.remove_project)
    project = _blocking(AsyncClient.project)
    projects = _blocking(AsyncClient.projects)
    recommend = _blocking(AsyncClient.recommend)

    profile = _blocking(AsyncClient.profile)
    set_profile = _blocking(AsyncClient.set_profile)
    inbox = _blocking(AsyncClient.inbox)
    open_item = _blocking(AsyncClient.open_item)
    dismiss_item = _blocking(AsyncClient.dismiss_item)
    reset_inbox = _blocking(AsyncClient.reset_inbox)

    whoami = _blocking(AsyncClient.whoami)
    check = _blocking(AsyncClient.check)
    why = _blocking(AsyncClient.why)
    search = _blocking(AsyncClient.search)
    graph = _blocking(AsyncClient.graph)
    latest = _giving(Results, AsyncClient.latest)
    rejects = _streaming(AsyncClient.rejects)

    similar = _streaming(AsyncClient.similar)
    opt_in = _blocking(AsyncClient.opt_in)
    opt_out = _blocking(AsyncClient.opt_out)
    collaboration = _blocking(AsyncClient.collaboration)
    link_notices = _giving(Results, AsyncClient.link_notices)

    def publisher(self, *, batch: int = 1000) -> Publisher:
        """A publisher that gathers up to `batch` events into a message."""
        return Publisher(self._twin.publisher(batch=batch))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._twin)


def _connecting(opening: Callable[P, Coroutine[Any, Any, AsyncClient]]) -> Callable[P, Client]:
    @functools.wraps(opening, assigned=("__doc__",))
    def connect(*args: P.args, **kwargs: P.kwargs) -> Client:
        return Client(drive(background().run(opening, *args, **kwargs)))

    _show_as_giving(connect, Client)
    return connect


connect = _connecting(connect_async)

_open: weakref.WeakSet[Api] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Queued events are sent, and backtests ended, though the program did not close its clients."""
    with contextlib.ExitStack() as closing:
        for api in list(_open):
            closing.callback(drive, AsyncClient(api).close())
