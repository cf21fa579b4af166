//! Running aggregates by key, for subqueries that look straight back and are tied by equalities.
//! It is a sliding window that reports when asked, and with no bound it keeps no events at all.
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
use slab::Slab;
use smallvec::SmallVec;

use super::filing::scalars;
use super::shared::{Item, State};
use super::totals::{Mark, Totals};
use super::view::Context;
use crate::reader::Record;
use crate::target::Taker;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Definition {
    /// The event's side of each equality.
    pub sides: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    pub length: Duration,
}

/// For each equality a scalar, or a list of several distinct ones.
type Key = SmallVec<[Value; 1]>;

struct Group {
    key: Key,
    totals: Totals,
    newest: Time,
}

#[derive(Default)]
pub(super) struct Summary {
    groups: Slab<Group>,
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
    const TAKER: Taker = Taker::Summary;

    fn admits_newcomers(&self) -> bool {
        self.borrow().groups.is_empty()
    }

    fn entries(&self) -> usize {
        self.borrow().entries
    }

    fn expiry(&self, definition: &Definition, _: Duration) -> Option<(Time, Duration)> {
        self.borrow()
            .ageing
            .peek()
            .map(|Reverse((time, _))| (*time + definition.length, definition.length))
    }

    fn expire(&mut self, definition: &Definition, _: Duration, now: Time) {
        let (summary, horizon) = (self.get_mut(), now - definition.length);
        while let Some(&Reverse((_, id))) = summary.ageing.peek().filter(|it| it.0.0 < horizon) {
            summary.ageing.pop();
            match summary.evict(id, horizon) {
                true => summary
                    .ageing
                    .push(Reverse((summary.groups[id].newest, id))),
                false => summary.remove(id),
            }
        }
    }
}

impl Item<RefCell<Summary>> {
    pub(super) fn add(&mut self, record: &Record, context: Context<'_>) {
        let (definition, summary, now) = (&self.definition, self.state.get_mut(), record.instant());
        let mut scope = Scope::of(&context, record);
        let Some(key) = key(&definition.sides, &mut scope) else {
            return;
        };
        let is_bounded = definition.length != Duration::FOREVER;
        let id = summary.by_key.get(&key).copied().unwrap_or_else(|| {
            let id = summary.insert(Group {
                key,
                totals: Totals::new(&definition.aggregates),
                newest: now,
            });
            summary
                .ageing
                .extend(is_bounded.then_some(Reverse((now, id))));
            id
        });
        summary.evict(id, now - definition.length);
        let group = &mut summary.groups[id];
        let mark = Mark {
            pane: if is_bounded { now.nanos() } else { 0 },
            number: record.number,
        };
        summary.entries -= group.totals.entries();
        group.totals.add(&definition.aggregates, mark, &mut scope);
        summary.entries += group.totals.entries();
        group.newest = now;
    }

    /// The aggregates of the events before `now` that equal `others`; nothing if there is none.
    pub(super) fn ask(
        &self,
        others: &[Expr],
        now: Time,
        scope: &mut Scope<'_, Record>,
    ) -> Option<Vec<Value>> {
        let (key, mut summary) = (key(others, scope)?, self.state.borrow_mut());
        let mut overlapping = summary.overlapping(&key);
        overlapping.retain(|id| summary.evict(*id, now - self.definition.length));
        match overlapping[..] {
            [] => None,
            [only] => Some(
                summary.groups[only]
                    .totals
                    .values(&self.definition.aggregates),
            ),
            _ => {
                let mut merged = Totals::new(&self.definition.aggregates);
                overlapping.iter().for_each(|id| {
                    merged.merge(&self.definition.aggregates, &summary.groups[*id].totals)
                });
                Some(merged.values(&self.definition.aggregates))
            }
        }
    }
}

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

impl Summary {
    fn insert(&mut self, group: Group) -> usize {
        let id = self.groups.vacant_key();
        for element in group
            .key
            .iter()
            .take(usize::from(has_list(&group.key)))
            .flat_map(Value::elements)
        {
            self.with_lists
                .entry(element.clone())
                .or_default()
                .insert(id);
        }
        self.by_key.insert(group.key.clone(), id);
        self.entries += group.totals.entries();
        self.groups.insert(group)
    }

    fn remove(&mut self, id: usize) {
        let group = self.groups.remove(id);
        for element in group
            .key
            .iter()
            .take(usize::from(has_list(&group.key)))
            .flat_map(Value::elements)
        {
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
            let combination = |mut number: usize| {
                let pick = |side: &Value| {
                    let elements = side.elements();
                    let picked = elements[number % elements.len()].clone();
                    number /= elements.len();
                    picked
                };
                key.iter().map(pick).collect::<Key>()
            };
            let plain =
                (0..combinations).filter_map(|number| self.by_key.get(&combination(number)));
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
