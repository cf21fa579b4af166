"""The async client."""

from typing import Self

from ._api import Api
from ._encode import Period, milliseconds
from ._errors import InvalidError
from ._link import Link
from ._settings import File, settle
from ._subjects import is_token
from ._types import Json, Status
from ._verbs.archive import Archive
from ._verbs.browse import Browsing
from ._verbs.collaboration import Collaborating
from ._verbs.governance import Governance
from ._verbs.inbox import Ranking
from ._verbs.projects import Projects
from ._verbs.sources import Sources
from ._verbs.subscriptions import Subscriptions
from ._verbs.tables import Tables


class AsyncClient(
    Collaborating, Browsing, Ranking, Projects, Subscriptions, Sources, Tables, Archive, Governance
):
    """A connection to a broker, acting for one owner. `connect_async` makes it."""

    def __init__(self, api: Api) -> None:
        self._api = api

    @property
    def owner(self) -> str:
        """Whose subscriptions and tables this client works with."""
        return self._api.owner

    async def status(self) -> Status:
        """The broker's sources, clocks, lag and size."""
        return await self._api.ask("status", Status)

    async def ping(self) -> str:
        """Checks that a broker answers, and gives a name that differs each time one starts."""
        return await self._api.ping()

    async def request(self, verb: str, /, **fields: object) -> Json:
        """Calls any verb of the protocol, such as one that is newer than this package."""
        if not is_token(verb):
            raise InvalidError(f"{verb!r} cannot be a verb")
        return await self._api.call(verb, **fields)

    async def close(self) -> None:
        """Flushes the publishers, ends the backtests, and disconnects."""
        if not self._api.link.is_closed and not self._api.home.is_inherited():
            await self._api.home.run(self._api.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<harken client of {self.owner} at {self._api.link.settings.url}>"


async def connect_async(
    url: str | None = None,
    *,
    owner: str | None = None,
    user: str | None = None,
    password: str | None = None,
    credentials_file: File | None = None,
    nkey_file: File | None = None,
    tls_certificate: File | None = None,
    tls_key: File | None = None,
    tls_authority: File | None = None,
    broker_optional: bool = False,
    ping_every: Period = 5.0,
    use_env: bool = True,
) -> AsyncClient:
    """Connects to NATS, and checks that a broker answers. Afterwards it reconnects by itself.

    Args:
        url: May hold a login, and list several servers with commas between.
        owner: Whose subscriptions and tables it works with: the user, else `default`.
        user: The NATS user or, without a password, a token.
        credentials_file: A `.creds` file, with a user's JWT and seed.
        nkey_file: A file with an NKey seed.
        tls_authority: Who signed the server's certificate. Like the client's, a PEM file.
        broker_optional: Connects even if no broker answers. NATS stores events meanwhile.
        ping_every: How often the server is pinged. After three times that in silence, it is left.
        use_env: Takes what is not given from `NATS_URL`, `NATS_USER`, `NATS_PASSWORD`,
            `NATS_CREDS`, `NATS_NKEY`, `NATS_CERT`, `NATS_KEY` and `NATS_CA`.
    """
    given = {
        "NATS_URL": url,
        "NATS_USER": user,
        "NATS_PASSWORD": password,
        "NATS_CREDS": credentials_file,
        "NATS_NKEY": nkey_file,
        "NATS_CERT": tls_certificate,
        "NATS_KEY": tls_key,
        "NATS_CA": tls_authority,
    }
    link = Link(settle(given, owner, (milliseconds(ping_every) or 0) / 1000, use_env))
    await link.open()
    api = Api(link)
    try:
        if not broker_optional:
            await api.ping()
    except BaseException:
        await link.close()
        raise
    return AsyncClient(api)
