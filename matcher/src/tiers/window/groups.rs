//! What a window holds for each key, and when each kind of window reports.
//!
//! Cost: a row is added once, however many hopping windows it falls into, and no kind keeps rows
//! that its aggregates do not need. A key is forgotten when it holds nothing.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::ir::{Aggregate, Grid, WindowKind};
use harken_lang::{Duration, Time};

use crate::checkpoint::codec;
use crate::cow::{Frozen, Slots};
use crate::reader::{Causes, MOST_CAUSES, Record};
use crate::tiers::drafts::Order;
use crate::tiers::filing::Key;
use crate::tiers::select::Row;
use crate::tiers::totals::{Mark, Totaled, Totals, pop_before};

/// A row under one of its keys.
pub(super) struct Arrival<'a> {
    pub row: &'a Row,
    pub key: Key,
    /// Which of the row's keys this is.
    pub choice: u64,
    pub aggregates: &'a [Aggregate],
}

pub(in crate::tiers) struct Report {
    pub key: Key,
    pub totals: Totaled,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub ended: bool,
    pub newest: Option<Row>,
    pub order: Order,
    pub causes: Causes,
}

/// Rows that leave together, known by the first of them.
#[derive(Clone)]
struct Pane {
    id: i64,
    first: Order,
    time: Option<Time>,
}

#[derive(Clone)]
pub(super) struct Group {
    key: Key,
    totals: Totals,
    panes: VecDeque<Pane>,
    /// The log positions of the newest rows, with their panes.
    recent: VecDeque<(i64, u64)>,
    last_time: Option<Time>,
    /// Only a `while` reports on its newest row after that has gone by.
    newest: Option<Box<Row>>,
    rows: u64,
    due: Option<Time>,
    /// The time under which it stands in `ageing`, if it does.
    aged: Option<Time>,
}

codec!(Pane { id, first, time });
codec!(Group {
    key,
    totals,
    panes,
    recent,
    last_time,
    newest,
    rows,
    due,
    aged
});

#[derive(Default)]
pub(super) struct Groups {
    all: Slots<Group>,
    by_key: HashMap<Key, u32>,
    /// For a sliding window: each group once, under a time at or before its newest row's.
    ageing: BinaryHeap<Reverse<(Time, u32)>>,
    entries: usize,
}

impl Group {
    fn entries(&self) -> usize {
        self.panes.len().max(self.totals.entries())
    }

    fn push(&mut self, pane: i64, mut arrival: Arrival<'_>, scope: &mut Scope<'_, Record>) {
        let record = &arrival.row.record;
        if self.panes.back().is_none_or(|last| last.id != pane) {
            // Whether the key reads `1` or `1.0` must not depend on rows that have left.
            self.key = std::mem::take(&mut arrival.key);
            self.panes.push_back(Pane {
                id: pane,
                first: [record.number, arrival.row.place, arrival.choice],
                time: record.time,
            });
        }
        self.totals.add(
            arrival.aggregates,
            Mark {
                pane,
                number: record.number,
            },
            scope,
        );
        for cause in &record.causes {
            if self.recent.len() >= MOST_CAUSES {
                self.recent.pop_front();
            }
            self.recent.push_back((pane, *cause));
        }
        self.last_time = record.time;
        self.rows += 1;
    }

    fn evict(&mut self, pane: i64) {
        self.totals.evict(pane);
        while self.panes.front().is_some_and(|oldest| oldest.id < pane) {
            self.panes.pop_front();
        }
        while pop_before(&mut self.recent, pane).is_some() {}
    }

    fn report(&mut self, aggregates: &[Aggregate], newest: Option<&Row>) -> Option<Report> {
        let oldest = self.panes.front()?;
        Some(Report {
            key: self.key.clone(),
            totals: self.totals.values(aggregates),
            start: oldest.time,
            end: self.last_time,
            ended: false,
            newest: newest.or(self.newest.as_deref()).cloned(),
            order: oldest.first,
            causes: self.recent.iter().map(|(_, cause)| *cause).collect(),
        })
    }
}

