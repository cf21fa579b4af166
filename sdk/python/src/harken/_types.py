"""The broker's replies.

A field has the name that it has on the wire, but for a `timedelta`, whose name there ends in `_ms`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
Delivery: TypeAlias = Literal["durable", "fast"]
AuditKind: TypeAlias = Literal["change", "row", "read", "user", "denied", "client"]

_ORDINALS_PER_SHARD = 10_000_000_000


@dataclass(frozen=True, order=True, slots=True)
class ResultId:
    """Names one result for good, as in `1-2041-0`. A topic's ids grow in delivery order."""

    epoch: int
    sequence: int
    ordinal: int

    @staticmethod
    def parse(text: str) -> ResultId:
        """The inverse of `str`. Raises `ValueError`."""
        parts = text.split("-")
        if len(parts) != 3 or not all(map(str.isdecimal, parts)):
            raise ValueError(f"{text!r} is not a result id, which is like `1-2041-0`")
        return ResultId(*map(int, parts))

    @property
    def shard(self) -> int:
        """The shard that gave the result."""
        return self.ordinal // _ORDINALS_PER_SHARD

    def __str__(self) -> str:
        return f"{self.epoch}-{self.sequence}-{self.ordinal}"


@dataclass(frozen=True, kw_only=True)
class Diagnostic:
    """An error or a warning about a query. Lines and columns count from 1."""

    code: str
    message: str
    line: int
    column: int
    help: str | None = None
    rendered: str = field(repr=False)

    def __str__(self) -> str:
        return self.rendered


@dataclass(frozen=True, kw_only=True)
class Subscribed:
    """A subscription that was made or edited. After an edit, `state` is `kept` or `reset`."""

    topic: str
    tier: str
    state: str | None = None
    readers_reset: int = 0
    warnings: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Applied:
    """How many subscriptions and declarations of a file were new, different or the same."""

    added: int
    changed: int
    unchanged: int
    declared: int = 0
    kept: int = 0
    reset: int = 0
    readers_reset: int = 0
    warnings: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Holding:
    """A subscription's open windows, attempts and ranges."""

    text: str
    detail: Any = None


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Units of work and results in the last minute, and entries of state at present."""

    work: int
    results: int
    state: int


@dataclass(frozen=True, kw_only=True)
class SubscriptionInfo:
    """A subscription. `paused` is a reason, and `withheld` says that it is only shared."""

    name: str
    topic: str
    tier: str
    query: str
    parameters: Json = field(default_factory=dict)
    delivery: str
    batch: timedelta | None = None
    fresh: timedelta | None = None
    priority: int | None = None
    paused: str | None = None
    reset_at: datetime | None = None
    preparing: bool = False
    shard: int = 0
    holding: Holding | None = None
    cost: Cost | None = None
    shared_with: list[str] = field(default_factory=list)
    withheld: bool = False


@dataclass(frozen=True, kw_only=True)
class Progress:
    """All that follows from the log up to `position`, dated before `unsettled`, has been sent."""

    epoch: int
    position: int
    unsettled: str | None = None
    last: ResultId | None = None


@dataclass(frozen=True, kw_only=True)
class SourceInfo:
    """A subject that the broker reads. `time` names a field, and `withheld` hides the counts."""

    subject: str
    time: str | None = None
    lateness: timedelta | None = None
    idle: timedelta | None = None
    max_skew: timedelta | None = None
    stream: str | None = None
    automatic: bool
    events: int
    rejected: int
    clock: datetime | None = None
    reading: Json = field(default_factory=dict)
    annotators: list[str] = field(default_factory=list)
    pending: int = 0
    warning: str | None = None
    problem: str | None = None
    withheld: bool = False


@dataclass(frozen=True, kw_only=True)
class TableInfo:
    """A table, the column that finds its rows, and their number."""

    name: str
    key: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Load:
    """Whether the broker keeps up: `mode` is `normal`, `recovering` or `overloaded`."""

    mode: str
    delay: timedelta
    arrival_rate: float
    service_rate: float
    owed: timedelta
    catch_up: timedelta | None = None
    shed: float
    fresh: int
    provisional: int


@dataclass(frozen=True, kw_only=True)
class ArchiveStatus:
    """The archive's place and size."""

    location: str
    position: int
    rows: int
    files: int
    bytes: int
    missed: int


