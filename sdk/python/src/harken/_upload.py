"""Sends a file of any size to the broker, in pieces that each fit a NATS message."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, TypeAlias

from ._api import Api
from ._errors import InvalidError

Text: TypeAlias = str | os.PathLike[str] | IO[str] | IO[bytes]
"""A string is the text itself; a file is a `Path`, or open."""

_PIECE_BYTES = 1 << 20


class Upload:
    """A file on its way. It holds less than one piece between calls."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unsent = bytearray()
        self._parts: list[str] = []

    async def write(self, more: bytes) -> None:
        self._unsent += more
        while len(self._unsent) >= (piece := min(_PIECE_BYTES, self._api.link.max_payload)):
            await self._send(piece)

    async def finish(self) -> list[str]:
        """The names of all pieces, for the request that commits them."""
        if self._unsent:
            await self._send(len(self._unsent))
        return self._parts

    async def _send(self, length: int) -> None:
        reply = await self._api.send("upload", bytes(self._unsent[:length]))
        del self._unsent[:length]
        self._parts.append(reply["part"])


async def upload_text(api: Api, text: Text) -> list[str]:
    upload = Upload(api)
    for piece in _pieces(text):
        await upload.write(piece)
    return await upload.finish()


def read_text(text: Text) -> str:
    try:
        return b"".join(_pieces(text)).decode()
    except UnicodeDecodeError as error:
        raise InvalidError(f"{name_of(text) or 'the text'} is not UTF-8: {error}") from None


def name_of(text: Text) -> str | None:
    """What diagnostics call it."""
    name = os.fspath(text) if isinstance(text, os.PathLike) else getattr(text, "name", None)
    return name if isinstance(name, str) else None


def _pieces(text: Text) -> Iterator[bytes]:
    with contextlib.ExitStack() as opened:
        file: IO[str] | IO[bytes]
        if isinstance(text, os.PathLike):
            file = opened.enter_context(open(text, "rb"))
        else:
            file = io.StringIO(text, newline="") if isinstance(text, str) else text
        while piece := file.read(_PIECE_BYTES):
            # A lone surrogate goes through, so that the broker says where it is.
            yield piece.encode(errors="surrogatepass") if isinstance(piece, str) else piece
