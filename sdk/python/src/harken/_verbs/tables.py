"""What an owner keeps beside her subscriptions: tables and models."""

from __future__ import annotations

import json
from collections.abc import AsyncIterable, Iterable
from typing import TYPE_CHECKING

from .._encode import object_as_json
from .._frames import each_row
from .._types import ModelInfo, TableInfo
from .._upload import Upload
from . import Verbs

if TYPE_CHECKING:
    import pandas


class Tables(Verbs):
    async def put_table(
        self,
        name: str,
        rows: Iterable[object] | AsyncIterable[object] | pandas.DataFrame,
        *,
        key: str,
    ) -> TableInfo:
        """Creates or replaces a table in one step. The column `key` finds a row.

        Rows are uploaded as they come, so there may be millions.
        """
        upload = Upload(self._api)
        async for row in each_row(rows):
            await upload.write(object_as_json("a row", row) + b"\n")
        parts = await upload.finish()
        return await self._api.ask("put_table", TableInfo, name=name, key=key, parts=parts)

    async def set_row(self, table: str, row: object) -> TableInfo:
        """Adds a row to a table, or replaces the one with its key."""
        plain = json.loads(object_as_json("a row", row))
        return await self._api.ask("set_row", TableInfo, name=table, row=plain)

    async def remove_row(self, table: str, key: object) -> TableInfo:
        """Removes the row with this key from a table."""
        return await self._api.ask("remove_row", TableInfo, name=table, key=key)

    async def remove_table(self, name: str) -> None:
        """Removes a table. This is refused while a subscription reads it."""
        await self._api.call("remove_table", name=name)

    async def tables(self) -> list[TableInfo]:
        """All the owner's tables, by name."""
        return await self._api.ask_list("tables", "tables", TableInfo)

    async def models(self) -> list[ModelInfo]:
        """The models, model types and aggregates that `apply` has declared, and private models."""
        return await self._api.ask_list("models", "models", ModelInfo)

    async def model(self, name: str) -> ModelInfo:
        """A declaration, or the model that a subscription runs, with what it has learnt."""
        return await self._api.ask("model", ModelInfo, name=name)

    async def remove_model(self, name: str) -> None:
        """Removes a declaration, and all that was learnt. Refused while anything names it."""
        await self._api.call("remove_model", name=name)
