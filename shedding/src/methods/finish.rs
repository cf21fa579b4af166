//! `select`, `having` and `throttle`, for the methods that have no engine.

use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::ir::{Expr, Query, Shape};
use harken_lang::{Duration, Event, Object, Subscription, Text, Time, Topic, Value};

use crate::Provisional;

/// A result that has passed `having`.
pub(super) struct Draft {
    data: Value,
    /// What `order by` goes by.
    pub rank: Value,
    throttle_key: Vec<Value>,
}

pub(super) struct Finish {
    topic: Topic,
    tag: u64,
    key: Option<Arc<[Text]>>,
    throttle: Option<Duration>,
    /// When each key last passed, and how many have been dropped since.
    passed: HashMap<Vec<Value>, (Time, u64)>,
}

impl Finish {
    pub(super) fn new(subscription: &Subscription, tag: u64) -> Finish {
        let query = &subscription.plan().query;
        Finish {
            topic: subscription.topic().clone(),
            tag,
            key: key_columns(query),
            throttle: query.throttle.as_ref().map(|it| it.length),
            passed: HashMap::default(),
        }
    }

    /// `plain` is the result if there is no `select`.
    pub(super) fn draft(
        query: &Query,
        scope: &mut Scope<'_, Event>,
        plain: impl FnOnce() -> Object,
    ) -> Option<Draft> {
        query
            .select
            .iter()
            .try_for_each(|it| scope.bind_columns(it))
            .ok()?;
        scope.passes(&query.having).then(|| Draft {
            data: query
                .select
                .as_ref()
                .map_or_else(plain, |it| scope.columns(it))
                .into(),
            rank: query.top.as_ref().map(|it| scope.get(&it.by)).into(),
            throttle_key: query
                .throttle
                .iter()
                .flat_map(|it| &it.keys)
                .map(|it| scope.get(it))
                .collect(),
        })
    }

    /// Nothing if the throttle drops it. The throttle remembers no more than `room` keys.
    pub(super) fn release(&mut self, draft: Draft, time: Time, room: usize) -> Option<Provisional> {
        let mut suppressed = 0;
        if let Some(length) = self
            .throttle
            .filter(|_| !draft.throttle_key.contains(&Value::Null))
        {
            match self.passed.get_mut(&draft.throttle_key) {
                Some((then, dropped)) if time - *then < length => {
                    *dropped += 1;
                    return None;
                }
                Some((_, dropped)) => suppressed = *dropped,
                None => self.make_room(time - length, room),
            }
            self.passed.insert(draft.throttle_key, (time, 0));
        }
        let mut data = Vec::new();
        draft.data.write_json(&mut data);
        Some(Provisional {
            topic: self.topic.clone(),
            tag: self.tag,
            time: Some(time),
            data,
            causes: Vec::new(),
            suppressed,
            share: 1.0,
            bounds: Vec::new(),
            key: self.key.clone(),
        })
    }

    fn make_room(&mut self, run_out: Time, room: usize) {
        if self.passed.len() >= room {
            self.passed.retain(|_, (then, _)| *then > run_out);
            // Otherwise the next result would scan them all again.
            if self.passed.len() > room / 2 {
                self.passed.clear();
            }
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.passed.len()
    }
}

/// The columns that tell one result of a window from the others of its time: all that no aggregate,
/// and no sliding window's start, goes into.
pub(super) fn key_columns(query: &Query) -> Option<Arc<[Text]>> {
    let Shape::Window(window) = &query.shape else {
        return None;
    };
    let is_estimated = |expr: &Expr| {
        let vars = expr.free_vars();
        vars.contains(&window.start) || query.aggregates.iter().any(|it| vars.contains(&it.var))
    };
    let columns = query.select.iter().flat_map(|it| &it.columns);
    Some(
        columns
            .filter(|(_, it)| !is_estimated(&it.value))
            .map(|(name, _)| name.clone())
            .collect(),
    )
}
