//! Tables: named rows that queries look into, such as a watchlist.
//!
//! Cost: a key is one lookup. Phrases and address blocks take one lookup for each length that
//! some key has, whatever the number of rows; their indexes are built at first use. A clone
//! shares its rows, so a change costs little however many versions are still being read.

mod trie;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use ipnet::IpNet;
use trie::Trie;

use crate::text::{Words, block_around, parse_block};
use crate::{Name, Object, Text, Value};

/// A row that a table cannot take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the row needs a text, a number or a Boolean in its key column `{column}`")]
pub struct TableError {
    column: Text,
}

type Cells = Arc<[(u32, Value)]>;

/// Rows under their keys, which compare as text.
#[derive(Clone, Debug)]
pub struct Table {
    key_column: Text,
    /// Column names are kept once; a row holds their numbers.
    columns: indexmap::IndexSet<Text, foldhash::fast::RandomState>,
    rows: Trie<Text, Cells>,
    len: usize,
    phrases: OnceLock<ByLength<Text>>,
    blocks: OnceLock<ByLength<IpNet>>,
}

impl Table {
    /// An empty table whose rows have their key in `key_column`.
    pub fn new(key_column: &str) -> Table {
        Table {
            key_column: key_column.into(),
            columns: Default::default(),
            rows: Trie::default(),
            len: 0,
            phrases: OnceLock::new(),
            blocks: OnceLock::new(),
        }
    }

    /// The column that holds the keys.
    pub fn key_column(&self) -> &str {
        &self.key_column
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a row, in place of any other with its key.
    pub fn insert(&mut self, row: Object) -> Result<(), TableError> {
        let Some(key) = row.get(&self.key_column).and_then(Value::to_text) else {
            let column = self.key_column.clone();
            return Err(TableError { column });
        };
        self.insert_under(key, row);
        Ok(())
    }

    /// Adds a row under `key`, whatever its key column holds.
    #[doc(hidden)]
    pub fn insert_under(&mut self, key: Text, row: Object) {
        let numbered = |(column, value)| (self.columns.insert_full(column).0 as u32, value);
        let cells = row.into_iter().map(numbered).collect();
        if self.rows.insert(key.clone(), cells).is_none() {
            self.reindex(&key, 1);
        }
    }

    /// Removes the row with this key, and says whether there was one.
    pub fn remove(&mut self, key: &Value) -> bool {
        let removed = key.to_text().filter(|key| self.rows.remove(key).is_some());
        removed.inspect(|key| self.reindex(key, -1)).is_some()
    }

    /// The row with this key.
    pub fn get(&self, key: &Value) -> Option<Object> {
        let cells = self.rows.get(&key.to_text()?)?.iter();
        let named = cells.map(|(at, value)| (self.columns[*at as usize].clone(), value.clone()));
        Some(named.collect())
    }

    /// Builds now the indexes that queries have needed of `other`, so that no event waits for them
    /// once this table has replaced it.
    pub fn prepare_like(&self, other: &Table) {
        if other.phrases.get().is_some() {
            self.phrases.get_or_init(|| self.index(as_phrase));
        }
        if other.blocks.get().is_some() {
            self.blocks.get_or_init(|| self.index(as_block));
        }
    }

    /// What makes this table of `base`, by key: each row to set, or none for one to remove. If one
    /// is a changed clone of the other, it costs about what was changed.
    #[doc(hidden)]
    pub fn changes_from<'a>(
        &'a self,
        base: &'a Table,
    ) -> Vec<(
        &'a Text,
        Option<impl ExactSizeIterator<Item = (&'a Text, &'a Value)>>,
    )> {
        let mut changes = Vec::new();
        self.rows
            .for_each_apart(&base.rows, 0, &mut |key, cells, old| {
                if old.is_none_or(|old| !Arc::ptr_eq(old, cells)) {
                    changes.push((key, Some(cells)));
                }
            });
        base.rows.for_each_apart(&self.rows, 0, &mut |key, _, new| {
            changes.extend(new.is_none().then_some((key, None)));
        });
        changes.sort_unstable_by_key(|(key, _)| *key);
        let named = |cells: &'a Cells| {
            cells
                .iter()
                .map(|(at, value)| (&self.columns[*at as usize], value))
        };
        changes
            .into_iter()
            .map(|(key, cells)| (key, cells.map(named)))
            .collect()
    }

    /// Every key with its row: those that are numbers by value, and then the others as text.
    pub fn sorted(&self) -> impl Iterator<Item = (&Text, Object)> {
        let mut keys = Vec::with_capacity(self.len);
        self.rows.for_each(&mut |key, _| keys.push(key));
        keys.sort_by_cached_key(|key| {
            let number = crate::Number::parse(key);
            (number.is_none(), number, *key)
        });
        keys.into_iter()
            .filter_map(|key| Some((key, self.get(&key.clone().into())?)))
    }

    pub(crate) fn has(&self, key: &Value) -> bool {
        key.to_text()
            .is_some_and(|key| self.rows.get(&key).is_some())
    }

    pub(crate) fn is_mentioned_in(&self, words: &Words) -> bool {
        let phrases = self.phrases.get_or_init(|| self.index(as_phrase));
        let mut runs = phrases
            .lengths
            .keys()
            .flat_map(|&length| words.runs(length));
        runs.any(|run| phrases.entries.get(run).is_some())
    }

    pub(crate) fn covers(&self, address: IpAddr) -> bool {
        let blocks = self.blocks.get_or_init(|| self.index(as_block));
        let lengths = blocks.lengths.keys();
        let mut around = lengths.filter_map(|&length| block_around(address, length as u8));
        around.any(|block| blocks.entries.get(&block).is_some())
    }

    fn index<T: Clone + Hash + Eq>(&self, read: fn(&str) -> Option<(T, usize)>) -> ByLength<T> {
        let mut index = ByLength {
            entries: Trie::default(),
            lengths: BTreeMap::new(),
        };
        self.rows.for_each(&mut |key, _| index.count(read(key), 1));
        index
    }

    fn reindex(&mut self, key: &str, change: i32) {
        self.len = self.len.wrapping_add_signed(change as isize);
        if let Some(phrases) = self.phrases.get_mut() {
            phrases.count(as_phrase(key), change);
        }
        if let Some(blocks) = self.blocks.get_mut() {
            blocks.count(as_block(key), change);
        }
    }
}

