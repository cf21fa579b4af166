//! Tumbling, hopping and sliding windows over a random sample.
//!
//! The chance of being taken changes with the load, so each event carries its own weight. The
//! engine's aggregates have no weights, so these are windows of their own.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::{Scope, rank};
use harken_lang::ir::{Expr, Fold, Query, Window, WindowKind};
use harken_lang::{Duration, Event, Subscription, Time, Value};

use super::finish::{Draft, Finish};
use super::tally::{Scale, Tally};
use super::{Method, Turn};
use crate::glance::Marks;
use crate::{Bound, Offer};

/// Going through this many kept values for a report is a unit of work.
const VALUES_IN_A_UNIT: usize = 64;

/// An event under one of its keys.
struct Row {
    time: Time,
    key: Arc<[Value]>,
    weight: f64,
    /// To each aggregate.
    given: Vec<Value>,
}

struct Group {
    /// The numbers and times of its rows; of the first alone, if rows never leave.
    rows: VecDeque<(u64, Time)>,
    tallies: Vec<Tally>,
}

impl Group {
    fn entries(&self) -> usize {
        1 + self.tallies.iter().map(Tally::len).sum::<usize>()
    }
}

pub(super) struct Windows {
    query: Arc<Query>,
    window: Arc<Window>,
    finish: Finish,
    groups: HashMap<Arc<[Value]>, Group>,
    /// Oldest first; kept only if they leave one by one.
    rows: VecDeque<Row>,
    numbered: u64,
    entries: usize,
    /// The start and the end of the next tumbling or hopping window to close.
    open: Option<(Time, Time)>,
}

impl Windows {
    pub(super) fn new(subscription: &Subscription, window: &Window, tag: u64) -> Windows {
        Windows {
            query: Arc::new(subscription.plan().query.clone()),
            window: Arc::new(window.clone()),
            finish: Finish::new(subscription, tag),
            groups: HashMap::default(),
            rows: VecDeque::new(),
            numbered: 0,
            entries: 0,
            open: None,
        }
    }

    /// Adds a row to its group's tallies, or with `sign` -1 takes it out.
    fn tally(&mut self, row: &Row, weight: f64, sign: i8) {
        let Some(group) = self.groups.get_mut(&row.key) else {
            return;
        };
        self.entries -= group.entries();
        for ((tally, aggregate), given) in group
            .tallies
            .iter_mut()
            .zip(&self.query.aggregates)
            .zip(&row.given)
        {
            tally.add(aggregate, given, weight, sign);
            if !self.window.kind.slides() {
                tally.prune(aggregate);
            }
        }
        self.entries += group.entries();
    }

    /// Gives its own weight to the newest row, which was tallied with a weight of 1.
    fn reweigh(&mut self, row: &Row) {
        let Some(group) = self.groups.get_mut(&row.key).filter(|_| row.weight != 1.0) else {
            return;
        };
        let tallies = group
            .tallies
            .iter_mut()
            .zip(&self.query.aggregates)
            .zip(&row.given);
        for ((tally, aggregate), given) in
            tallies.filter(|((it, _), _)| !matches!(it, Tally::Listed(_)))
        {
            tally.add(aggregate, given, 1.0, -1);
            tally.add(aggregate, given, row.weight, 1);
        }
    }

    /// Lets a row's group know of it, before it is tallied.
    fn enrol(&mut self, row: &Row) {
        let group = self.groups.entry(row.key.clone()).or_insert_with(|| {
            self.entries += 1;
            Group {
                rows: VecDeque::new(),
                tallies: self.query.aggregates.iter().map(Tally::new).collect(),
            }
        });
        self.numbered += 1;
        if self.window.kind.slides() || group.rows.is_empty() {
            group.rows.push_back((self.numbered, row.time));
        }
    }

