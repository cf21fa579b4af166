"""The Python client of the harken broker.

    with harken.connect() as client:
        for trade in client.watch("dear", "from trades where price > $least", {"least": 100}):
            print(trade.time, trade["price"])

`connect_async` gives a client with the same methods, as coroutines.
"""

from ._batch import Origin
from ._blocking import Client, Envelopes, Publisher, Results, Stream, connect
from ._client import AsyncClient, connect_async
from ._encode import Moment, Period
from ._errors import (
    ClosedError,
    ConflictError,
    ConnectError,
    DecodeError,
    DeniedError,
    Error,
    ForbiddenError,
    InvalidError,
    LaggedError,
    LoginError,
    LossWarning,
    NoBrokerError,
    NotFoundError,
    PublishError,
    QueryError,
    RefusedError,
    UnansweredError,
    UndeliveredError,
)
from ._events import Confirmed, Corrected, Envelope, Exact, Match, Provisional, Update, Withdrawn
from ._frames import to_frame
from ._job import AsyncEnvelopes
from ._publisher import AsyncPublisher
from ._results import AsyncResults
from ._settings import DEFAULT_URL
from ._stream import AsyncStream
from ._types import (
    Applied,
    ArchiveStatus,
    AuditEntry,
    AuditKind,
    Cost,
    Decision,
    Delivery,
    Diagnostic,
    Grant,
    Holding,
    Imported,
    Limits,
    Load,
    Login,
    ModelDetail,
    ModelInfo,
    PolicyApplied,
    PolicyInfo,
    Progress,
    QuotaInfo,
    Ranked,
    ResultId,
    ShardStatus,
    Shelf,
    SourceInfo,
    Status,
    Subscribed,
    SubscriptionInfo,
    TableInfo,
    Top,
    Trace,
    Usage,
    UserInfo,
)

__all__ = [
    "DEFAULT_URL",
    "Applied",
    "ArchiveStatus",
    "AsyncClient",
    "AsyncEnvelopes",
    "AsyncPublisher",
    "AsyncResults",
    "AsyncStream",
    "AuditEntry",
    "AuditKind",
    "Client",
    "ClosedError",
    "Confirmed",
    "ConflictError",
    "ConnectError",
    "Corrected",
    "Cost",
    "Decision",
    "DecodeError",
    "Delivery",
    "DeniedError",
    "Diagnostic",
    "Envelope",
    "Envelopes",
    "Error",
    "Exact",
    "ForbiddenError",
    "Grant",
    "Holding",
    "Imported",
    "InvalidError",
    "LaggedError",
    "Limits",
    "Load",
    "Login",
    "LoginError",
    "LossWarning",
    "Match",
    "ModelDetail",
    "ModelInfo",
    "Moment",
    "NoBrokerError",
    "NotFoundError",
    "Origin",
    "Period",
    "PolicyApplied",
    "PolicyInfo",
    "Progress",
    "Provisional",
    "PublishError",
    "Publisher",
    "QueryError",
    "QuotaInfo",
    "Ranked",
    "RefusedError",
    "ResultId",
    "Results",
    "ShardStatus",
    "Shelf",
    "SourceInfo",
    "Status",
    "Stream",
    "Subscribed",
    "SubscriptionInfo",
    "TableInfo",
    "Top",
    "Trace",
    "UnansweredError",
    "UndeliveredError",
    "Update",
    "Usage",
    "UserInfo",
    "Withdrawn",
    "connect",
    "connect_async",
    "to_frame",
]

# So that a traceback shows the name under which an error can be caught.
for _name in __all__:
    if isinstance(_kind := globals()[_name], type) and issubclass(_kind, Exception):
        _kind.__module__ = __name__
