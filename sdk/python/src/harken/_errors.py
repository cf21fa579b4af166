"""What can go wrong. Each message holds its cause."""

from collections.abc import Sequence

from ._types import Diagnostic, ResultId


class Error(Exception):
    """The base of all that this package raises."""


class InvalidError(Error, ValueError):
    """An argument cannot be used: a name, a subject, a URL, a value that is not JSON."""


class ClosedError(Error):
    """The client has been closed."""


class ConnectError(Error):
    """The NATS server cannot be reached. Nothing was sent."""


class LoginError(ConnectError):
    """The NATS server turns the client away."""


class DeniedError(Error):
    """NATS's permissions forbid it, so nothing reached the broker."""


class NoBrokerError(Error):
    """The NATS server is there, but no broker is."""


class UnansweredError(Error):
    """A request went out and no usable answer came back. A change may have taken effect."""


class DecodeError(Error, ValueError):
    """A result does not fit the type asked for."""


class LaggedError(Error):
    """The reader fell behind the results that are kept. The stream goes on with the oldest."""


class _DetailedError(Error):
    """Keeps its details in `args`, so that it survives pickling, and shows only its message."""

    def __str__(self) -> str:
        return str(self.args[0])


class UndeliveredError(_DetailedError):
    """The result `id` was too large for NATS. The stream goes on."""

    def __init__(self, message: str, id: ResultId) -> None:
        super().__init__(message, id)
        self.id = id


class PublishError(_DetailedError):
    """Events were not acknowledged. The first `acknowledged` are stored; later ones may be."""

    def __init__(self, message: str, subject: str, acknowledged: int) -> None:
        super().__init__(message, subject, acknowledged)
        self.subject = subject
        self.acknowledged = acknowledged


class RefusedError(_DetailedError):
    """The broker declined. Nothing changed, unless `code` is `unavailable`."""

    def __init__(self, message: str, code: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message, code, diagnostics)
        self.message = message
        self.code = code
        self.diagnostics = list(diagnostics)


class QueryError(RefusedError):
    """A query or a policy is wrong. `diagnostics` says where."""

    def __str__(self) -> str:
        return "\n".join(it.rendered.rstrip() for it in self.diagnostics)


class NotFoundError(RefusedError):
    """There is no such subscription, table, row or source."""


class ForbiddenError(RefusedError):
    """The policy does not let this owner do it."""


class ConflictError(RefusedError):
    """The change overlaps a source, or removes what is in use."""


class LossWarning(UserWarning):
    """Results of a backtest may be missing."""


def refusal(message: str, code: str, diagnostics: Sequence[Diagnostic]) -> RefusedError:
    kinds = {"not_found": NotFoundError, "forbidden": ForbiddenError, "conflict": ConflictError}
    kind = QueryError if diagnostics else kinds.get(code, RefusedError)
    return kind(message, code, diagnostics)
