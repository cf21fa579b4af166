//! An engine of a member's own, which is shown only the events that are taken.

use std::collections::BTreeSet;

use harken_lang::{Diagnostic, Subscription, Table, TableName, Tables, Time, Topic};
use harken_matcher::{Engine, Input, Mode, Notice, Output, Past};

use crate::Provisional;
use crate::member::Shared;

pub(crate) struct Matching {
    engine: Engine,
    subscriptions: usize,
    reads: BTreeSet<TableName>,
    tables: Tables,
    /// Its share is 1 and it has no key, until its method says otherwise.
    pub(super) found: Vec<Provisional>,
}

impl Matching {
    pub(super) fn new(
        subscription: &Subscription,
        tag: u64,
        cap: usize,
        shared: &Shared,
    ) -> Matching {
        let mut matching = Matching {
            engine: Engine::new().lenient_tables().state_cap(cap),
            subscriptions: 0,
            reads: BTreeSet::new(),
            tables: shared.tables.clone(),
            found: Vec::new(),
        };
        matching.add(subscription.clone(), tag);
        matching
    }

    pub(crate) fn add(&mut self, subscription: Subscription, tag: u64) {
        for (name, _) in subscription.tables_at() {
            if self.reads.insert(name.clone()) {
                load(&mut self.engine, name, &self.tables);
            }
        }
        // It reads no topic, view or model, and tables may be missing, so nothing can refuse it.
        let applied = self
            .engine
            .apply([Ok::<_, Diagnostic>(subscription)], Mode::Apply, tag);
        self.subscriptions += applied.map_or(0, |it| it.added);
    }

    /// Says whether any subscription is left.
    pub(crate) fn remove(&mut self, topic: &Topic) -> bool {
        self.subscriptions -= usize::from(self.engine.remove(topic).is_ok());
        self.subscriptions > 0
    }

    pub(crate) fn set_tables(&mut self, tables: &Tables) {
        self.tables = tables.clone();
        self.reads
            .iter()
            .for_each(|name| load(&mut self.engine, name, tables));
    }

    /// Says whether the engine has lost its state, by going past its cap.
    pub(super) fn push(&mut self, input: Input<'_>) -> bool {
        // The event has passed the same reader, and is in order if that matters.
        _ = self
            .engine
            .push(input, &mut |it| self.found.push(provisional(it)));
        let mut has_lost = false;
        for notice in self.engine.take_notices() {
            if let Notice::Paused { topic, .. } = notice {
                _ = self.engine.resume(&topic, Past::Unseen);
                has_lost = true;
            }
        }
        has_lost
    }

    pub(super) fn advance(&mut self, clock: Time) {
        self.engine
            .advance(clock, &mut |it| self.found.push(provisional(it)));
    }

    pub(super) fn entries(&self) -> usize {
        let holdings = self
            .engine
            .subscriptions()
            .filter_map(|it| self.engine.holding(&it.topic()));
        holdings.map(|it| it.entries()).sum()
    }
}

fn load(engine: &mut Engine, name: &TableName, tables: &Tables) {
    let table = tables.find(name).cloned().unwrap_or_else(|| Table::new(""));
    engine.put_table(&name.owner, &name.name, table);
}

fn provisional(output: Output<'_>) -> Provisional {
    Provisional {
        topic: output.topic(),
        tag: output.tag(),
        time: output.time(),
        data: output.data().to_vec(),
        causes: output.causes().to_vec(),
        suppressed: output.suppressed(),
        share: 1.0,
        bounds: Vec::new(),
        key: None,
    }
}
