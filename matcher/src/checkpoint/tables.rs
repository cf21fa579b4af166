//! How tables are stored: the present ones whole, and the earlier versions that waiting events
//! read as differences.

use std::sync::Arc;

use harken_lang::{Name, Object, Table, TableName, Tables, Text, Value};

use super::{Codec, Read, Reader, Writer, damaged};

pub(crate) fn write_table(table: &Table, out: &mut Writer) {
    write_changes(None, table, out);
}

pub(crate) fn read_table(input: &mut Reader<'_>) -> Read<Table> {
    read_changes(None, input)
}

fn write_changes(base: Option<&Table>, table: &Table, out: &mut Writer) {
    out.bytes(table.key_column().as_bytes());
    let empty = Table::new(table.key_column());
    let base = base.filter(|it| it.key_column() == table.key_column());
    let changes = table.changes_from(base.unwrap_or(&empty));
    out.put(&changes.len());
    for (key, cells) in changes {
        match cells {
            None => out.variant(0, key),
            Some(cells) => {
                out.put(&cells.len());
                for (column, value) in cells {
                    out.put(column);
                    out.put(value);
                }
            }
        }
    }
}

fn read_changes(base: Option<&Table>, input: &mut Reader<'_>) -> Read<Table> {
    let key_column = input.text()?;
    let base = base.filter(|it| it.key_column() == key_column);
    let mut table = base.map_or_else(|| Table::new(key_column), Table::clone);
    for _ in 0..input.length()? {
        match input.length()? {
            0 => drop(table.remove(&Value::Text(input.get()?))),
            cells => {
                let row = (0..cells).map(|_| input.get::<(Text, Value)>());
                table
                    .insert(row.collect::<Read<Object>>()?)
                    .map_err(damaged)?;
            }
        }
    }
    Ok(table)
}

impl Writer {
    /// Lets what follows refer to a version of the tables that the reader will have.
    pub(crate) fn know_tables(&mut self, tables: Arc<Tables>) {
        let number = self.tables.len() + 1;
        self.versions.insert(Arc::as_ptr(&tables).addr(), number);
        self.tables.push(tables);
    }
}

impl Reader<'_> {
    pub(crate) fn know_tables(&mut self, tables: Arc<Tables>) {
        self.tables.push(tables);
    }
}

/// By its number from 1 if it is known, or else after a 0 as it differs from the last that is.
impl Codec for Arc<Tables> {
    fn write(&self, out: &mut Writer) {
        if let Some(&number) = out.versions.get(&Arc::as_ptr(self).addr()) {
            return out.put(&number);
        }
        let base = out.tables.last().cloned().unwrap_or_default();
        let gone = base.iter().filter(|it| self.get(it.0, it.1).is_none());
        let gone: Vec<_> = gone.map(|it| TableName::new(it.0, it.1)).collect();
        let is_kept = |owner: &Name, name: &Name, table: &Table| {
            (base.get(owner, name)).is_some_and(|old| std::ptr::eq(old, table))
        };
        let changed: Vec<_> = self
            .iter()
            .filter(|it| !is_kept(it.0, it.1, it.2))
            .collect();
        out.put(&(0_usize, gone, changed.len()));
        for (owner, name, table) in changed {
            out.put(&TableName::new(owner, name));
            write_changes(base.get(owner, name), table, out);
        }
        out.know_tables(self.clone());
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        if let Some(at) = input.get::<usize>()?.checked_sub(1) {
            let known = input.tables.get(at).cloned();
            return known.ok_or_else(|| damaged("a version of the tables is missing"));
        }
        let mut tables = Arc::unwrap_or_clone(input.tables.last().cloned().unwrap_or_default());
        for TableName { owner, name, .. } in input.get::<Vec<_>>()? {
            tables.remove(&owner, &name);
        }
        for _ in 0..input.length()? {
            let TableName { owner, name, .. } = input.get()?;
            let table = read_changes(tables.get(&owner, &name), input)?;
            tables.put(&owner, &name, table);
        }
        let tables = Arc::new(tables);
        input.know_tables(tables.clone());
        Ok(tables)
    }
}

impl Codec for TableName {
    fn write(&self, out: &mut Writer) {
        out.put(&self.owner);
        out.put(&self.name);
    }

    fn read(input: &mut Reader<'_>) -> Read<TableName> {
        Ok(TableName::new(&input.get()?, &input.get()?))
    }
}
