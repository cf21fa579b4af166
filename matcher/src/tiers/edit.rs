//! Changes a running operator, and keeps its state.
//!
//! State is kept if it is what the new query would have built of the same events. So all that fills
//! it must stay as it was, and the events that are held must have every field that is now read.

use foldhash::HashSet;
use harken_lang::ir::{Expr, Query, Shape, WindowKind};
use harken_lang::plan::Plan;

use super::install::leaf_of;
use super::program::{Inner, Program, first_step};
use super::throttle::Throttle;
use super::timers::{Deadline, Timer};
use super::{Head, Kind, Operator, Tiers};
use crate::index::{Index, LeafId};
use crate::target::{Taker, Target};

impl Tiers {
    /// Gives an operator another plan over the same sources, if its state suits that. It
    /// `is_behind` if events that were read for the old plan still wait for its clock.
    pub(crate) fn edit(
        &mut self,
        slot: u32,
        plan: &Plan,
        is_behind: bool,
        index: &mut Index,
    ) -> bool {
        let mut program = self.acquire_program(plan, index);
        let mut leaf = index.acquire(&plan.query.first.sources, &first_step(&plan.query));
        let operator = &self.operators[slot as usize];
        let (old, new) = (
            &self.programs[operator.head.program],
            &self.programs[program],
        );
        let keeps_throttle = has_same_throttle_keys(&old.query, &new.query);
        let is_kept = self.has_same_input(operator, plan, leaf, is_behind, index)
            && fills_state_alike(&operator.kind, old, new)
            && (!(is_behind || holds_events(operator, old)) || reads_no_more(old, new))
            && (keeps_throttle || old.query.throttle.is_none() || has_more_state(old));
        if is_kept {
            let Operator {
                head,
                kind,
                throttle,
                ..
            } = &mut self.operators[slot as usize];
            let readers = &mut self.table_readers[head.domain as usize];
            *readers = *readers + u32::from(new.reads_tables()) - u32::from(old.reads_tables());
            let kept = throttle.take().filter(|_| keeps_throttle);
            *throttle = new.query.throttle.as_ref().map(|it| match kept {
                Some(mut kept) => {
                    kept.set_length(it.length);
                    kept
                }
                None => Box::new(Throttle::new(it.length)),
            });
            if let Some(listened) = head.leaf.as_mut().filter(|it| **it != leaf) {
                index.detach(*listened, head.own);
                index.attach(leaf, head.own);
                std::mem::swap(listened, &mut leaf);
            }
            let (edited, is_window) = (program, matches!(kind, Kind::Window(_)));
            program = head.program;
            self.change_head(slot, |head| head.program = edited);
            if is_window {
                self.replace_aggregates(slot as usize);
            }
        }
        index.release(leaf);
        self.release_program(program, index);
        is_kept
    }

    /// Whether the index and the clock bring it the same events under `plan`, whose first leaf is given.
    fn has_same_input(
        &self,
        operator: &Operator,
        plan: &Plan,
        first: LeafId,
        is_behind: bool,
        index: &mut Index,
    ) -> bool {
        let mut is_leaf_of = |step, leaf| {
            let new = leaf_of(step, index);
            index.release(new);
            new == leaf
        };
        let is_same = operator.head.leaf == Some(first);
        match (&operator.kind, &plan.query.shape) {
            // Its first step fills nothing.
            (Kind::Select, _) => is_same || !is_behind,
            (Kind::Monitor(_), _) => is_same,
            (Kind::Window(reader), _) => self.windows.item(reader.window as usize).leaf == first,
            (Kind::Sequence(attempts), Shape::Sequence(sequence)) => {
                let mut steps = plan.query.steps().zip(attempts.channels.iter().step_by(2));
                is_same
                    && attempts.within == sequence.within
                    && steps.all(|(step, channel)| {
                        channel.is_none_or(|it| {
                            is_leaf_of(step, self.channels.all.item(it as usize).leaf)
                        })
                    })
            }
            (Kind::Join(side), Shape::Join(join)) => {
                let second = self.past.stores.item(side.store as usize).leaf;
                is_same && side.within == join.within && is_leaf_of(&join.steps[0], second)
            }
            _ => false,
        }
    }

    /// Gives an operator's subscription a later place in the order of delivery.
    pub(crate) fn postpone(&mut self, slot: u32, place: Target) {
        let Head {
            subscription: before,
            domain,
            ..
        } = self.operators[slot as usize].head;
        for (taker, item) in self.wiring(slot as usize) {
            let item = item as usize;
            match taker {
                Taker::Store => self.past.stores.item_mut(item).rename_user(before, place),
                Taker::Summary => self
                    .past
                    .summaries
                    .item_mut(item)
                    .rename_user(before, place),
                Taker::Channel => self.channels.all.item_mut(item).rename_user(before, place),
                _ => {
                    let window = self.windows.item_mut(item);
                    window.rename_user(before, place);
                    window.rename_reader(before, place, slot as usize);
                }
            }
        }
        let timers = self.operators[slot as usize].timers();
        let deadlines = &mut self.timers[domain as usize].deadlines;
        for timer @ (time, _, deadline) in timers {
            if deadlines.remove(&timer) {
                deadlines.insert((time, place, deadline));
            }
        }
        self.change_head(slot, |head| head.subscription = place);
    }