    fn evict(&mut self, before: Time) {
        while self.rows.front().is_some_and(|it| it.time < before)
            && let Some(row) = self.rows.pop_front()
        {
            self.tally(&row, row.weight, -1);
            if let Some(group) = self.groups.get_mut(&row.key) {
                group.rows.pop_front();
                if group.rows.is_empty() {
                    self.entries -= group.entries();
                    self.groups.remove(&row.key);
                }
            }
        }
    }

    /// A result for the group of `key`, with the work that it took. `certain` is what the newest row
    /// gave, if the report is about that.
    fn report(
        &self,
        key: &[Value],
        scope: &mut Scope<'_, Event>,
        scale: Scale,
        certain: &[Value],
    ) -> (Option<(Draft, Vec<Bound>)>, usize) {
        let (group, query) = (&self.groups[key], &*self.query);
        self.window
            .keys
            .iter()
            .zip(key)
            .for_each(|(it, value)| scope.set(it.var, value.clone()));
        let (mut bounds, mut values) = (Vec::new(), 0);
        for (at, (aggregate, tally)) in query.aggregates.iter().zip(&group.tallies).enumerate() {
            let (value, range) =
                tally.value(aggregate, scale, certain.get(at).unwrap_or(&Value::Null));
            scope.set(aggregate.var, value);
            if matches!(aggregate.fold, Fold::Percentile(_) | Fold::Collect) {
                values += tally.len();
            }
            let columns = query.select.iter().flat_map(|it| &it.columns);
            let showing =
                columns.filter(|(_, it)| it.value == Expr::Var(aggregate.var, Default::default()));
            bounds.extend(showing.filter_map(|(name, _)| {
                range.map(|(low, high)| Bound {
                    column: name.clone(),
                    low,
                    high,
                })
            }));
        }
        let draft = Finish::draft(query, scope, Default::default);
        (draft.map(|it| (it, bounds)), values / VALUES_IN_A_UNIT)
    }

    fn close(&mut self, (start, end): (Time, Time), turn: &mut Turn<'_>) {
        let time = end - Duration::NANOSECOND;
        let scale = scale(start, time, turn);
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_unstable_by_key(|(_, group)| group.rows[0]);
        let (mut drafts, mut work) = (Vec::new(), 0);
        for (key, _) in groups {
            let mut scope = Scope::new(&turn.shared.tables);
            scope.set(self.window.start, start.nanos().into());
            scope.set(self.window.end, end.nanos().into());
            let (draft, units) = self.report(key, &mut scope, scale, &[]);
            drafts.extend(draft);
            work += units;
        }
        if let Some(top) = &self.query.top {
            drafts.sort_by(|a, b| rank(&a.0.rank, &b.0.rank, top.descending));
            drafts.truncate(top.limit);
        }
        turn.spend(work);
        self.deliver(drafts, time, None, turn);
    }

    fn deliver(
        &mut self,
        drafts: Vec<(Draft, Vec<Bound>)>,
        time: Time,
        cause: Option<u64>,
        turn: &mut Turn<'_>,
    ) {
        if drafts.is_empty() {
            return;
        }
        let share = turn
            .seen(
                self.open.map_or(time - super::span(&self.query), |it| it.0),
                time,
            )
            .share;
        for (draft, bounds) in drafts {
            if let Some(mut result) = self.finish.release(draft, time, turn.shared.stored) {
                (result.share, result.bounds) = (share, bounds);
                result.causes.extend(cause);
                turn.spend(1);
                turn.out.push(result);
            }
        }
    }
}

fn scale(from: Time, to: Time, turn: &Turn<'_>) -> Scale {
    let (seen, unknown) = (
        turn.sight.coverage.seen(from, to),
        turn.sight.uncounted.until(),
    );
    Scale {
        stretch: seen.stretch,
        share: seen.share,
        is_open: unknown > Time::MIN && unknown >= from,
    }
}

