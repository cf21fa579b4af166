//! Tables: named sets of rows that queries look into. Each owner has their own.

use bytes::Bytes;
use serde::Serialize;

use crate::error::to_json;
use crate::upload::Upload;
use crate::wire::reply::{Done, Tables};
use crate::wire::request::{self, verb};
use crate::{Client, Result, TableInfo};

impl Client {
    /// Creates or replaces a table in one step. Each row is an object, whose column `key` finds it.
    /// Rows are uploaded as they come, so there may be millions.
    pub async fn put_table(
        &self,
        name: impl Into<String>,
        key: impl Into<String>,
        rows: impl IntoIterator<Item: Serialize>,
    ) -> Result<TableInfo> {
        let mut upload = Upload::new(self);
        for row in rows {
            let row = to_json("a row", &row)?;
            upload.write(row.get().as_bytes()).await?;
            upload.write(b"\n").await?;
        }
        let request = request::PutTable {
            name: name.into(),
            key: key.into(),
            parts: upload.finish().await?,
        };
        self.call(verb::PUT_TABLE, &request).await
    }

    /// Adds a row to a table, or replaces the one with its key.
    pub async fn set_row(
        &self,
        table: impl Into<String>,
        row: impl Serialize,
    ) -> Result<TableInfo> {
        let request = request::SetRow {
            name: table.into(),
            row: to_json("the row", &row)?,
        };
        self.call(verb::SET_ROW, &request).await
    }

    /// Removes the row with this key from a table.
    pub async fn remove_row(
        &self,
        table: impl Into<String>,
        key: impl Serialize,
    ) -> Result<TableInfo> {
        let request = request::RemoveRow {
            name: table.into(),
            key: to_json("the key", &key)?,
        };
        self.call(verb::REMOVE_ROW, &request).await
    }

    /// Removes a table. This is refused while a subscription reads it.
    pub async fn remove_table(&self, name: impl Into<String>) -> Result<()> {
        let Done {} = self
            .call(verb::REMOVE_TABLE, &request::Named { name: name.into() })
            .await?;
        Ok(())
    }

    /// All the owner's tables, by name.
    pub async fn tables(&self) -> Result<Vec<TableInfo>> {
        let Tables { tables } = self.send(verb::TABLES, Bytes::new()).await?;
        Ok(tables)
    }
}
