//! Running aggregates by key, for subqueries that are tied by equalities alone. It is a sliding
//! window that reports when asked, and with no bound it keeps no events at all.
//!
//! `=` on lists is not key equality: it holds for any common element. So events are grouped by
//! their whole sets of elements, and a question merges the groups that it overlaps. With no lists
//! that is one group, and costs the same however long the range is.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};
use harken_lang::eval::Scope;
use harken_lang::ir::{Aggregate, Expr};
use harken_lang::{Duration, Time, Value};
use smallvec::SmallVec;

use super::combination;
use super::filing::{Key, scalars};
use super::shared::{Item, State};
use super::totals::{Contributions, Mark, Totaled, Totals, contributions};
use super::view::Context;
use crate::checkpoint::codec;
use crate::cow::{Frozen, Queue, Slots};
use crate::reader::Record;
use crate::target::Taker;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Definition {
    /// The event's side of each equality.
    pub sides: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    pub lag: Lag,
}

/// How long ago the events of a summary happened, at most and at least.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lag {
    pub oldest: Duration,
    pub newest: Duration,
}

#[derive(Clone)]
struct Member {
    time: Time,
    number: u64,
    key: Key,
    values: Contributions,
}

#[derive(Clone)]
struct Group {
    key: Key,
    totals: Totals,
    newest: Time,
    /// The time under which it stands in `ageing`.
    aged: Time,
}

pub(super) struct Saved {
    incoming: Queue<Member>,
    groups: Frozen<Group>,
}

codec!(Saved { incoming, groups });
codec!(Member {
    time,
    number,
    key,
    values
});
codec!(Group {
    key,
    totals,
    newest,
    aged
});

#[derive(Default)]
pub(super) struct Summary {
    /// Events that are still too recent to count.
    incoming: Queue<Member>,
    groups: Slots<Group>,
    by_key: HashMap<Key, usize>,
    /// The groups whose keys hold a list, under each element of their first side.
    with_lists: HashMap<Value, BTreeSet<usize>>,
    /// Each group once, under a time at or before its newest event's.
    ageing: BinaryHeap<Reverse<(Time, usize)>>,
    entries: usize,
}

/// Questions evict what has aged, and are asked through a shared reference.
impl State for RefCell<Summary> {
    type Definition = Definition;
    type Saved = Saved;
    const TAKER: Taker = Taker::Summary;

    fn admits_newcomers(&self, is_awaited: bool) -> bool {
        self.entries() == 0 && !is_awaited
    }

    fn entries(&self) -> usize {
        self.borrow().entries + self.borrow().incoming.len()
    }

    fn expiry(&self, Definition { lag, .. }: &Definition, _: Duration) -> Option<(Time, Duration)> {
        let summary = self.borrow();
        let counted = summary
            .ageing
            .peek()
            .map(|Reverse((time, _))| *time + lag.oldest);
        // In a range that ends before it begins, an event is old before it counts.
        let incoming = summary
            .incoming
            .front()
            .map(|member| member.time + lag.oldest.max(lag.newest));
        Some((counted.or(incoming)?, lag.oldest))
    }

    fn expire(&mut self, definition: &Definition, _: Duration, now: Time) {
        let (summary, horizon) = (self.get_mut(), now - definition.lag.oldest);
        summary.admit(definition, now);
        while let Some(&Reverse((_, id))) = summary.ageing.peek().filter(|it| it.0.0 < horizon) {
            summary.ageing.pop();
            match summary.evict(id, horizon) {
                true => {
                    let group = &mut summary.groups[id];
                    group.aged = group.newest;
                    summary.ageing.push(Reverse((group.aged, id)));
                }
                false => summary.remove(id),
            }
        }
    }

    fn save(&mut self, _: &Definition) -> Saved {
        let summary = self.get_mut();
        Saved {
            incoming: summary.incoming.share(),
            groups: summary.groups.share(),
        }
    }

    fn restore(&mut self, saved: Saved, definition: &Definition, _: Context<'_>) {
        let summary = self.get_mut();
        let groups = saved.groups.thaw();
        for (id, group) in groups.iter() {
            summary.list(id, group);
            let is_bounded = definition.lag.oldest != Duration::FOREVER;
            summary
                .ageing
                .extend(is_bounded.then_some(Reverse((group.aged, id))));
        }
        (summary.incoming, summary.groups) = (saved.incoming, groups);
    }
}

impl Item<RefCell<Summary>> {
    pub(super) fn add(&mut self, record: &Record, context: Context<'_>) {
        let (definition, summary) = (&*self.definition, self.state.get_mut());
        let mut scope = Scope::of(&context, record);
        if let Some(key) = key(&definition.sides, &mut scope) {
            let values = contributions(&definition.aggregates, &mut scope).unwrap_or_default();
            summary.incoming.push_back(Member {
                time: record.instant(),
                number: record.number,
                key,
                values,
            });
            summary.admit(definition, record.instant());
        }
    }

    /// The aggregates, as of `now`, of the events that equal `others`; nothing if there is none.
    pub(super) fn ask(
        &self,
        others: &[Expr],
        now: Time,
        scope: &mut Scope<'_, Record>,
    ) -> Option<Totaled> {
        let aggregates = &self.definition.aggregates;
        match self.groups_for(others, now, scope)[..] {
            [] => None,
            [only] => {
                let Summary {
                    groups, entries, ..
                } = &mut *self.borrow_mut();
                let totals = &mut groups[only].totals;
                // A declared aggregate catches up when it is asked, which may fill its tables.
                *entries -= totals.entries();
                let values = totals.values(aggregates);
                *entries += totals.entries();
                Some(values)
            }
            _ => {
                let mut merged = Totals::new(aggregates);
                self.merge_into(&mut merged, others, now, scope);
                Some(merged.values(aggregates))
            }
        }
    }

