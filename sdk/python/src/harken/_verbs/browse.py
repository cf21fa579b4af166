"""Questions for an editor or a console, which stay quick however much the broker holds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .._encode import Moment, object_as_json, optional_timestamp
from .._events import Match
from .._types import Diagnostic, Json, ResultId, SubscriptionInfo
from . import Verbs


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Whether a policy is in force, and whether the owner may do everything."""

    owner: str
    policy: bool
    admin: bool


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What a statement is, and what it reads. Topics are written `owner.name`."""

    owner: str
    name: str
    kind: str
    tier: str | None = None
    sources: list[str]
    topics: list[str]
    tables: list[str]
    views: list[str]
    models: list[str]
    runs: str | None = None
    exists: bool
    plan: Json | None = None


@dataclass(frozen=True, kw_only=True)
class Checked:
    """The statements of a text that compile, and its problems."""

    statements: list[Outline]
    errors: list[Diagnostic]
    warnings: list[Diagnostic]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Which tests of a query an event passes and fails, in words and as `harken why --json`."""

    text: str
    detail: Any
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Found:
    """A page of a search, newest first, and how many fit in all."""

    subscriptions: list[SubscriptionInfo]
    total: int


@dataclass(frozen=True, kw_only=True)
class Graph:
    """What some subscriptions read, and whether there are more."""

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


@dataclass(frozen=True, kw_only=True)
class Rejects:
    """A page of rejects, newest first. `next` is the `start` of the page of older ones."""

    rejects: list[Reject]
    total: int
    next: int | None


class Browse(Verbs):
    async def whoami(self) -> Standing:
        """Whether a policy is in force, and whether it limits this owner."""
        return await self._api.ask("whoami", Standing)

    async def check(self, query: str, parameters: Mapping[str, object] | None = None) -> Checked:
        """Compiles a query or a script, and keeps nothing. A bad one raises no error."""
        return await self._api.ask("check", Checked, query=query, parameters=parameters)

    async def why(
        self,
        query: str,
        event: object,
        parameters: Mapping[str, object] | None = None,
        *,
        subject: str | None = None,
        time: Moment | None = None,
    ) -> list[Verdict]:
        """Tests one event against each subscription of a text, with the owner's tables."""
        return await self._api.ask_list(
            "why",
            "verdicts",
            Verdict,
            query=query,
            parameters=parameters,
            event=json.loads(object_as_json("the event", event)),
            subject=subject,
            time=optional_timestamp(time),
        )

    async def search(
        self,
        text: str = "",
        *,
        tier: str | None = None,
        start: int = 0,
        limit: int = 50,
        all_owners: bool = False,
    ) -> Found:
        """The newest subscriptions whose name or query holds each word, from the `start`th on."""
        request = {"text": text, "tier": tier, "from": start, "limit": limit}
        if all_owners:
            return await self._api.ask("search_all", Found, **request)
        return await self._api.ask("search", Found, **request)

    async def graph(
        self, around: str | None = None, *, limit: int = 50, all_owners: bool = False
    ) -> Graph:
        """What subscriptions read: the linked and the newest, or those linked to one."""
        if all_owners:
            return await self._api.ask("graph_all", Graph, around=around, limit=limit)
        return await self._api.ask("graph", Graph, around=around, limit=limit)

    async def latest(self, name: str, limit: int = 50) -> list[Match]:
        """A topic's newest stored results, oldest first, without any that was too large."""
        reply = await self._api.call("latest", name=name, limit=limit)
        return [
            Match(ResultId.parse(it["id"]), it["time"], it["data"], it["suppressed"])
            for it in reply["results"]
            if not it["failed"]
        ]

    async def rejects(self, start: int | None = None, *, limit: int = 50) -> Rejects:
        """A page of rejected input. Under a policy it is for admins."""
        return await self._api.ask("rejects", Rejects, limit=limit, **{"from": start})