impl Groups {
    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    pub(super) fn save(&mut self) -> Frozen<Group> {
        self.all.share()
    }

    pub(super) fn restore(saved: Frozen<Group>) -> Groups {
        let mut groups = Groups {
            all: saved.thaw(),
            ..Groups::default()
        };
        groups.by_key.reserve(groups.all.len());
        for (id, group) in groups.all.iter() {
            groups.by_key.insert(group.key.clone(), id as u32);
            groups
                .ageing
                .extend(group.aged.map(|time| Reverse((time, id as u32))));
            groups.entries += group.entries();
        }
        groups
    }

    /// Frees what the aggregates in these places keep.
    pub(super) fn clear(&mut self, places: &[usize]) {
        for group in self.all.values_mut() {
            self.entries -= group.entries();
            places.iter().for_each(|place| group.totals.clear(*place));
            self.entries += group.entries();
        }
    }

    pub(super) fn deadlines(&self) -> impl Iterator<Item = (Time, u32)> {
        self.all
            .iter()
            .filter_map(|(id, group)| Some((group.due?, id as u32)))
    }

    pub(super) fn contents(&self, aggregates: &[Aggregate], most: usize) -> (usize, Vec<Report>) {
        let mut open: Vec<_> = self.all.iter().map(|(_, group)| group).collect();
        open.sort_by_key(|group| group.panes.front().map(|oldest| oldest.first));
        (
            open.len(),
            open.into_iter()
                .take(most)
                // Of a copy: asking for a percentile moves numbers, and a look must change nothing.
                .filter_map(|group| group.clone().report(aggregates, None))
                .collect(),
        )
    }

    /// Adds a row, which `scope` binds. `arm` sets or clears a group's deadline.
    pub(super) fn add(
        &mut self,
        kind: &WindowKind,
        arrival: Arrival<'_>,
        scope: &mut Scope<'_, Record>,
        arm: &mut impl FnMut(Time, u32, bool),
    ) -> Option<Report> {
        let (now, aggregates) = (arrival.row.record.instant(), arrival.aggregates);
        let known = self.by_key.get(&arrival.key).copied();
        let (pane, first_due) = match kind {
            WindowKind::Fixed(grid) => {
                let (start, end) = grid.first_ending_after(now);
                // Between two hopping windows that do not touch, a row counts in neither.
                (start <= now).then_some(())?;
                (pane_of(grid, start, now), Some(end - Duration::NANOSECOND))
            }
            WindowKind::While(condition, _) if !scope.passes(condition) => {
                return self.break_run(known?, aggregates, arm);
            }
            WindowKind::While(_, length) => (0, length.map(|length| now + length)),
            WindowKind::Session(gap) => (0, Some(now + *gap)),
            WindowKind::Sliding(_) => (now.nanos(), None),
            WindowKind::Rows { every, .. } => (
                pane_of_row(known.map_or(0, |id| self.all[id as usize].rows), *every),
                None,
            ),
        };
        let id = known.unwrap_or_else(|| {
            let id = self.insert(&arrival, first_due);
            first_due.into_iter().for_each(|due| arm(due, id, true));
            if matches!(kind, WindowKind::Sliding(_)) {
                self.age(id, now);
            }
            id
        });
        let row = arrival.row;
        self.change(id, |group| {
            group.push(pane, arrival, scope);
            match kind {
                WindowKind::Fixed(_) | WindowKind::Session(_) => return None,
                WindowKind::Sliding(length) => group.evict((now - *length).nanos()),
                WindowKind::Rows { size, every } => {
                    let oldest = group.rows.checked_sub(*size)?;
                    group.evict(pane_of_row(oldest, *every));
                    (oldest % every == 0).then_some(())?;
                }
                WindowKind::While(_, length) => {
                    group.newest = Some(Box::new(row.clone()));
                    (length.is_none() && group.rows == 1).then_some(())?;
                }
            }
            group.report(aggregates, Some(row))
        })
    }

