//! The results of one event or deadline, gathered in any order and then put in the stated one.

use std::ops::Range;

use harken_lang::eval::{Outcome, Scope, rank};
use harken_lang::ir::Top;
use harken_lang::{Time, Value};

use super::debut::{CohortId, Trigger};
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
    order: Order,
    data: Range<usize>,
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
        query
            .select
            .iter()
            .try_for_each(|select| scope.bind_columns(select))?;
        if !scope.holds(&query.having)? {
            return Ok(false);
        }
        match &query.select {
            None => plain(&mut self.json),
            Some(select) if select.star.is_some() => {
                Value::from(scope.columns(select)).write_json(&mut self.json)
            }
            Some(select) => {
                for (label, (_, column)) in view.program.labels.iter().zip(&select.columns) {
                    self.json.extend_from_slice(label);
                    scope
                        .read(column.var, &Default::default())
                        .write_json(&mut self.json);
                }
                self.json.push(b'}');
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
        causes.sort_unstable();
        causes.dedup();
        let (subscription, data) = (view.head.subscription, start..self.json.len());
        self.all.push(Draft {
            subscription,
            causes,
            suppressed: 0,
            muted: view
                .head
                .debut
                .as_ref()
                .filter(|it| it.mutes(trigger, self.now))
                .map(|it| it.cohort),
            is_kept: true,
            limits: limits.map(Box::new),
            order,
            data,
        });
        Ok(true)
    }

    pub(super) fn sort(&mut self) {
        self.all
            .sort_by_key(|draft| (draft.subscription, draft.order));
    }

    /// Hands each operator that limits its results those results, to reorder and to drop.
    pub(super) fn limit(&mut self, mut apply: impl FnMut(usize, &mut [Draft])) {
        for results in self
            .all
            .chunk_by_mut(|a, b| a.subscription == b.subscription)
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