/// Freeing a million rows takes long, and whoever lets go of them last is likely matching events.
impl Drop for Table {
    fn drop(&mut self) {
        if self.rows.is_costly_to_drop() {
            let rows = std::mem::take(&mut self.rows);
            let contents = (rows, self.phrases.take(), self.blocks.take());
            // With no thread to be had, they are freed here.
            let _ = std::thread::Builder::new().spawn(move || drop(contents));
        }
    }
}

fn as_phrase(key: &str) -> Option<(Text, usize)> {
    let words = Words::of(key);
    (!words.is_empty()).then(|| (words.to_text(), words.len()))
}

fn as_block(key: &str) -> Option<(IpNet, usize)> {
    parse_block(key).map(|block| (block, block.prefix_len().into()))
}

/// Counts, because two keys may spell one phrase or block.
#[derive(Clone, Debug)]
struct ByLength<T> {
    entries: Trie<T, i32>,
    lengths: BTreeMap<usize, i32>,
}

impl<T: Clone + Hash + Eq> ByLength<T> {
    fn count(&mut self, entry: Option<(T, usize)>, change: i32) {
        let Some((entry, length)) = entry else { return };
        let count = self.entries.remove(&entry).unwrap_or(0) + change;
        if count > 0 {
            self.entries.insert(entry, count);
        }
        let count = self.lengths.remove(&length).unwrap_or(0) + change;
        if count > 0 {
            self.lengths.insert(length, count);
        }
    }
}

/// Which table a query means: its owner's, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    /// Whose table it is.
    pub owner: Name,
    /// What she called it.
    pub name: Name,
    is_view: bool,
}

impl TableName {
    /// The table `name` of `owner`.
    pub fn new(owner: &Name, name: &Name) -> TableName {
        let (owner, name) = (owner.clone(), name.clone());
        TableName {
            owner,
            name,
            is_view: false,
        }
    }

    /// The view `name` of `owner`.
    pub fn of_view(owner: &Name, name: &Name) -> TableName {
        TableName {
            is_view: true,
            ..TableName::new(owner, name)
        }
    }

    /// Whether results keep it current.
    pub fn is_view(&self) -> bool {
        self.is_view
    }