    /// Adds those same events to `totals`.
    pub(super) fn merge_into(
        &self,
        totals: &mut Totals,
        others: &[Expr],
        now: Time,
        scope: &mut Scope<'_, Record>,
    ) {
        for id in self.groups_for(others, now, scope) {
            totals.merge(
                &self.definition.aggregates,
                &self.borrow().groups[id].totals,
            );
        }
    }

    fn groups_for(
        &self,
        others: &[Expr],
        now: Time,
        scope: &mut Scope<'_, Record>,
    ) -> SmallVec<[usize; 2]> {
        let Some(key) = key(others, scope) else {
            return SmallVec::new();
        };
        let mut summary = self.borrow_mut();
        summary.admit(&self.definition, now);
        let mut overlapping = summary.overlapping(&key);
        overlapping.retain(|id| summary.evict(*id, now - self.definition.lag.oldest));
        overlapping
    }
}

/// For each equality a scalar, or a list of several distinct ones.
fn key(sides: &[Expr], scope: &mut Scope<'_, Record>) -> Option<Key> {
    let normal = |value: Value| match (value.is_scalar(), &value) {
        (true, _) => Some(value),
        (false, list) => match scalars(list)[..] {
            [] => None,
            [one] => Some(one.clone()),
            ref several => Some(several.iter().copied().cloned().collect()),
        },
    };
    sides.iter().map(|side| normal(scope.get(side))).collect()
}

fn has_list(key: &Key) -> bool {
    !key.iter().all(Value::is_scalar)
}

/// The elements under which a group with this key stands in `with_lists`.
fn listed_under(key: &Key) -> &[Value] {
    match has_list(key) {
        true => key[0].elements(),
        false => &[],
    }
}

impl Summary {
    /// Counts the events that are old enough by `now`.
    fn admit(
        &mut self,
        Definition {
            aggregates, lag, ..
        }: &Definition,
        now: Time,
    ) {
        let is_bounded = lag.oldest != Duration::FOREVER;
        while self
            .incoming
            .front()
            .is_some_and(|member| member.time <= now - lag.newest)
            && let Some(Member {
                time,
                number,
                key,
                values,
            }) = self.incoming.pop_front()
        {
            let id = self.by_key.get(&key).copied().unwrap_or_else(|| {
                let id = self.insert(Group {
                    key,
                    totals: Totals::new(aggregates),
                    newest: time,
                    aged: time,
                });
                self.ageing
                    .extend(is_bounded.then_some(Reverse((time, id))));
                id
            });
            self.evict(id, now - lag.oldest);
            let group = &mut self.groups[id];
            self.entries -= group.totals.entries();
            group.totals.add_values(
                aggregates,
                Mark {
                    pane: if is_bounded { time.nanos() } else { 0 },
                    number,
                },
                &values,
            );
            self.entries += group.totals.entries();
            group.newest = time;
        }
    }

    fn insert(&mut self, group: Group) -> usize {
        self.list(self.groups.vacant_key(), &group);
        self.groups.insert(group)
    }

    fn list(&mut self, id: usize, group: &Group) {
        for element in listed_under(&group.key) {
            self.with_lists
                .entry(element.clone())
                .or_default()
                .insert(id);
        }
        self.by_key.insert(group.key.clone(), id);
        self.entries += group.totals.entries();
    }

    fn remove(&mut self, id: usize) {
        let group = self.groups.remove(id);
        for element in listed_under(&group.key) {
            if self
                .with_lists
                .get_mut(element)
                .is_some_and(|ids| ids.remove(&id) && ids.is_empty())
            {
                self.with_lists.remove(element);
            }
        }
        self.by_key.remove(&group.key);
        self.entries -= group.totals.entries();
    }

    /// Drops what came before `horizon`, and says whether anything is left.
    fn evict(&mut self, id: usize, horizon: Time) -> bool {
        let group = &mut self.groups[id];
        self.entries -= group.totals.entries();
        group.totals.evict(horizon.nanos());
        self.entries += group.totals.entries();
        group.newest >= horizon
    }

    fn overlapping(&self, key: &Key) -> SmallVec<[usize; 2]> {
        if self.with_lists.is_empty() && !has_list(key) {
            return self.by_key.get(key).copied().into_iter().collect();
        }
        let combinations = key.iter().fold(1_usize, |count, side| {
            count.saturating_mul(side.elements().len())
        });
        let mut found: SmallVec<[usize; 2]> = if combinations > self.groups.len() {
            self.groups.iter().map(|(id, _)| id).collect()
        } else {
            let sides: Vec<_> = key.iter().map(Value::elements).collect();
            let plain = (0..combinations)
                .filter_map(|number| self.by_key.get(&combination(&sides, number)[..]));
            let listed = key[0]
                .elements()
                .iter()
                .filter_map(|element| self.with_lists.get(element));
            plain.chain(listed.flatten()).copied().collect()
        };
        found.sort_unstable();
        found.dedup();
        let wanted: Vec<HashSet<&Value>> = key
            .iter()
            .map(|side| side.elements().iter().collect())
            .collect();
        found.retain(|id| {
            self.groups[*id]
                .key
                .iter()
                .zip(&wanted)
                .all(|(side, wanted)| side.elements().iter().any(|it| wanted.contains(it)))
        });
        found
    }
}
