//! The keys that something asks about.
//!
//! Below the top level it goes by name alone, whatever the depth. That keeps a little more than is
//! needed, and spares a trie of all the ways in which a path can be spelled with dotted keys.

use std::cell::{Cell, RefCell};

use harken_lang::{Path, Segment, Text};

use crate::interner::{Interner, slot};
use crate::short::{Short, ShortMap};

#[derive(Default)]
pub(crate) struct Wanted {
    pub(super) names: Interner<Text>,
    /// By name.
    pub(super) uses: Vec<Uses>,
    /// The short names that are wanted at the top, again.
    pub(super) short_at_top: ShortMap<u32>,
    /// For each place among an event's members, the key to expect there, and its number if wanted.
    pub(super) shape: RefCell<Vec<(Short, Option<u32>)>>,
    /// How many fields the last event gave.
    pub(super) last_fields: Cell<usize>,
    /// How many want whole events.
    pub(super) whole: u32,
    /// How many call `provenance()`.
    provenance: u32,
}

/// How many paths use a name in each way.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub at_top: u32,
    pub nested: u32,
    /// They end here, so the value is needed with all that is in it.
    pub whole: u32,
}

impl Wanted {
    /// Stands for an event's provenance. An event is no list, so it is no path into one.
    pub(crate) fn provenance_path() -> Path {
        Path::from_iter([Segment::Index(u32::MAX)])
    }

    pub(crate) fn has_provenance(&self) -> bool {
        self.provenance > 0
    }

    pub(crate) fn add(&mut self, path: &Path) {
        self.count(path, 1);
    }

    pub(crate) fn remove(&mut self, path: &Path) {
        self.count(path, -1);
    }

    /// The number of a name that some path has.
    pub(crate) fn key(&self, name: &str) -> u32 {
        self.names.find(name).expect("the path was added")
    }

    /// How many things are wanted: keys, and the whole.
    pub(crate) fn len(&self) -> usize {
        self.names.len() + usize::from(self.whole > 0)
    }

    fn count(&mut self, path: &Path, change: i32) {
        self.shape.get_mut().clear();
        let Some(last) = path.last_key() else {
            let count = match *path == Self::provenance_path() {
                true => &mut self.provenance,
                false => &mut self.whole,
            };
            *count = count.wrapping_add_signed(change);
            return;
        };
        let keys = path
            .segments()
            .iter()
            .skip(1)
            .filter_map(|segment| match segment {
                Segment::Key(key) => Some((key.clone(), false)),
                Segment::Index(_) => None,
            });
        for (name, at_top) in path
            .first_keys()
            .map(|key| (Text::from(key), true))
            .chain(keys)
        {
            let whole = name.ends_with(last.as_str());
            let short = Short::of(&name);
            let key = if change > 0 {
                self.names.acquire(name).0
            } else {
                self.key(&name)
            };
            let uses = slot(&mut self.uses, key);
            for (count, counts) in [
                (&mut uses.at_top, at_top),
                (&mut uses.nested, !at_top),
                (&mut uses.whole, whole),
            ] {
                *count = count.wrapping_add_signed(change * i32::from(counts));
            }
            if let Some(short) = short {
                match uses.at_top {
                    0 => self.short_at_top.remove(short),
                    _ => *self.short_at_top.entry(short) = key,
                }
            }
            if change < 0 {
                self.names.release(key);
            }
        }
    }
}