    /// The subject that its rows have as events. No wildcard reaches it.
    #[doc(hidden)]
    pub fn subject(&self) -> crate::Pattern {
        let subject = format!("harken.table.{}.{}", self.owner, self.name);
        subject.parse().expect("names are tokens")
    }
}

/// Every owner's tables. A clone shares each table until that is changed.
#[derive(Clone, Debug, Default)]
pub struct Tables(BTreeMap<TableName, Arc<Table>>);

impl Tables {
    /// No tables.
    pub fn new() -> Tables {
        Tables::default()
    }

    /// The table `name` of `owner`.
    pub fn get(&self, owner: &Name, name: &Name) -> Option<&Table> {
        self.find(&TableName::new(owner, name))
    }

    /// The table that a query names.
    pub fn find(&self, name: &TableName) -> Option<&Table> {
        self.0.get(name).map(Arc::as_ref)
    }

    /// The table `name` of `owner`, to change its rows.
    pub fn get_mut(&mut self, owner: &Name, name: &Name) -> Option<&mut Table> {
        self.0
            .get_mut(&TableName::new(owner, name))
            .map(Arc::make_mut)
    }

    /// Adds or replaces a table.
    pub fn put(&mut self, owner: &Name, name: &Name, table: Table) {
        self.0.insert(TableName::new(owner, name), Arc::new(table));
    }

    /// Removes a table, and says whether there was one.
    pub fn remove(&mut self, owner: &Name, name: &Name) -> bool {
        self.0.remove(&TableName::new(owner, name)).is_some()
    }

    /// Each owner, name and table, in that order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name, &Table)> {
        self.0
            .iter()
            .map(|(id, table)| (&id.owner, &id.name, &**table))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::parse_address;

    #[test]
    fn clones_of_a_large_table_stay_apart_and_know_how_they_differ() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::new("k"), BTreeMap::<Text, Object>::new());
        for changes in [100, 1000, 3, 20_000, 50] {
            let (base, mut replayed) = (table.clone(), model.clone());
            for step in 0..changes {
                let key = Text::from(rng.u32(..20_000).to_string());
                if rng.u8(..4) == 0 {
                    assert_eq!(
                        table.remove(&key.clone().into()),
                        model.remove(&key).is_some()
                    );
                } else {
                    let row = Object::from_iter([
                        ("k".into(), key.clone().into()),
                        ("v".into(), step.into()),
                    ]);
                    table.insert(row.clone()).unwrap();
                    model.insert(key, row);
                }
            }
            assert!(
                replayed
                    .iter()
                    .all(|(key, row)| base.get(&key.clone().into()).as_ref() == Some(row))
            );
            let found = table.changes_from(&base);
            assert!(found.len() <= changes);
            for (key, cells) in found {
                match cells {
                    Some(cells) => replayed.insert(
                        key.clone(),
                        cells.map(|(a, b)| (a.clone(), b.clone())).collect(),
                    ),
                    None => replayed.remove(key),
                };
            }
            assert_eq!((table.len(), &replayed), (model.len(), &model));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn indexes_agree_with_a_scan_while_rows_come_and_go(
            changes in prop::collection::vec(
                (any::<bool>(), r"[aAb -]{0,5}|10\.0\.[01]\.[01]/(8|24|32)|::/0"),
                1..30,
            ),
            text in "[ab ]{0,9}",
            address in r"(::ffff:)?1[01]\.0\.[01]\.[01]|::1",
        ) {
            let (words, address) = (Words::of(&text), parse_address(&address).unwrap());
            let (mut table, mut keys) = (Table::new("k"), std::collections::BTreeSet::new());
            for (add, key) in changes {
                if add {
                    table.insert(Object::from_iter([("k".into(), key.as_str().into())])).unwrap();
                    keys.insert(key);
                } else {
                    prop_assert_eq!(table.remove(&key.as_str().into()), keys.remove(&key));
                }
                let mentioned = keys.iter().any(|key| words.mentions(&Words::of(key)));
                let mut blocks = keys.iter().filter_map(|key| parse_block(key));
                prop_assert_eq!(table.is_mentioned_in(&words), mentioned);
                prop_assert_eq!(table.covers(address), blocks.any(|it| it.contains(&address)));
            }
        }
    }
}