    /// Of both sides, for a join.
    pub(super) fn change_head(&mut self, slot: u32, change: impl Fn(&mut Head)) {
        let operator = &mut self.operators[slot as usize];
        change(&mut operator.head);
        if let Kind::Join(side) = &operator.kind {
            let partner = side.partner as usize;
            change(&mut self.operators[partner].head);
        }
    }
}

impl Operator {
    /// Its own deadlines, and perhaps some that have fired.
    pub(super) fn timers(&self) -> Vec<Timer> {
        let mut timers: Vec<_> = match &self.kind {
            Kind::Monitor(monitor) => monitor.timers(&self.head).collect(),
            Kind::Sequence(attempts) => attempts.timer(&self.head).into_iter().collect(),
            Kind::Select | Kind::Join(_) | Kind::Window(_) => Vec::new(),
        };
        let alarm = Deadline::Alarm(self.head.own.slot() as u32);
        timers.extend(
            self.alarm
                .as_deref()
                .map(|time| (*time, self.head.subscription, alarm)),
        );
        timers
    }
}

fn fills_state_alike(kind: &Kind, old: &Program, new: &Program) -> bool {
    let (before, after) = (&old.query, &new.query);
    let subqueries = || old.subqueries.iter().zip(&new.subqueries);
    if old.subqueries.len() != new.subqueries.len() || !subqueries().all(|(a, b)| keeps_alike(a, b))
    {
        return false;
    }
    let has_same_rows = before.first == after.first && before.each == after.each;
    match (kind, &before.shape, &after.shape) {
        (Kind::Select, _, Shape::Single) => true,
        // Its open questions are about these very subqueries, and the variables in them.
        (Kind::Monitor(_), _, Shape::Single) => {
            has_same_rows && subqueries().all(|(a, b)| a.subquery == b.subquery)
        }
        (_, Shape::Window(a), Shape::Window(b)) => {
            let known: HashSet<_> = before
                .aggregates
                .iter()
                .map(super::window::nameless)
                .collect();
            let is_known = |it| known.contains(&super::window::nameless(it));
            has_same_rows && a == b && after.aggregates.iter().all(is_known)
        }
        (_, Shape::Sequence(a), Shape::Sequence(b)) | (_, Shape::Join(a), Shape::Join(b)) => {
            // With `once`, an attempt ends its rivals only if it passes `having`.
            let has_same_winners = !a.once
                || (before.having == after.having
                    && (before.having == Expr::TRUE
                        || (&before.select, &before.aggregates)
                            == (&after.select, &after.aggregates)));
            has_same_rows
                && has_same_winners
                && (&a.steps, &a.keys, a.once) == (&b.steps, &b.keys, b.once)
        }
        _ => false,
    }
}

/// Whether two subqueries need the same stores, summaries and channels.
fn keeps_alike(a: &Inner, b: &Inner) -> bool {
    let (one, other) = (&a.subquery, &b.subquery);
    (&one.sources, one.reach, &a.local, &a.ties.own)
        == (&other.sources, other.reach, &b.local, &b.ties.own)
        && (a.is_summary, &a.summaries) == (b.is_summary, &b.summaries)
        && (a.summaries.is_empty() || a.rebased_aggregates() == b.rebased_aggregates())
}

fn holds_events(operator: &Operator, program: &Program) -> bool {
    let own = match (&operator.kind, &program.query.shape) {
        (Kind::Select, _) => false,
        (_, Shape::Window(window)) => matches!(window.kind, WindowKind::While(..)),
        _ => true,
    };
    own || operator.head.lookups.iter().any(|it| it.store.is_some())
}

fn reads_no_more(old: &Program, new: &Program) -> bool {
    let (mut known, mut is_known) = (HashSet::default(), true);
    old.paths(|path| _ = known.insert(path.clone()));
    new.paths(|path| is_known &= known.contains(path));
    is_known
}

/// Besides its throttle's.
fn has_more_state(program: &Program) -> bool {
    program.query.shape != Shape::Single || !program.subqueries.is_empty()
}

fn has_same_throttle_keys(old: &Query, new: &Query) -> bool {
    // A key may name a column, which may stand elsewhere now, or hold something else.
    fn spell_out(expr: &mut Expr, query: &Query) {
        let mut columns = query.select.iter().flat_map(|select| &select.columns);
        match expr {
            Expr::Var(var, path) => {
                if let Some((_, column)) = columns.find(|(_, column)| column.var == *var) {
                    *expr = Expr::Get(Box::new(column.value.clone()), path.clone());
                }
            }
            _ => expr.children_mut(|child| spell_out(child, query)),
        }
    }
    let keys = |query: &Query| {
        let mut keys = query.throttle.as_ref()?.keys.clone();
        keys.iter_mut().for_each(|key| spell_out(key, query));
        let read: Vec<_> = keys.iter().flat_map(Expr::free_vars).collect();
        let aggregates = query.aggregates.iter().filter(|it| read.contains(&it.var));
        let columns = query
            .select
            .iter()
            .flat_map(|it| &it.columns)
            .map(|(_, column)| column);
        let named = columns
            .chain(&query.each)
            .filter(|it| read.contains(&it.var));
        Some((
            keys,
            aggregates.cloned().collect::<Vec<_>>(),
            named.cloned().collect::<Vec<_>>(),
        ))
    };
    keys(old).is_some_and(|before| Some(before) == keys(new))
}
