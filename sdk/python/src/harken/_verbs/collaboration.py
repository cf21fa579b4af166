"""Finding subscriptions like one's own, and opting in to be found."""

from dataclasses import dataclass

from .._results import AsyncResults
from .._stream import AsyncStream, Listing
from .._types import ResultId
from .subscriptions import Subscriptions

_NOTICES = "harken-links"


@dataclass(frozen=True, kw_only=True)
class Similar:
    """A subscription whose `relation` to one's own is `same`, `narrower`, `wider` or `overlap`."""

    owner: str
    name: str
    relation: str
    query: str
    shares: list[str]
    differs: list[str]


@dataclass(frozen=True, kw_only=True)
class Collaboration:
    """Whether the owner has opted in, and how many of her changes await the search for links."""

    opted_in: bool
    topic: str
    pending: int
    last: ResultId | None = None


@dataclass(frozen=True, kw_only=True)
class LinkNotice:
    """A new subscription links the owner's work to another's, with so many `more` links."""

    text: str
    yours: str
    theirs: Similar
    more: int


class Collaborating(Subscriptions):
    async def similar(self, name: str) -> AsyncStream[Similar]:
        """The subscriptions like this one: her own, and others' if both have opted in.

        The same come first, then the narrower, the wider, and those that overlap.
        """
        return await Listing(self._api, "similar", "similar", Similar, name=name).start()

    async def opt_in(self) -> None:
        """Lets others who have opted in find and read the definitions of her subscriptions."""
        await self._api.call("opt_in")

    async def opt_out(self) -> None:
        """Makes them private again. Notices that have been sent stay."""
        await self._api.call("opt_out")

    async def collaboration(self) -> Collaboration:
        """Whether the owner has opted in."""
        return await self._api.ask("collaboration", Collaboration)

    async def link_notices(
        self, *, from_start: bool = False, after: ResultId | str | None = None
    ) -> AsyncResults:
        """Reads her notices as `tail` reads results. Each goes `into(LinkNotice)`."""
        return await self.tail(_NOTICES, from_start=from_start, after=after)