/// Every way of picking one value for each key, with the last changing fastest; at most `most`.
fn combinations(choices: Vec<Vec<Value>>, most: usize) -> Vec<Vec<Value>> {
    choices.into_iter().fold(vec![Vec::new()], |keys, choices| {
        let longer = keys.iter().flat_map(|key| {
            choices
                .iter()
                .map(|it| [&key[..], std::slice::from_ref(it)].concat())
        });
        longer.take(most).collect()
    })
}

impl Method for Windows {
    fn take(&mut self, offer: &Offer<'_>, _: &Marks, time: Time, turn: &mut Turn<'_>) {
        let (query, window) = (self.query.clone(), self.window.clone());
        let sliding = match &window.kind {
            WindowKind::Sliding(length) => Some(*length),
            WindowKind::Fixed(grid)
                if time
                    < self
                        .open
                        .get_or_insert_with(|| grid.first_ending_after(time))
                        .0 =>
            {
                return;
            }
            _ => None,
        };
        let room = turn
            .shared
            .stored
            .saturating_sub(self.entries + self.rows.len());
        if room == 0 {
            return turn.refuse(time);
        }
        let Some(weight) = turn.sample(time) else {
            return;
        };
        let event = offer.parse(time);
        let scale = sliding.map(|length| scale(time - length, time, turn));
        let mut scope = Scope::of(&turn.shared.tables, &event);
        let (mut reports, mut rows, mut work) = (Vec::new(), 0, 0);
        for element in scope.rows(query.each.as_ref()) {
            element
                .into_iter()
                .for_each(|(var, value)| scope.set(var, value));
            if !scope.passes(&query.first.condition) {
                continue;
            }
            for key in combinations(scope.key_choices(&window.keys), room - rows) {
                window
                    .keys
                    .iter()
                    .zip(&key)
                    .for_each(|(it, value)| scope.set(it.var, value.clone()));
                let given = query.aggregates.iter().map(|it| {
                    scope
                        .passes(&it.filter)
                        .then(|| scope.get(&it.argument))
                        .into()
                });
                let row = Row {
                    time,
                    key: key.into(),
                    weight,
                    given: given.collect(),
                };
                self.enrol(&row);
                if let Some(scale) = scale {
                    // The report exists only because this event was taken, so there it stands for no other.
                    self.tally(&row, 1.0, 1);
                    let oldest = self.groups[&row.key].rows[0];
                    scope.set(window.start, oldest.1.nanos().into());
                    scope.set(window.end, time.nanos().into());
                    let (draft, units) = self.report(&row.key, &mut scope, scale, &row.given);
                    reports.extend(draft.map(|it| (oldest.0, it)));
                    work += units;
                    self.reweigh(&row);
                } else {
                    self.tally(&row, weight, 1);
                }
                if window.kind.slides() {
                    self.rows.push_back(row);
                }
                rows += 1;
            }
            if rows >= room {
                break;
            }
        }
        drop(scope);
        turn.spend(work + rows.saturating_sub(1));
        reports.sort_by_key(|(oldest, _)| *oldest);
        self.deliver(
            reports.into_iter().map(|(_, it)| it).collect(),
            time,
            Some(offer.position),
            turn,
        );
    }

    fn advance(&mut self, clock: Time, turn: &mut Turn<'_>) {
        if let WindowKind::Sliding(length) = self.window.kind {
            return self.evict(clock - length);
        }
        while let Some(open) = self.open.filter(|(_, end)| *end <= clock) {
            self.close(open, turn);
            self.open = match &self.window.kind {
                WindowKind::Fixed(grid) if self.window.kind.slides() => {
                    Some(grid.first_ending_after(open.1)).filter(|next| next.1 > open.1)
                }
                _ => None,
            };
            self.evict(self.open.map_or(Time::MAX, |(start, _)| start));
            if self.rows.is_empty() {
                (self.open, self.entries) = (None, 0);
                self.groups.clear();
            }
        }
    }

    fn entries(&self) -> usize {
        self.entries + self.rows.len() + self.finish.entries()
    }
}
