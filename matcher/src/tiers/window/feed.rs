//! Brings events and deadlines to a window, and its reports to its readers.

use std::sync::Arc;

use harken_lang::ir::WindowKind;
use harken_lang::{Time, Value};
use smallvec::SmallVec;

use super::groups::{Arrival, Report};
use super::{Definition, lifetime};
use crate::reader::Record;
use crate::tiers::debut::Trigger;
use crate::tiers::filing::Key;
use crate::tiers::meter::{Meter, units};
use crate::tiers::select::Row;
use crate::tiers::timers::Deadline;
use crate::tiers::view::View;
use crate::tiers::{Context, Drafts, Kind, Tiers};

impl Tiers {
    pub(in crate::tiers) fn feed_window(
        &mut self,
        slot: usize,
        record: &Arc<Record>,
        context: Context<'_>,
        drafts: &mut Drafts,
    ) {
        let item = self.windows.item_mut(slot);
        let (
            Definition {
                condition, window, ..
            },
            state,
        ) = (&*item.definition, &mut item.state);
        let (Some(&(_, operator)), Some(turn)) = (state.readers.first(), state.turn) else {
            return;
        };
        // The readers agree on all that is evaluated here, so any one's view will do.
        let head = &self.operators[operator].head;
        let view = View::new(context, head, &self.programs, &self.past, self.cap);
        let timers = &mut self.timers[item.domain as usize];
        let mut arm = |time, group, is_set| {
            let timer = (time, turn, Deadline::Window(slot as u32, group));
            if is_set {
                timers.deadlines.insert(timer)
            } else {
                timers.deadlines.remove(&timer)
            };
        };
        if state.elder.is_some() && state.catches_up.is_none() {
            state.catches_up = state
                .elder_alone_until
                .max(record.time)
                .zip(lifetime(&window.kind))
                .map(|(from, length)| from + length);
        }
        let has_choices = window.keys.iter().any(|key| key.each);
        let binds_keys =
            state.aggregates.may_read_keys || matches!(window.kind, WindowKind::While(..));
        let (mut reports, lap) = (SmallVec::<[Report; 1]>::new(), context.meter().lap());
        for row in Row::all(record, &view) {
            let mut scope = row.scope(&view);
            if !scope.passes(condition) {
                continue;
            }
            let choices = match has_choices {
                true => scope.key_choices(&window.keys),
                false => Vec::new(),
            };
            let combinations = choices
                .iter()
                .fold(1_usize, |count, it| count.saturating_mul(it.len()));
            if combinations > self.cap {
                self.overgrown
                    .extend(state.readers.iter().map(|(subscription, _)| subscription));
                break;
            }
            context
                .meter()
                .spend(combinations as u64 * units::AGGREGATE);
            for choice in 0..combinations {
                let key: Key = match has_choices {
                    true => combination(&choices, choice).into(),
                    false => window.keys.iter().map(|it| scope.get(&it.value)).collect(),
                };
                if binds_keys {
                    for (named, value) in window.keys.iter().zip(&key) {
                        scope.set(named.var, value.clone());
                    }
                }
                let arrival = Arrival {
                    row: &row,
                    key,
                    choice: choice as u64,
                    aggregates: &state.aggregates.all,
                };
                if let Some(report) = state
                    .groups
                    .add(&window.kind, arrival, &mut scope, &mut arm)
                {
                    reports.push(report);
                }
            }
        }
        item.owed += context.meter().since(lap);
        item.tend(self.cap, timers, &mut self.overgrown);
        if reports.is_empty() {
            return;
        }
        let readers = std::mem::take(&mut item.readers);
        for (_, operator) in &readers {
            self.work(
                *operator,
                record.instant(),
                context,
                drafts,
                |kind, work| {
                    if let Kind::Window(reader) = kind {
                        reports.iter().for_each(|report| {
                            reader.deliver(report, Trigger::event(record.is_past), work)
                        });
                    }
                },
            );
        }
        self.windows.item_mut(slot).readers = readers;
    }

    /// Closes one key's window, and leaves its report for each reader's turn.
    pub(in crate::tiers) fn close_window(
        &mut self,
        slot: usize,
        group: u32,
        now: Time,
        meter: &Meter,
    ) {
        let (item, lap) = (self.windows.item_mut(slot), meter.lap());
        meter.spend(units::AGGREGATE);
        let (state, deadlines) = (
            &mut item.state,
            &mut self.timers[item.domain as usize].deadlines,
        );
        let (report, next) = state.groups.on_deadline(
            &item.definition.window.kind,
            group,
            now,
            &state.aggregates.all,
        );
        deadlines.extend(
            next.zip(state.turn)
                .map(|(time, turn)| (time, turn, Deadline::Window(slot as u32, group))),
        );
        item.owed += meter.since(lap);
        let Some(report) = report.map(Arc::new) else {
            return;
        };
        for &(subscription, operator) in &state.readers {
            if let Kind::Window(reader) = &mut self.operators[operator].kind {
                deadlines.extend(reader.closed_at.replace(now).is_none().then_some((
                    now,
                    subscription,
                    Deadline::Operator(operator as u32, 0),
                )));
                reader.closed.push(report.clone());
            }
        }
    }
}

/// One way of picking a value for each key, with the last key changing fastest.
pub(crate) fn combination(choices: &[impl AsRef<[Value]>], mut number: usize) -> Vec<Value> {
    let picks = choices.iter().rev().map(AsRef::as_ref).map(|values| {
        let picked = values[number % values.len()].clone();
        number /= values.len();
        picked
    });
    let mut key: Vec<_> = picks.collect();
    key.reverse();
    key
}
