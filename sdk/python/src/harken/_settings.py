"""Where and as whom to connect. No message here shows a password."""

import importlib.util
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

from ._errors import InvalidError
from ._subjects import is_token

DEFAULT_URL = "nats://127.0.0.1:4222"
SHARED_INBOX = "_INBOX"

File: TypeAlias = str | os.PathLike[str]


@dataclass
class Settings:
    servers: list[str]
    owner: str
    inboxes: list[str]
    """Prefixes for replies, of which the first that NATS allows is used."""
    ping_every: float
    options: dict[str, Any] = field(repr=False)
    """For nats-py."""

    @property
    def url(self) -> str:
        return ",".join(self.servers)


def settle(given: dict[str, Any], owner: str | None, ping_every: float, use_env: bool) -> Settings:
    """`given` has the arguments of `connect` under the names of their variables."""
    environment = os.environ if use_env else dict[str, str]()
    found = {name: value or environment.get(name) or None for name, value in given.items()}
    addresses = [_address(url.strip()) for url in (found["NATS_URL"] or DEFAULT_URL).split(",")]
    # A login in the URL wins, as in the `nats` tool.
    logins = [(user, password) for _, user, password in addresses if user]
    user, password = logins[0] if logins else (found["NATS_USER"], found["NATS_PASSWORD"])
    options = _keys(found["NATS_CREDS"], found["NATS_NKEY"])
    has_key = bool(options or found["NATS_CERT"])
    options |= _tls(found["NATS_CERT"], found["NATS_KEY"], found["NATS_CA"])
    named = user if user and password else None
    options |= {"user": user, "password": password} if named else {"token": user}
    owner = (named or "default") if owner is None else owner
    if not is_token(owner):
        raise InvalidError(f"{owner!r} cannot be an owner, which is one token of a subject")
    if not ping_every > 0:
        raise InvalidError("`ping_every` must be longer than 0")
    private = named or (owner if has_key else "")
    # Permissions that harken did not print may allow only the usual inbox.
    inboxes = [f"{SHARED_INBOX}_{private}"] * is_token(private) + [SHARED_INBOX]
    return Settings([server for server, *_ in addresses], owner, inboxes, ping_every, options)


def _address(url: str) -> tuple[str, str | None, str | None]:
    try:
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        host, port = parts.hostname, parts.port or 4222
    except ValueError:
        host = None
    if not host or parts.scheme not in ("nats", "tls") or parts.path.strip("/"):
        raise InvalidError(f"the NATS URL is not like `{DEFAULT_URL}`")
    server = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    return server, user, password


def _keys(credentials: File | None, nkey: File | None) -> dict[str, Any]:
    path = credentials or nkey
    if path is None:
        return {}
    if importlib.util.find_spec("nkeys") is None:
        raise ImportError("this login needs the package nkeys: pip install 'harken-sdk[nkeys]'")
    text = Path(path).read_text(errors="replace")
    seeds = [line.strip() for line in text.splitlines() if line.strip().startswith("SU")]
    if not seeds:
        raise InvalidError(f"{path} holds no NKey user seed")
    if credentials is None:
        return {"nkeys_seed_str": seeds[0]}
    # nats-py would look for these for ever.
    if "BEGIN NATS USER JWT" not in text or "BEGIN USER NKEY SEED" not in text:
        raise InvalidError(f"{path} is not a credentials file, with a JWT and a seed")
    return {"user_credentials": os.fspath(path)}


def _tls(certificate: File | None, key: File | None, authority: File | None) -> dict[str, Any]:
    files = [os.fspath(path) for path in (certificate, key, authority) if path]
    if not files:
        return {}
    for path in files:
        # `ssl` would report a missing one without its name.
        open(path, "rb").close()
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except ssl.SSLError as error:
        raise InvalidError(f"cannot use {', '.join(files)} for TLS: {error}") from None
    return {"tls": context}
