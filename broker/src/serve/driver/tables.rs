//! Changes to tables, and the views of them that the API gives.

use std::sync::Arc;

use harken_lang::{Name, Object, Table, Value};
use harken_sdk::wire::request::{PutTable, RemoveRow, SetRow};
use harken_sdk::{Refusal, TableInfo};

use super::catalog::{Catalog, bad_request, conflict, not_found, parse};
use super::prepared::{Prepared, drop_elsewhere};
use harken_annotate::split_message;

impl Catalog {
    pub(super) fn put_table(
        &mut self,
        owner: &Name,
        request: &PutTable,
        file: &[u8],
        prepared: Option<&mut Prepared>,
    ) -> Result<TableInfo, Refusal> {
        let name = parse(&request.name)?;
        let table = match prepared {
            Some(Prepared::Table(table)) => std::mem::replace(table, Table::new("")),
            _ => read(&request.key, file)?,
        };
        // The last hold on the old table must not end here: freeing a large one is slow.
        let old = self.engine.tables().get(owner, &name).cloned();
        self.engine.put_table(owner, &name, table);
        old.into_iter().for_each(drop_elsewhere);
        self.table(owner, &name)
    }

    pub(super) fn set_row(&mut self, owner: &Name, request: &SetRow) -> Result<TableInfo, Refusal> {
        let name = parse(&request.name)?;
        self.table(owner, &name)?;
        self.engine
            .set_row(owner, &name, row(request.row.get().as_bytes())?)
            .map_err(bad_request)?;
        self.table(owner, &name)
    }

    pub(super) fn remove_row(
        &mut self,
        owner: &Name,
        request: &RemoveRow,
    ) -> Result<TableInfo, Refusal> {
        let name = parse(&request.name)?;
        self.table(owner, &name)?;
        let key = Value::from_json(request.key.get().as_bytes()).map_err(bad_request)?;
        self.engine
            .remove_row(owner, &name, &key)
            .map_err(|reason| Refusal::new(Refusal::NOT_FOUND, reason))?;
        self.table(owner, &name)
    }

    pub(super) fn remove_table(&mut self, owner: &Name, name: &Name) -> Result<(), Refusal> {
        self.table(owner, name)?;
        self.engine.remove_table(owner, name).map_err(conflict)
    }

    pub(in crate::serve) fn tables(&self, owner: &Name) -> Vec<TableInfo> {
        let own = self
            .engine
            .tables()
            .iter()
            .filter(|(other, ..)| *other == owner);
        own.map(|(_, name, table)| describe(name, table)).collect()
    }

    fn table(&self, owner: &Name, name: &Name) -> Result<TableInfo, Refusal> {
        let table = self.engine.tables().get(owner, name);
        Ok(describe(
            name,
            table.ok_or_else(|| not_found(format!("table `{name}` of `{owner}`")))?,
        ))
    }
}

/// `file` holds a JSON object a line.
pub(super) fn read(key: &str, file: &[u8]) -> Result<Table, Refusal> {
    let mut table = Table::new(key);
    for document in split_message(file).filter(|_| !file.is_empty()) {
        let inserted = row(document.json).and_then(|row| table.insert(row).map_err(bad_request));
        inserted
            .map_err(|refusal| bad_request(format!("{} of the rows: {refusal}", document.place)))?;
    }
    Ok(table)
}

fn row(json: &[u8]) -> Result<Object, Refusal> {
    match Value::from_json(json).map_err(bad_request)? {
        Value::Object(row) => Ok(Arc::unwrap_or_clone(row)),
        _ => Err(bad_request("a row must be a JSON object")),
    }
}

fn describe(name: &Name, table: &Table) -> TableInfo {
    let mut info = TableInfo::default();
    info.name = name.to_string();
    info.key = table.key_column().to_owned();
    info.rows = table.len() as u64;
    info
}