    /// The report that is due, if any, and the group's next deadline.
    pub(super) fn on_deadline(
        &mut self,
        kind: &WindowKind,
        id: u32,
        now: Time,
        aggregates: &[Aggregate],
    ) -> (Option<Report>, Option<Time>) {
        let (report, next) = self.change(id, |group| match kind {
            WindowKind::Fixed(grid) => {
                let (start, end) = grid.first_ending_after(now);
                let report = group.report(aggregates, None).map(|it| Report {
                    start: Some(start),
                    end: Some(end),
                    ..it
                });
                let (next_start, next_end) = grid.first_ending_after(end);
                group.evict(if next_end > end {
                    next_start.nanos()
                } else {
                    i64::MAX
                });
                (
                    report,
                    (!group.panes.is_empty()).then_some(next_end - Duration::NANOSECOND),
                )
            }
            WindowKind::Session(gap) => match group
                .last_time
                .map(|last| last + *gap)
                .filter(|end| *end > now)
            {
                Some(later) => (None, Some(later)),
                None => (group.report(aggregates, None), None),
            },
            _ => (group.report(aggregates, None), None),
        });
        self.all[id as usize].due = next;
        if next.is_none() && !matches!(kind, WindowKind::While(..)) {
            self.remove(id);
        }
        (report, next)
    }

    /// A run that has not yet lasted long enough to report gives nothing.
    fn break_run(
        &mut self,
        id: u32,
        aggregates: &[Aggregate],
        arm: &mut impl FnMut(Time, u32, bool),
    ) -> Option<Report> {
        let mut group = self.remove(id);
        if let Some(due) = group.due {
            arm(due, id, false);
            return None;
        }
        group.report(aggregates, None).map(|report| Report {
            ended: true,
            ..report
        })
    }

    pub(super) fn least_recent(&self) -> Option<Time> {
        self.ageing.peek().map(|Reverse((time, _))| *time)
    }

    pub(super) fn forget_before(&mut self, horizon: Time) {
        while let Some(&Reverse((_, id))) = self.ageing.peek().filter(|it| it.0.0 < horizon) {
            self.ageing.pop();
            match self.all[id as usize]
                .last_time
                .filter(|last| *last >= horizon)
            {
                Some(last) => {
                    self.change(id, |group| group.evict(horizon.nanos()));
                    self.age(id, last);
                }
                None => drop(self.remove(id)),
            }
        }
    }

    fn age(&mut self, id: u32, time: Time) {
        self.all[id as usize].aged = Some(time);
        self.ageing.push(Reverse((time, id)));
    }

    fn insert(&mut self, arrival: &Arrival<'_>, due: Option<Time>) -> u32 {
        let (key, totals) = (arrival.key.clone(), Totals::new(arrival.aggregates));
        let group = Group {
            key,
            totals,
            panes: VecDeque::with_capacity(1),
            recent: VecDeque::new(),
            last_time: None,
            newest: None,
            rows: 0,
            due,
            aged: None,
        };
        self.entries += group.entries();
        let id = self.all.insert(group) as u32;
        self.by_key.insert(arrival.key.clone(), id);
        id
    }

    fn remove(&mut self, id: u32) -> Group {
        let group = self.all.remove(id as usize);
        self.by_key.remove(&group.key);
        self.entries -= group.entries();
        group
    }

    fn change<T>(&mut self, id: u32, change: impl FnOnce(&mut Group) -> T) -> T {
        let group = &mut self.all[id as usize];
        self.entries -= group.entries();
        let outcome = change(group);
        self.entries += group.entries();
        outcome
    }
}

/// The start of the last window that holds `time`, given that of the first.
fn pane_of(grid: &Grid, first_start: Time, time: Time) -> i64 {
    let steps = if grid.zone.is_some() {
        0
    } else {
        (time - first_start).nanos() / grid.step.nanos()
    };
    first_start.nanos() + steps * grid.step.nanos()
}

/// Reports begin at every `every`th row, so the rows in between leave together. Those that no
/// report holds go with the report before them.
fn pane_of_row(row: u64, every: u64) -> i64 {
    (row / every) as i64
}
