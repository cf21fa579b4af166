//! The masked forms of one event, and which target is given which.

use std::sync::Arc;

use super::Record;
use crate::checkpoint::{Codec, Read, Reader, Writer, require};
use crate::target::Target;

/// A target that is not listed is given the event whole.
#[derive(Clone, Default)]
pub(crate) struct Masked {
    records: Vec<Arc<Record>>,
    /// Sorted, each with its place in `records`.
    targets: Vec<(Target, usize)>,
}

impl Masked {
    #[inline]
    pub(crate) fn of(&self, target: Target) -> Option<&Arc<Record>> {
        self.find(target).map(|at| &self.records[at])
    }

    /// The form that `target` is given, to replace it for all who share it.
    pub(crate) fn of_mut(&mut self, target: Target) -> Option<&mut Arc<Record>> {
        self.find(target).map(|at| &mut self.records[at])
    }

    #[inline]
    fn find(&self, target: Target) -> Option<usize> {
        let at = self.targets.binary_search_by_key(&target, |it| it.0).ok()?;
        Some(self.targets[at].1)
    }

    pub(crate) fn give(&mut self, target: Target, record: &Arc<Record>) {
        let known = self.records.iter().rposition(|it| Arc::ptr_eq(it, record));
        let place = known.unwrap_or_else(|| {
            self.records.push(record.clone());
            self.records.len() - 1
        });
        match self.targets.binary_search_by_key(&target, |it| it.0) {
            Ok(at) => self.targets[at].1 = place,
            Err(at) => self.targets.insert(at, (target, place)),
        }
    }

    pub(crate) fn merge(&mut self, other: &Masked) {
        for &(target, at) in &other.targets {
            self.give(target, &other.records[at]);
        }
    }

    #[inline]
    pub(crate) fn records_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        self.records.iter_mut().map(Arc::make_mut)
    }

    /// Drops the targets that get no new name.
    pub(crate) fn rename(&mut self, name: impl Fn(Target) -> Option<Target>) {
        self.targets
            .retain_mut(|(target, _)| name(*target).map(|new| *target = new).is_some());
        self.targets.sort();
    }

    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.targets.clear();
    }
}

impl Codec for Masked {
    fn write(&self, out: &mut Writer) {
        out.put(&self.records);
        out.put(&self.targets);
    }

    fn read(input: &mut Reader<'_>) -> Read<Masked> {
        let (records, targets): (Vec<_>, Vec<(Target, usize)>) = input.get()?;
        let is_whole = targets.iter().all(|(_, at)| *at < records.len());
        require(is_whole, "an event is missing")?;
        Ok(Masked { records, targets })
    }
}
