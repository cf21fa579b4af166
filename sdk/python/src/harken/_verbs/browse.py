"""Questions for an editor or a console, which stay quick however much the broker holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .._encode import Moment, optional_timestamp
from .._errors import InvalidError
from .._reader import stored_result
from .._results import AsyncResults
from .._stream import AsyncStream, Listing
from .._types import Diagnostic, SubscriptionInfo
from .._upload import Text, read_text
from . import Verbs


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Whether a policy is in force, and whether the owner may do everything."""

    owner: str
    policy: bool
    admin: bool


@dataclass(frozen=True, kw_only=True)
class Problem(Diagnostic):
    """A diagnostic, and how many characters it covers."""

    length: int


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What a statement is, what it reads, and whether the broker has one of its name."""

    owner: str
    name: str
    kind: str
    tier: str | None = None
    sources: list[str] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    views: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    runs: str | None = None
    exists: bool = False
    plan: Any = None


@dataclass(frozen=True, kw_only=True)
class Checked:
    """The first statements of a text that compile, and its first errors and warnings."""

    statements: list[Outline]
    errors: list[Problem]
    warnings: list[Problem]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Which tests of a query an event passes. `note` says what could not be taken into account."""

    text: str
    detail: Any
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Found:
    """Some subscriptions, with long queries cut short, and how many fit in all."""

    subscriptions: list[SubscriptionInfo]
    total: int


@dataclass(frozen=True, kw_only=True)
class Graph:
    """What subscriptions read, and whether there are `more`."""

    subscriptions: list[Outline]
    more: bool


@dataclass(frozen=True, kw_only=True)
class Reject:
    """Input that could not be used. `text` is its beginning."""

    subject: str
    time: datetime
    reason: str
    text: str
    bytes: int


class Browsing(Verbs):
    async def whoami(self) -> Standing:
        """Whether a policy is in force, and whether it limits this owner."""
        return await self._api.ask("whoami", Standing)

    async def check(
        self,
        query: Text,
        parameters: Mapping[str, object] | None = None,
        *,
        name: str | None = None,
    ) -> Checked:
        """Compiles a query or a script, and keeps nothing. A bad one is an answer, and no error."""
        text = read_text(query)
        return await self._api.ask("check", Checked, query=text, parameters=parameters, name=name)

    async def why(
        self,
        event: object,
        *,
        name: str | None = None,
        query: str | None = None,
        parameters: Mapping[str, object] | None = None,
        subject: str | None = None,
        at: Moment | None = None,
    ) -> list[Verdict]:
        """Which tests an event would pass: of the subscription `name`, or of each in a `query`."""
        if name is None and query is None:
            raise InvalidError("give the `name` of a subscription, or a `query`")
        return await self._api.ask_list(
            "why",
            "verdicts",
            Verdict,
            event=event,
            name=name,
            query=query,
            parameters=parameters,
            subject=subject,
            time=optional_timestamp(at),
        )

    async def search(
        self,
        text: str = "",
        *,
        tier: str | None = None,
        skip: int = 0,
        limit: int = 50,
        all_owners: bool = False,
    ) -> Found:
        """The subscriptions whose name or query holds each word of `text`; 500 at most."""
        request = {"text": text, "tier": tier, "from": skip, "limit": limit}
        if all_owners:
            return await self._api.ask("search_all", Found, **request)
        return await self._api.ask("search", Found, **request)

    async def graph(
        self, around: str | None = None, *, limit: int = 50, all_owners: bool = False
    ) -> Graph:
        """What her subscriptions read, or only those that are linked to the one `around`."""
        if all_owners:
            return await self._api.ask("graph_all", Graph, around=around, limit=limit)
        return await self._api.ask("graph", Graph, around=around, limit=limit)

    async def latest(self, name: str, limit: int = 50) -> AsyncResults:
        """A topic's newest stored results, oldest first; 500 at most, and what fits a message."""
        results = AsyncResults(self._api, name)
        reply = await self._api.call("latest", name=name, limit=limit)
        results._end_with([stored_result(stored) for stored in reply["results"]])
        return results

    async def rejects(self) -> AsyncStream[Reject]:
        """Rejected input, newest first."""
        return await Listing(self._api, "rejects", "rejects", Reject).start()
