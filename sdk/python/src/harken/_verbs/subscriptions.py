"""Making, changing, listing and reading subscriptions."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from .._encode import Moment, Period, milliseconds, optional_timestamp
from .._errors import NotFoundError
from .._events import Update
from .._results import AsyncResults, beginning
from .._stream import AsyncStream, Listing
from .._types import Applied, Delivery, Progress, ResultId, Subscribed, SubscriptionInfo
from .._updates import Updates
from .._upload import Text, name_of, upload_text
from . import Verbs

_CATCH_UP = 10.0


class Subscriptions(Verbs):
    async def subscribe(
        self,
        name: str,
        query: str,
        parameters: Mapping[str, object] | None = None,
        *,
        delivery: Delivery | None = None,
        batch: Period | None = None,
        fresh: Period | None = None,
        priority: int | None = None,
        since: Moment | None = None,
        origin: str | None = None,
    ) -> Subscribed:
        """Makes a subscription, which lives in the broker until it is removed.

        When this returns, the next event is matched. Making the very same one again is no error.

        Args:
            parameters: The value of each `$name`, which is never read as query text.
            delivery: `durable`, the default, or `fast`.
            batch: Gathers results for this long into one message.
            fresh: Asks for results within this long even under overload; see `updates`.
            priority: Among fresh subscriptions, a higher one is shed later.
            since: First delivers the results of the history from this time on.
            origin: What diagnostics call the query's text.
        """
        settings = _settings(parameters, delivery, batch, fresh, priority, since, origin)
        return await self._api.ask("subscribe", Subscribed, name=name, query=query, **settings)

    async def watch(
        self,
        name: str,
        query: str,
        parameters: Mapping[str, object] | None = None,
        *,
        delivery: Delivery | None = None,
        batch: Period | None = None,
        fresh: Period | None = None,
        priority: int | None = None,
        since: Moment | None = None,
        origin: str | None = None,
    ) -> AsyncResults:
        """Does what `subscribe` does, and reads all the results from that moment on."""
        settings = _settings(parameters, delivery, batch, fresh, priority, since, origin)
        results = await self.tail(name)
        try:
            made = await self._api.ask("subscribe", Subscribed, name=name, query=query, **settings)
        except BaseException:
            await results.close()
            raise
        results.warnings = made.warnings
        return results

    async def edit(
        self,
        name: str,
        query: str,
        parameters: Mapping[str, object] | None = None,
        *,
        delivery: Delivery | None = None,
        batch: Period | None = None,
        fresh: Period | None = None,
        priority: int | None = None,
        origin: str | None = None,
    ) -> Subscribed:
        """Replaces a subscription's query. Settings that are not given stay; 0 turns one off."""
        settings = _settings(parameters, delivery, batch, fresh, priority, None, origin)
        return await self._api.ask("edit", Subscribed, name=name, query=query, **settings)

    async def apply(
        self,
        script: Text,
        parameters: Mapping[str, object] | None = None,
        *,
        delivery: Delivery | None = None,
        batch: Period | None = None,
        fresh: Period | None = None,
        priority: int | None = None,
        since: Moment | None = None,
        origin: str | None = None,
    ) -> Applied:
        """Adds or replaces all the subscriptions and declarations of a script, or none.

        A string is the script itself; a file is a `Path`, or open. The rest is as in `subscribe`.
        """
        origin = origin or name_of(script)
        settings = _settings(parameters, delivery, batch, fresh, priority, since, origin)
        parts = await upload_text(self._api, script)
        return await self._api.ask("apply", Applied, parts=parts, **settings)

    async def unsubscribe(self, name: str) -> None:
        """Removes a subscription. This is refused while others read its topic."""
        await self._api.call("unsubscribe", name=name)

    async def pause(self, name: str) -> None:
        """Stops a subscription until it is resumed, and drops its state."""
        await self._api.call("pause", name=name)

    async def resume(self, name: str) -> None:
        """Starts a paused subscription again, as if it were new."""
        await self._api.call("resume", name=name)

    async def share(self, name: str, owner: str) -> None:
        """Lets another owner list and show a subscription's definition, but not its results."""
        await self._api.call("share", name=name, **{"with": owner})

    async def unshare(self, name: str, owner: str) -> None:
        """Takes back a `share`."""
        await self._api.call("unshare", name=name, **{"with": owner})

    async def subscription(self, name: str) -> SubscriptionInfo:
        """One subscription, with its state and cost. Another owner's is `owner.name`."""
        return await self._api.ask("show", SubscriptionInfo, name=name)

    async def subscriptions(self) -> AsyncStream[SubscriptionInfo]:
        """The owner's subscriptions and those shared with her, fetched a page at a time."""
        return await Listing(self._api, "list", "subscriptions", SubscriptionInfo).start()

    async def all_subscriptions(self) -> AsyncStream[SubscriptionInfo]:
        """Those of all owners. Under a policy it is for admins."""
        return await Listing(self._api, "list_all", "subscriptions", SubscriptionInfo).start()

    async def progress(self, name: str) -> Progress:
        """How far a subscription's exact results have come."""
        return await self._api.ask("progress", Progress, name=name)

    async def tail(
        self, name: str, *, from_start: bool = False, after: ResultId | str | None = None
    ) -> AsyncResults:
        """Reads a subscription's results from now on, from the oldest stored, or after an id.

        The subscription need not exist yet, or any longer. Another owner's is `owner.name`, whose
        stored results are asked for four times a second.
        """
        results = AsyncResults(self._api, name)
        await self._api.home.run(results._start, beginning(from_start, after), True, None)
        return results

    async def results(self, name: str, *, after: ResultId | str | None = None) -> AsyncResults:
        """Reads a subscription's stored results, and then ends.

        For the owner's own, it first waits up to 10 s until the engine has matched all that this
        client has published. If she has no such subscription, none of its results is stored and
        `after` is not given, it raises `NotFoundError`.
        """
        results, position = AsyncResults(self._api, name), beginning(after is None, after)
        newest = None if "." in name else await self._api.home.run(self._caught_up, name)
        is_empty = await self._api.home.run(results._start, position, False, newest)
        if is_empty and after is None and "." not in name:
            # This raises for a mistyped name.
            await self.subscription(name)
        return results

    async def _caught_up(self, name: str) -> ResultId | None:
        goal, begun = self._api.published, time.monotonic()
        # A topic outlives its subscription.
        with contextlib.suppress(NotFoundError):
            while True:
                progress, waited = await self.progress(name), time.monotonic() - begun
                if progress.position >= goal or waited > _CATCH_UP:
                    return progress.last
                await asyncio.sleep(0.01 + waited / 10)
        return None

    async def updates(
        self,
        name: str,
        *,
        from_start: bool = False,
        after: ResultId | str | None = None,
        capacity: int = 100_000,
    ) -> AsyncStream[Update]:
        """Reads a fresh subscription's provisional and exact results as one stream.

        When more than `capacity` provisional results await a verdict, the oldest is forgotten.
        """
        updates = Updates(self._api, name, max(capacity, 0))
        await self._api.home.run(updates.start, from_start, after)
        return updates


def _settings(
    parameters: Mapping[str, object] | None,
    delivery: Delivery | None,
    batch: Period | None,
    fresh: Period | None,
    priority: int | None,
    since: Moment | None,
    origin: str | None,
) -> dict[str, object]:
    return {
        "parameters": parameters,
        "delivery": delivery,
        "batch_ms": milliseconds(batch),
        "fresh_ms": milliseconds(fresh),
        "priority": priority,
        "since": optional_timestamp(since),
        "origin": origin,
    }
