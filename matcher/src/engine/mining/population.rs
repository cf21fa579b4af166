//! The instances of one model: one for each key, made when that is first seen.

use foldhash::HashMap;
use harken_lang::{Declaration, Value};
use harken_mining::Instance;

#[derive(Default)]
pub(super) struct Population {
    /// Unless it is private. Users of another version of the model must leave it alone.
    pub declaration: Option<Declaration>,
    instances: HashMap<Vec<Value>, Instance>,
    entries: usize,
}

impl Population {
    pub(super) fn of(declaration: Option<&Declaration>) -> Population {
        Population {
            declaration: declaration.cloned(),
            ..Population::default()
        }
    }

    /// One for each instance, and all of theirs.
    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    pub(super) fn change<T>(
        &mut self,
        key: &[Value],
        blank: impl FnOnce() -> Instance,
        change: impl FnOnce(&mut Instance) -> T,
    ) -> T {
        if !self.instances.contains_key(key) {
            self.insert(key.to_vec(), blank());
        }
        let instance = self.instances.get_mut(key).expect("it is there now");
        self.entries -= instance.entries();
        let outcome = change(instance);
        self.entries += instance.entries();
        outcome
    }

    pub(super) fn change_all(&mut self, mut change: impl FnMut(&mut Instance)) {
        for instance in self.instances.values_mut() {
            self.entries -= instance.entries();
            change(instance);
            self.entries += instance.entries();
        }
    }

    pub(super) fn insert(&mut self, key: Vec<Value>, instance: Instance) {
        self.entries += 1 + instance.entries();
        self.instances.insert(key, instance);
    }

    /// In no particular order.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&Vec<Value>, &Instance)> {
        self.instances.iter()
    }
}
