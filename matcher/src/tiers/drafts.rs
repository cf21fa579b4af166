//! The results of one event or deadline, gathered in any order and then put in the stated one.

use std::ops::Range;
use std::sync::Arc;

use harken_lang::eval::{Outcome, Scope, rank};
use harken_lang::ir::{Expr, Top, WindowKind};
use harken_lang::{Time, Value};

use super::debut::{CohortId, Trigger};
use super::miner::Maker;
use super::totals::Values;
use super::view::View;
use crate::reader::{Causes, MOST_CAUSES, Record};
use crate::target::Target;

/// Among one subscription's results: its first event, then its joined event or its element.
pub(super) type Order = [u64; 3];

pub(crate) struct Draft {
    pub subscription: Target,
    pub causes: Causes,
    pub suppressed: u64,
    /// If it is not to be delivered: the cohort that alone may read it.
    pub muted: Option<CohortId>,
    pub(super) is_kept: bool,
    pub(super) limits: Option<Box<Limits>>,
    /// If it is for a miner, and not to be delivered.
    feed: Option<Box<Feed>>,
    instance: u32,
    order: Order,
    data: Range<usize>,
}

/// What a miner is told besides a draft's data.
pub(crate) struct Feed {
    pub operator: u32,
    pub causes: Causes,
    pub muted: Option<CohortId>,
    /// For a task: the values that each key takes, and whether a `while` window goes on.
    pub choices: Vec<Vec<Value>>,
    pub goes_on: bool,
}

/// What `order by` and `throttle` go by.
pub(super) struct Limits {
    operator: usize,
    rank: Value,
    pub key: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct Drafts {
    all: Vec<Draft>,
    json: Vec<u8>,
    /// Of the event or the deadline.
    pub(super) now: Time,
    /// Whether miners have work: drafts, or one of the following.
    is_fed: bool,
    /// The operators whose alarms have rung, and taps with their events.
    alarms: Vec<u32>,
    tapped: Vec<(u32, Arc<Record>)>,
}

impl Drafts {
    /// Applies `select` and `having`, and says whether that gave a result. `plain` writes the
    /// result of a query with no `select`.
    pub(super) fn add(
        &mut self,
        view: &View<'_>,
        scope: &mut Scope<'_, Record>,
        (order, trigger): (Order, Trigger),
        causes: impl DoubleEndedIterator<Item = u64>,
        plain: impl FnOnce(&mut Vec<u8>),
    ) -> Outcome<bool> {
        let (query, start) = (&view.program.query, self.json.len());
        let mut values = Values::new();
        for (_, column) in query.select.iter().flat_map(|select| &select.columns) {
            let value = scope.value(&column.value)?;
            if view.program.reads_columns {
                scope.set(column.var, value.clone());
            }
            values.push(value);
        }
        if !matches!(query.having, Expr::Const(Value::Bool(true))) && !scope.holds(&query.having)? {
            return Ok(false);
        }
        match &query.select {
            None => plain(&mut self.json),
            Some(select) if select.star.is_some() => {
                Value::from(scope.columns(select)).write_json(&mut self.json)
            }
            Some(select) => {
                for (label, value) in view.program.labels.iter().zip(&values) {
                    self.json.extend_from_slice(label);
                    value.write_json(&mut self.json);
                }
                let close = if select.columns.is_empty() { "{}" } else { "}" };
                self.json.extend_from_slice(close.as_bytes());
            }
        }
        let limits = (query.top.is_some() || query.throttle.is_some()).then(|| Limits {
            operator: view.head.own.slot(),
            rank: query.top.as_ref().map(|top| scope.get(&top.by)).into(),
            key: query
                .throttle
                .iter()
                .flat_map(|it| &it.keys)
                .map(|key| scope.get(key))
                .collect(),
        });
        // The newest are kept.
        let mut causes: Causes = causes.rev().take(MOST_CAUSES).collect();
        if causes.len() > 1 {
            causes.sort_unstable();
            causes.dedup();
        }
        let (subscription, data) = (view.head.subscription, start..self.json.len());
        let debut = view.head.debut.as_ref();
        let muted = debut
            .filter(|it| it.mutes(trigger, self.now))
            .map(|it| it.cohort);
        let feed = query.ending.is_some().then(|| {
            self.is_fed = true;
            Box::new(Feed {
                operator: view.head.own.slot() as u32,
                causes: causes.clone(),
                muted,
                choices: scope
                    .key_choices(query.run().iter().flat_map(|it| &it.keys).map(|it| &it.1)),
                goes_on: match query.run().and_then(|it| it.window.as_ref()) {
                    Some(WindowKind::While(condition, _)) => scope.passes(condition),
                    _ => true,
                },
            })
        });
        self.all.push(Draft {
            subscription,
            causes,
            suppressed: 0,
            muted,
            is_kept: true,
            limits: limits.map(Box::new),
            feed,
            instance: view.head.instance,
            order,
            data,
        });
        Ok(true)
    }

