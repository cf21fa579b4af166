"""The owner's projects, and what worked in similar ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from .._encode import texts
from .._types import Json
from . import Verbs


@dataclass(frozen=True, kw_only=True)
class Definition:
    """A statement as it was when its project was closed."""

    kind: str
    name: str
    text: str
    parameters: Json


@dataclass(frozen=True, kw_only=True)
class ProjectDetail:
    """What is attached to a project and, once it is closed, what sharing it gives away."""

    keywords: list[str]
    subscriptions: list[str]
    models: list[str]
    note: str
    definitions: list[Definition]


@dataclass(frozen=True, kw_only=True)
class ProjectInfo:
    """A piece of work, whose `state` is `open`, `succeeded` or `failed`. A list has no `detail`."""

    name: str
    about: str
    state: str
    shared: bool
    attached: int
    closed_at: datetime | None = None
    detail: ProjectDetail | None = None


@dataclass(frozen=True, kw_only=True)
class SimilarProject:
    """A closed project like the asker's, as `owner.name`. `similarity` is from 0 to 1."""

    project: str
    similarity: float
    success: bool
    common: list[str]
    note: str


@dataclass(frozen=True, kw_only=True)
class Offer:
    """A statement of a recommendation's file. `variants` say how it fared with other numbers."""

    name: str
    kind: str
    score: float
    worked_in: list[str]
    failed_in: list[str]
    parameters: Json
    variants: list[str]


@dataclass(frozen=True, kw_only=True)
class Omission:
    """Something that worked, and why it is not offered."""

    name: str
    project: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """What worked in projects like the asker's. `apply` takes `file` as it is."""

    file: str
    projects: list[SimilarProject]
    offers: list[Offer]
    omitted: list[Omission]


class Projects(Verbs):
    async def add_project(
        self,
        name: str,
        *,
        about: str | None = None,
        keywords: Iterable[str] | None = None,
        attach: Iterable[str] | None = None,
        shared: bool = False,
    ) -> ProjectInfo:
        """Starts a project, with the subscriptions and models named in `attach`.

        If it is `shared`, others may be recommended its definitions once it is closed.
        """
        lists = {"keywords": texts(keywords), "attach": texts(attach)}
        return await self._api.ask(
            "add_project", ProjectInfo, name=name, about=about, shared=shared, **lists
        )

    async def edit_project(
        self,
        name: str,
        *,
        about: str | None = None,
        keywords: Iterable[str] | None = None,
        attach: Iterable[str] | None = None,
        detach: Iterable[str] | None = None,
        shared: bool | None = None,
    ) -> ProjectInfo:
        """Changes what is given. What is attached to a closed project cannot change."""
        lists = {"keywords": texts(keywords), "attach": texts(attach), "detach": texts(detach)}
        return await self._api.ask(
            "edit_project", ProjectInfo, name=name, about=about, shared=shared, **lists
        )

    async def close_project(
        self, name: str, *, success: bool, note: str | None = None
    ) -> ProjectInfo:
        """Ends a project, which keeps a copy of its definitions. Again changes only the verdict."""
        return await self._api.ask(
            "close_project", ProjectInfo, name=name, success=success, note=note
        )

    async def remove_project(self, name: str) -> None:
        """Removes a project. Its subscriptions and models stay."""
        await self._api.call("remove_project", name=name)

    async def project(self, name: str) -> ProjectInfo:
        """One project, in detail."""
        return await self._api.ask("project", ProjectInfo, name=name)

    async def projects(self) -> list[ProjectInfo]:
        """The owner's projects, by name."""
        return await self._api.ask_list("projects", "projects", ProjectInfo)

    async def recommend(self, project: str, limit: int = 10) -> Recommendation:
        """What worked in closed projects like this one, her own and shared ones; 50 at most."""
        return await self._api.ask("recommend", Recommendation, name=project, limit=limit)
