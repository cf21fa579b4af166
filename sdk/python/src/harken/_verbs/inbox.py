"""The owner's profile, and her ranked inbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from .._encode import texts
from .._types import Json, ResultId
from . import Verbs


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What an owner's ranking starts from, and how many of her clicks it learns from."""

    keywords: list[str]
    expertise: list[str]
    projects: list[str]
    subscriptions: list[str]
    lessons: int


@dataclass(frozen=True, kw_only=True)
class Reason:
    """A term that lifts an item, `because` of a keyword, a project or what she has opened."""

    term: str
    because: str
    of: str | None = None
    weight: float


@dataclass(frozen=True, kw_only=True)
class InboxItem:
    """A result of the subscription `name`. `data` is `None` if it is too large for a listing."""

    key: str
    name: str
    id: ResultId
    time: datetime
    score: float
    why: list[Reason]
    seen: bool
    data: Json | None


@dataclass(frozen=True, kw_only=True)
class Inbox:
    """Of so many `candidates`, the best ten, and then by turns the newest and the best."""

    items: list[InboxItem]
    candidates: int
    lessons: int


class Ranking(Verbs):
    async def profile(self) -> Profile:
        """What the owner's ranking starts from."""
        return await self._api.ask("profile", Profile)

    async def set_profile(
        self, *, keywords: Iterable[str] | None = None, expertise: Iterable[str] | None = None
    ) -> Profile:
        """Replaces the lists that are given. Expertise weighs less than keywords."""
        lists = {"keywords": texts(keywords), "expertise": texts(expertise)}
        return await self._api.ask("set_profile", Profile, **lists)

    async def inbox(
        self,
        limit: int = 20,
        *,
        topics: Iterable[str] | None = None,
        newest: bool = False,
        all: bool = False,
    ) -> Inbox:
        """The best of the owner's newest results; 100 at most.

        Args:
            topics: Keeps to the results of up to 16 of her subscriptions.
            newest: Puts the newest first, whatever their scores.
            all: Includes what she has opened or dismissed.
        """
        return await self._api.ask(
            "inbox", Inbox, limit=limit, topics=texts(topics), newest=newest, all=all
        )

    async def open_item(
        self, item: InboxItem | str, *, above: Iterable[InboxItem | str] | None = None
    ) -> InboxItem:
        """Gives an item whole, and teaches the ranking that she prefers it to those `above` it.

        An item may be named by its key. Without `above`, her last listing says what was above it.
        """
        keys = None if above is None else [_key(it) for it in above]
        return await self._api.ask("open_item", InboxItem, key=_key(item), above=keys)

    async def dismiss_item(self, item: InboxItem | str) -> None:
        """Takes an item out of the inbox, and teaches the ranking that she wants fewer like it."""
        await self._api.call("dismiss_item", key=_key(item))

    async def reset_inbox(self) -> None:
        """Forgets all that she has opened and dismissed. Her profile stays."""
        await self._api.call("reset_inbox")


def _key(item: InboxItem | str) -> str:
    return item.key if isinstance(item, InboxItem) else item