@dataclass(frozen=True, kw_only=True)
class ShardStatus:
    """One of the engines among which the subscriptions are split."""

    shard: int
    broker: str | None = None
    position: int
    lag: int
    subscriptions: int
    state_bytes: int


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of a broker. If `withheld`, the policy has left most of it empty."""

    version: str
    nats_version: str
    epoch: int
    position: int
    lag: int
    load: Load
    checkpoint: int = 0
    problems: list[str] = field(default_factory=list)
    subscriptions: dict[str, int]
    paused: int
    waiting: int
    state_bytes: int
    archive: ArchiveStatus
    sources: list[SourceInfo]
    shards: list[ShardStatus] = field(default_factory=list)
    withheld: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelDetail:
    """A model's declaration, who names it, and what it has learnt for its ten least keys."""

    text: str
    users: list[str]
    parameters: Json | None = None
    learnt: list[Any]


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A `model`, `private model`, `model type` or `aggregate`. A list leaves out `detail`."""

    name: str
    kind: str
    type: str | None = None
    keys: int
    entries: int
    used_by: int
    detail: ModelDetail | None = None


@dataclass(frozen=True, kw_only=True)
class Ranked:
    """A subscription's cost, and its `share` of all the work, from 0 to 1."""

    owner: str
    name: str
    tier: str
    paused: bool
    work: int
    results: int
    state: int
    share: float


@dataclass(frozen=True, kw_only=True)
class Top:
    """The costliest subscriptions, and the work of all, listed or not."""

    subscriptions: list[Ranked]
    work: int


@dataclass(frozen=True, kw_only=True)
class Limits:
    """An owner's limits; where one is `None` there is none."""

    subscriptions: int | None = None
    fresh: int | None = None
    state: int | None = None
    work: int | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What an owner has of each thing that `Limits` bound."""

    subscriptions: int
    fresh: int
    state: int
    work: int


@dataclass(frozen=True, kw_only=True)
class QuotaInfo:
    """An owner's limits and use. The default quota has only `limits`."""

    owner: str | None = None
    limits: Limits
    used: Usage | None = None


@dataclass(frozen=True, kw_only=True)
class PolicyApplied:
    """What applying a policy did. Unless `admin`, the caller cannot change it again."""

    changed: bool
    rules: int
    reset: int
    admin: bool
    warnings: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Grant:
    """A rule that holds for a time."""

    line: int
    until: datetime
    expired: bool


@dataclass(frozen=True, kw_only=True)
class PolicyInfo:
    """The policy in force."""

    text: str
    admins: list[str]
    owners: list[str]
    grants: list[Grant]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What an owner sees of an event, and why."""

    allowed: bool
    event: Json | None = None
    text: str
    detail: Json


@dataclass(frozen=True, kw_only=True)
class Login:
    """A user and her password. If `disconnects`, the change ends the caller's own connection."""

    name: str
    password: str = field(repr=False)
    disconnects: bool


@dataclass(frozen=True, kw_only=True)
class UserInfo:
    """Someone who can log in, and whether she may do everything."""

    name: str
    admin: bool


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    """Something that an owner did, or tried to. `refused` is the code of the refusal."""

    time: datetime | None = None
    position: int | None = None
    kind: str
    owner: str
    verb: str
    detail: Any = None
    refused: str | None = None
    omitted: int | None = None


@dataclass(frozen=True, kw_only=True)
class Trace:
    """A result with its `causes`, or an event. Unless `exact`, they are only possible causes."""

    subject: str
    time: datetime
    arrival: datetime
    id: ResultId | None = None
    position: int
    index: int
    data: Any
    provenance: Any = None
    exact: bool
    note: str | None = None
    cut: bool
    omitted: int
    causes: list[Trace]


@dataclass(frozen=True, kw_only=True)
class Imported:
    """How many events an import added: none if it `repeated` an earlier one."""

    events: int
    repeated: bool


@dataclass(frozen=True, kw_only=True)
class Shelf:
    """The archive's files of one kind and source. With no `retain`, rows stay for ever."""

    kind: str
    source: str | None = None
    rows: int
    files: int
    bytes: int
    first: datetime
    last: datetime
    retain: timedelta | None = None
