"""Costs and quotas, the policy, logins, the audit stream, and questions to the gateway."""

from collections.abc import Mapping

from .._encode import Moment, optional_timestamp
from .._errors import NotFoundError
from .._stream import AsyncStream, Listing
from .._types import (
    AuditEntry,
    AuditKind,
    Decision,
    Login,
    PolicyApplied,
    PolicyInfo,
    QuotaInfo,
    Top,
    UserInfo,
)
from .._upload import Text, name_of, read_text
from . import Verbs


class Governance(Verbs):
    async def top(self, limit: int = 20) -> Top:
        """The owner's costliest subscriptions, by their work in the last minute; 1,000 at most."""
        return await self._api.ask("top", Top, limit=limit)

    async def top_all(self, limit: int = 20) -> Top:
        """Like `top`, over all owners."""
        return await self._api.ask("top_all", Top, limit=limit)

    async def set_quota(
        self,
        owner: str | None,
        *,
        subscriptions: int | None = None,
        fresh: int | None = None,
        state: int | None = None,
        work: int | None = None,
    ) -> None:
        """Changes an owner's quota or, for `None`, the default. Limits that are not given stay."""
        limits = {"subscriptions": subscriptions, "fresh": fresh, "state": state, "work": work}
        await self._api.call("set_quota", of=_holder(owner), **limits)

    async def remove_quota(self, owner: str | None) -> None:
        """Removes an owner's quota or, for `None`, the default. What it has paused stays paused."""
        await self._api.call("remove_quota", of=_holder(owner))

    async def quotas(self) -> list[QuotaInfo]:
        """The default quota if it is set, and then each owner with a quota or a subscription."""
        return await Listing(self._api, "quotas", "quotas", QuotaInfo).take()

    async def apply_policy(self, policy: Text, *, origin: str | None = None) -> PolicyApplied:
        """Replaces the policy, from the next event on. A string is the text itself."""
        text, origin = read_text(policy), origin or name_of(policy)
        return await self._api.ask("apply_policy", PolicyApplied, text=text, origin=origin)

    async def remove_policy(self) -> None:
        """Removes the policy, so that every owner may see and do everything."""
        await self._api.call("remove_policy")

    async def policy(self) -> PolicyInfo | None:
        """The policy in force, if there is one."""
        try:
            return await self._api.ask("policy", PolicyInfo)
        except NotFoundError:
            return None

    async def explain_policy(
        self,
        owner: str,
        subject: str,
        event: object,
        *,
        at: Moment | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Decision:
        """What an owner would see of an event, and why, by the present policy and tables."""
        return await self._api.ask(
            "explain_policy",
            Decision,
            owner=owner,
            subject=subject,
            event=event,
            time=optional_timestamp(at),
            headers=list((headers or {}).items()),
        )

    async def add_user(self, name: str) -> Login:
        """Makes a login. From the first one on, the server turns away whoever has none."""
        return await self._api.ask("add_user", Login, name=name)

    async def reset_password(self, name: str) -> Login:
        """Gives a user a new password, and ends her connections. Only an admin may name another."""
        return await self._api.ask("reset_password", Login, name=name)

    async def remove_user(self, name: str) -> None:
        """Removes a login, and ends its connections. What the user owns stays."""
        await self._api.call("remove_user", name=name)

    async def users(self) -> list[UserInfo]:
        """Those who can log in."""
        return await self._api.ask_list("users", "users", UserInfo)

    async def audit(self, action: str, detail: object = None) -> None:
        """Stores an audit entry under the owner's name: one word, and up to 4 KiB of JSON."""
        await self._api.call("audit", action=action, detail=detail)

    async def audit_entries(
        self,
        *,
        owner: str | None = None,
        kind: AuditKind | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> AsyncStream[AuditEntry]:
        """The audit stream, oldest entry first. Under a policy it is for admins."""
        return await Listing(
            self._api,
            "audit_log",
            "entries",
            AuditEntry,
            owner=owner,
            kind=kind,
            since=optional_timestamp(since),
            until=optional_timestamp(until),
        ).start()

    async def ask_gateway(self, name: str, question: Mapping[str, object]) -> None:
        """Puts a question that the gateway's file declares for this owner.

        The answer comes on her topic `name`, with the question's `id`.
        """
        await self._api.call("ask_gateway", name=name, question=question)


def _holder(owner: str | None) -> object:
    return "default" if owner is None else {"owner": owner}