    /// Adds a miner's result, which `write` writes.
    pub(crate) fn put(
        &mut self,
        maker: Maker,
        causes: Causes,
        suppressed: u64,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.json.len();
        write(&mut self.json);
        self.all.push(Draft {
            subscription: maker.subscription,
            causes,
            suppressed,
            muted: maker.muted,
            is_kept: true,
            limits: None,
            feed: None,
            instance: maker.instance,
            order: Order::default(),
            data: start..self.json.len(),
        });
    }

    pub(super) fn ring(&mut self, operator: u32) {
        self.is_fed = true;
        self.alarms.push(operator);
    }

    pub(super) fn tap(&mut self, operator: u32, record: &Arc<Record>) {
        self.is_fed = true;
        self.tapped.push((operator, record.clone()));
    }

    #[inline]
    pub(crate) fn is_fed(&self) -> bool {
        self.is_fed
    }

    pub(super) fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        let all = if self.is_fed {
            &mut self.all[..]
        } else {
            &mut []
        };
        all.iter_mut().filter_map(|it| it.feed.as_deref_mut())
    }

    /// Takes out the drafts that are for miners, in order.
    pub(crate) fn take_feeds(&mut self) -> Vec<(Feed, Vec<u8>)> {
        self.is_fed = false;
        let fed = self
            .all
            .extract_if(.., |it| it.feed.is_some())
            .filter(|it| it.is_kept);
        fed.filter_map(|it| Some((*it.feed?, self.json[it.data].into())))
            .collect()
    }

    pub(crate) fn take_alarms(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.alarms)
    }

    pub(crate) fn take_tapped(&mut self) -> Vec<(u32, Arc<Record>)> {
        std::mem::take(&mut self.tapped)
    }

    pub(super) fn drop_those(&mut self, is_stopped: impl Fn(Target) -> bool) {
        self.all.retain(|it| !is_stopped(it.subscription));
    }

    pub(super) fn sort(&mut self) {
        self.all
            .sort_by_key(|draft| (draft.subscription, draft.instance, draft.order));
    }

    /// Puts miners' results in their turn, each one's as they were made.
    pub(crate) fn sort_by_maker(&mut self) {
        self.all
            .sort_by_key(|draft| (draft.subscription, draft.instance));
    }

    /// Hands each operator that limits its results those results, to reorder and to drop.
    pub(super) fn limit(&mut self, mut apply: impl FnMut(usize, &mut [Draft])) {
        for results in self
            .all
            .chunk_by_mut(|a, b| (a.subscription, a.instance) == (b.subscription, b.instance))
        {
            if let Some(limits) = &results[0].limits {
                apply(limits.operator, results);
            }
        }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Draft, &[u8])> {
        self.all
            .iter()
            .filter(|draft| draft.is_kept)
            .map(|draft| (draft, &self.json[draft.data.clone()]))
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.all.clear();
        self.json.clear();
    }
}

pub(super) fn keep_top(results: &mut [Draft], top: &Top) {
    results.sort_by(|a, b| match (&a.limits, &b.limits) {
        (Some(a), Some(b)) => rank(&a.rank, &b.rank, top.descending),
        _ => std::cmp::Ordering::Equal,
    });
    results
        .iter_mut()
        .skip(top.limit)
        .for_each(|draft| draft.is_kept = false);
}
